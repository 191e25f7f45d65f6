"""Fit candidates, and weigh them on rows that they did not see."""
