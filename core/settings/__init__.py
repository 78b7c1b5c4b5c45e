"""What a user can set, with defaults and checks."""
