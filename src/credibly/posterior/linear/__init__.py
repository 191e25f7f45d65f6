"""Posteriors of linear models."""
