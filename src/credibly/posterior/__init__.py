"""The kinds of posterior, predictive distributions and diagnostics."""
