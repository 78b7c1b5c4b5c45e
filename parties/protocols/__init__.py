"""An owner's half of each protocol."""
