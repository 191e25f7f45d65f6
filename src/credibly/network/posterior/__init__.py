"""A network's posterior, its diagnostics and its inputs' effects."""
