"""Making owners' files from one table, and one table from theirs."""
