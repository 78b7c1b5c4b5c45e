"""Bundles that run the parties in containers."""
