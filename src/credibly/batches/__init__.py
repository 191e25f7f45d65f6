"""One way to pass over rows, wherever they are kept."""
