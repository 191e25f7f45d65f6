"""Conjugate models of rates, shares and counts."""
