"""The one reader: a file in any supported format to a typed `Table`."""
