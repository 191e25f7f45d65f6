"""The network estimators, and how their rows and arguments become a problem."""
