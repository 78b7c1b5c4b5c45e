"""Grids of real runs, with their table of results and their report."""
