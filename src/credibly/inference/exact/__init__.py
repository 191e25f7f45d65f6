"""Gaussian linear models, from a summary of the rows that can be merged."""
