"""Plots. Each takes and returns Matplotlib axes, and changes no global setting."""
