"""The third party: its half of each protocol, and its client."""
