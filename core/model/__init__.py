"""A trained model: its parts, how they are stored and applied, and how the whole is shown."""
