"""A Bayesian neural network: its model, inference and posterior, and its way to a fit."""
