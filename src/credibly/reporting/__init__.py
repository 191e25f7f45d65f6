"""Findings in words, plots and the HTML page."""
