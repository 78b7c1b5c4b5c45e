"""A label owner that follows the protocol, but chooses its IDs, its label and its columns."""
