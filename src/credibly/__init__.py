"""Bayesian learning on tables."""
