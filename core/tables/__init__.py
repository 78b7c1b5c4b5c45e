"""Typed tables, and reading and writing their files."""
