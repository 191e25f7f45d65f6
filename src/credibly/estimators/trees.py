"""What Auto's `models_["trees"]` is. Neither class is public."""

from dataclasses import dataclass
from typing import Any

from credibly.estimators.base import Classifier, Estimator, Regressor
from credibly.trees.spec import TreesSpec


@dataclass(kw_only=True, eq=False, repr=False)
class _Trees(Estimator):
    group_by: Any = None
    cluster: Any = None
    weighting: str = "auto"
    random_state: Any = None
    verbose: int = 0
    n_jobs: int | None = -1

    _spec_type = TreesSpec


@dataclass(kw_only=True, eq=False, repr=False)
class TreesRegressor(Regressor, _Trees):
    """Boosted trees for a number."""

    family: str = "student_t"
    exposure: Any = None
    zeros: str | None = None


@dataclass(kw_only=True, eq=False, repr=False)
class TreesClassifier(Classifier, _Trees):
    """Boosted trees for classes."""
