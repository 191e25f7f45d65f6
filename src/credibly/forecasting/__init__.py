"""Forecasts of regular series: find the step and its cycles, filter, and draw paths onward."""
