"""Plots. Each draws on the Matplotlib axes `ax`, or on a new figure, and returns the axes."""

from credibly.reporting.plots.answers import effects, explanation, groups, means
from credibly.reporting.plots.forecasts import forecast
from credibly.reporting.plots.parameters import coefficients, prior_and_posterior, traces
from credibly.reporting.plots.predictions import bands, decision_surface
from credibly.reporting.plots.scores import calibration, comparison
from credibly.reporting.plots.survival import survival

__all__ = [
    "bands",
    "calibration",
    "coefficients",
    "comparison",
    "decision_surface",
    "effects",
    "explanation",
    "forecast",
    "groups",
    "means",
    "prior_and_posterior",
    "survival",
    "traces",
]
