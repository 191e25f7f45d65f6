"""Priors, likelihoods, bases and the network function."""
