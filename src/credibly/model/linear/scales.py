"""The names and scales of a linear model's columns and target, from which priors take theirs."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly.model.by_name import named, per_column
from credibly.storage.state import stored

WIDE_NUMBERS = 100.0  # a "wide" prior's sd, in sds of the target
WIDE_LOGITS = 10.0  # and on the scale of logits and log rates


@stored("linear_scales")
@dataclass(frozen=True)
class Scales:
    """The model is η = level + (x − centre)·w, and arrays have an entry for each column of x."""

    names: tuple[str, ...]
    sources: tuple[str, ...]
    shown: np.ndarray  # False where a weight is held at 0 and not reported: a baseline level
    centre: np.ndarray  # the column means; zeros without an intercept
    spread: np.ndarray  # the columns' sds
    unit: np.ndarray  # what standardising divides by; 0 for a column that has no effect to show
    target_centre: float  # of η
    target_scale: float  # the target's sd (without an intercept, its root mean square), or 1
    has_noise: bool  # whether the likelihood has a noise scale σ
    rows: float = 1.0  # how many there are, by weight
    correlation: np.ndarray | None = None  # of the columns, if they are few: for missing cells

    @property
    def wide(self) -> float:
        """The sd of a wide prior on η."""
        return WIDE_NUMBERS * self.target_scale if self.has_noise else WIDE_LOGITS

    @property
    def per_unit(self) -> np.ndarray:
        """1/unit, or 0: turns a standardised weight into one in the user's units."""
        return np.divide(1, self.unit, out=np.zeros_like(self.unit), where=self.unit > 0)

    def per_column(self, numbers: Any, default: Any, what: str, hidden: float = 0) -> np.ndarray:
        """A prior's numbers, for every column. Those that are not shown get `hidden`."""
        result = np.full(len(self.names), hidden, dtype=float)
        default = np.broadcast_to(default, result.shape)[self.shown]
        result[self.shown] = per_column(numbers, *self._shown_names(), default, what)
        return result

    def named(self, keys: Any, what: str) -> np.ndarray:
        """A mask of the columns that `keys` name, or that come from a table column they name."""
        return named(keys, self.names, self.sources, what, whole_sources=True)

    def _shown_names(self) -> tuple[list[str], list[str]]:
        kept = np.flatnonzero(self.shown)
        return [self.names[j] for j in kept], [self.sources[j] for j in kept]
