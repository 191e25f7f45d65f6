"""Whole jobs: fit and score a file, predict, update, load."""
