"""The linear estimators, and the routes from their arguments to an inference method."""
