"""What may mislead about the effects, and only the user can judge. Each check has a file."""
