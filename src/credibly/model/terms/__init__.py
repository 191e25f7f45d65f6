"""The terms whose sum is a linear model's predictor."""
