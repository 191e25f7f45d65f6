"""Bayesian learning on tables. Only top-level names, and those in `plot`, are public."""

import lazy_loader

# The names in __init__.pyi load when first used, so that the command line starts at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = "0.3.0"
