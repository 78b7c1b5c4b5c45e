"""Paillier encryption, tuned for adding up many small numbers."""
