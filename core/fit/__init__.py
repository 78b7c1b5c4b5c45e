"""Whole training jobs around the grower."""
