"""The coordinator's half of each protocol."""
