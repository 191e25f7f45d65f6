"""What a prior on a linear model's coefficients provides, and what it may take from the data."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from credibly.matrices import Matrix
from credibly.model.by_name import named, per_column
from credibly.model.priors.coefficients import CoefficientPrior
from credibly.model.value import Value

WIDE_NUMBERS = 100.0  # a "wide" prior's sd, in sds of the target
WIDE_LOGITS = 10.0  # and on the scale of logits and logarithms


@dataclass(frozen=True)
class Scales:
    """The names and sizes of the columns and the target. Arrays have an entry a column."""

    names: tuple[str, ...]
    sources: tuple[str, ...]
    shown: np.ndarray  # False where a coefficient is held at 0 and not reported: a reference level
    unit: np.ndarray  # what standardising divides by; 0 for a column that has no effect to show
    step: np.ndarray  # how far it typically moves with the others held fixed; 0 like `unit`
    target_scale: float  # the target's sd (without an intercept, its root mean square), or 1
    has_noise: bool  # whether the family has a noise scale σ, in the units of eta
    rows: float  # how many there are, by weight
    net: Matrix = None  # for priors by name: a sparse T, such that T·w is what is reported

    @property
    def wide(self) -> float:
        """The sd of a wide prior on eta."""
        return self.target_scale * (WIDE_NUMBERS if self.has_noise else WIDE_LOGITS)

    @property
    def per_unit(self) -> np.ndarray:
        """1/unit, or 0: turns a standardised coefficient into one in the user's units."""
        return np.divide(1, self.unit, out=np.zeros_like(self.unit), where=self.unit > 0)

    @property
    def shown_names(self) -> list[str]:
        return [self.names[j] for j in np.flatnonzero(self.shown)]

    def per_column(self, numbers: Any, default: Any, what: str) -> np.ndarray:
        """A prior's numbers, for every column. Those that are not shown get 0."""
        result, kept = np.zeros(len(self.names)), np.flatnonzero(self.shown)
        default, sources = np.broadcast_to(default, result.shape), [self.sources[j] for j in kept]
        result[kept] = per_column(numbers, self.shown_names, sources, default[kept], what)
        return result

    def named(self, keys: Any, what: str) -> np.ndarray:
        """A mask of the columns that `keys` name, or that come from a table column they name."""
        return named(keys, self.names, self.sources, what, whole_sources=True)


class Prior(Value, ABC):
    """Members start with an underscore only to keep them out of the public API."""

    # Whether it is about the coefficients as they are reported, so that no basis may centre them.
    _in_data_units: ClassVar[bool] = False
    # Whether a category's first level is held at 0, as the prior can't tell it from the intercept.
    _reference_levels: ClassVar[bool] = False
    _local_scales: ClassVar[bool] = False  # whether each coefficient has a scale of its own
    _has_two_scales: ClassVar[bool] = False  # whether some may have a learnt one, and others not

    @property
    def _must_be_sampled(self) -> bool:
        """Whether it has bounds or heavy tails, so that no Gaussian stands in for the posterior."""
        return False

    @abstractmethod
    def _on(self, scales: Scales) -> CoefficientPrior:
        """What it says of the coefficients of these columns."""

    def _marginals(self, scales: Scales) -> CoefficientPrior:
        """The same as `Marginals`: for a sampler of normal scores, or to mix with other priors."""
        return self._on(scales)
