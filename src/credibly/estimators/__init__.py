"""Thin scikit-learn shells: encode, choose a method, keep the posterior."""
