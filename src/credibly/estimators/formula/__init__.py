"""From a parsed formula and the training rows to the terms of a linear model."""
