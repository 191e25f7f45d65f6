"""Boosted trees, one of Auto's candidates: a basis of steps under a network's last layer."""
