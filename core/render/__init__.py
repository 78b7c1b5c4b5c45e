"""A model in words, pictures and JSON."""
