"""A network: its function, its priors and its log density."""
