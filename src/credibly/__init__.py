"""Bayesian learning on tables. Only the names listed here, and those in `plot`, are public."""

import importlib
from typing import TYPE_CHECKING, Any

# Names load when first used, so that the command line starts at once.
_HOMES = {
    "conjugate.beta_binomial": ("BetaBinomial",),
    "conjugate.dirichlet_multinomial": ("DirichletMultinomial",),
    "conjugate.gamma_poisson": ("GammaPoisson",),
    "errors": ("DataError", "FitWarning", "ModelFileError"),
    "estimators.linear": ("LinearClassifier", "LinearRegressor"),
    "estimators.network": ("NetworkClassifier", "NetworkRegressor"),
    "model.bases": ("RBF", "Polynomial", "ReLU", "Spline"),
    "model.priors": (
        "ARD",
        "Flat",
        "HalfCauchy",
        "HalfNormal",
        "Hierarchical",
        "Horseshoe",
        "InverseGamma",
        "Normal",
        "NormalInverseGamma",
        "Uniform",
    ),
    "tables.reading": ("read_table",),
    "workflow.loading": ("load",),
}
__all__ = sorted(name for names in _HOMES.values() for name in names)
__version__ = "0.1.0"

if TYPE_CHECKING:
    pass


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"credibly.{home}"), name)
    raise AttributeError(f"module 'credibly' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
