"""What `predict_dist` gives for a numeric target."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from credibly.model.families.horizon import Horizon
from credibly.posterior.blocks import Blocks, tails
from credibly.posterior.mixtures import Mixture
from credibly.tables.pairing import beside


class Predictive:
    """One distribution for each row, in the target's own units, with SciPy's method names.

    Arguments broadcast against the rows. For very many rows the results are worked out from X at
    each call, so X must not be changed meanwhile.
    """

    def __init__(
        self, blocks: Blocks[Mixture], index: pd.Index | None = None, horizon: Horizon | None = None
    ) -> None:
        self._blocks, self._index, self._horizon = blocks, index, horizon

    def __len__(self) -> int:
        return len(self._blocks)

    def __repr__(self) -> str:
        return f"<predictive distributions of {len(self):,} rows>"

    @property
    def flags(self) -> pd.DataFrame:
        """Whether each row has `outside_range`, `new_category` or `missing_input` cells; or has
        none, but an `unusual` combination of values, far from the training rows. For a time until
        an event, `beyond_follow_up` is whether its 90% interval reaches past the horizon."""
        flags = self._blocks.rows.flag_table()
        if self._horizon is None:
            return flags
        return flags.assign(beyond_follow_up=self.cdf(self._horizon.until) < tails(0.9)[1])

    def mean(self) -> np.ndarray:
        """The mean of each row."""
        return self._blocks.map(lambda block, _: block.mean())

    def std(self) -> np.ndarray:
        """The standard deviation: √(model_std² + noise_std²)."""
        return np.sqrt(self._blocks.map(lambda b, _: b.model_variance() + b.noise_variance()))

    def model_std(self) -> np.ndarray:
        """The part of the spread that more training rows would remove."""
        return np.sqrt(self._blocks.map(lambda block, _: block.model_variance()))

    def noise_std(self) -> np.ndarray:
        """The part of the spread that no amount of training rows would remove."""
        return np.sqrt(self._blocks.map(lambda block, _: block.noise_variance()))

    def cdf(self, y: Any) -> np.ndarray:
        """P(Y ≤ y). A grid of times, as a column `times[:, None]`, gives (times, rows). For a time
        until an event so does a plain list, unless it has one for each row."""
        if self._horizon and np.ndim(y) == 1 and len(y) not in (1, len(self)):
            y = np.asarray(y, float)[:, None]
        return self._at(lambda block, values: block.cdf(values).clip(0, 1), y)

    def logpdf(self, y: Any) -> np.ndarray:
        """The log density at y; for counts, the log probability."""
        return self._at(lambda block, values: block.logpdf(values), y)

    def ppf(self, q: Any) -> np.ndarray:
        """The quantile at q."""
        return self._at(_quantile, q)

    def interval(self, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends of the equal-tailed interval for a new observation."""
        lower, upper = self.ppf(np.array(tails(level))[:, None])
        return lower, upper

    def mean_interval(self, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """The ends of the equal-tailed interval for the expected value, without the noise."""
        q = np.array(tails(level))[:, None]
        lower, upper = self._at(lambda block, at: _quantile(block.expected(), at), q)
        return lower, upper

    def rvs(self, size: Any = None, random_state: Any = None) -> np.ndarray:
        """(size, rows) draws, independent between rows. A model's `sample` gives joint ones."""
        return self._blocks.rvs(lambda block, *draw: block.sample(*draw), size, random_state)

    def _at(self, function: Callable[[Mixture, np.ndarray], np.ndarray], at: Any) -> np.ndarray:
        values = np.asarray(beside(self._index, at, "y"), dtype=float)
        try:
            shape = np.broadcast_shapes(values.shape, (len(self),))
        except ValueError:
            raise ValueError(
                f"Give one value, or one for each of the {len(self):,} rows; got {values.shape}."
            ) from None
        layers = np.broadcast_to(values, shape).reshape(-1, len(self))

        def part(block: Mixture, span: slice) -> np.ndarray:
            return np.stack([function(block, layer[span]) for layer in layers])

        return self._blocks.map(part, axis=1).reshape(shape)


def _quantile(block: Mixture, q: np.ndarray) -> np.ndarray:
    inside = (q > 0) & (q < 1)
    if inside.all():
        return block.quantile(q)
    least, most = block.support()
    within = block.quantile(np.where(inside, q, 0.5))
    return np.select([inside, q == 0, q == 1], [within, least, most], np.nan)
