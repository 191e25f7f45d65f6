"""Plain state to and from the model file."""
