"""The data owner: its half of each protocol, its policy and its server."""
