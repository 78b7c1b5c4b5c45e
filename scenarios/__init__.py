"""Whole jobs: scenario files, the local launcher and what is built on them."""
