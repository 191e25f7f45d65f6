"""Input scaling that a few wild values can't spoil."""

from dataclasses import dataclass

import numpy as np

from credibly.network.model.ramps import NO_RAMPS, Ramps
from credibly.storage.state import stored
from credibly.tables.coarse import outer_range

_TRIMMED = 0.02
_FENCE = 3.0  # times the span of the middle 80%, for when more than 2% are wild
_LINEAR_RANGE = 4.0


def winsorised_moments(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and sd, with 2% at each end pulled in; or as it is, if nothing is left.

    The sd is 0 only for a constant column.
    """

    def moments(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean = columns[0] + np.average(columns - columns[0], axis=0, weights=weights)
        return mean, np.sqrt(np.average((columns - mean) ** 2, axis=0, weights=weights))

    least, low, high, most = np.quantile(values, [_TRIMMED, 0.1, 0.9, 1 - _TRIMMED], axis=0)
    fence = np.where(high > low, _FENCE * (high - low), np.inf)
    ends = np.maximum(least, low - fence), np.minimum(most, high + fence)
    (mean, sd), (plain_mean, plain_sd) = moments(np.clip(values, *ends)), moments(values)
    varies = ends[1] > ends[0]
    return np.where(varies, mean, plain_mean), np.where(varies, sd, plain_sd)


@stored("input_scaling")
@dataclass(frozen=True)
class InputScaling:
    """Encoded columns to network inputs. Each array has an entry a column."""

    centre: np.ndarray
    scale: np.ndarray
    sd: np.ndarray  # the winsorised sd; 0 for a constant column
    low: np.ndarray
    high: np.ndarray
    standardize: bool
    correlation: np.ndarray | None = None  # of the columns, if they are few: for missing cells
    ramps: Ramps = NO_RAMPS
    least_width: int = 0  # that of a table of which these rows are a part

    @classmethod
    def of(cls, values: np.ndarray, weights: np.ndarray, standardize: bool) -> "InputScaling":
        centre, sd = winsorised_moments(values, weights)
        least, most = values.min(axis=0), values.max(axis=0)
        low, high = outer_range(least, most)
        if not standardize:
            return cls(np.zeros_like(centre), np.ones_like(centre), sd, low, high, False)
        # By its sd, a rare level would get a huge value, and so a huge prior effect.
        two_valued = ((values == least) | (values == most)).all(axis=0)
        scale = np.where(two_valued, (most - least) / 2, sd)
        return cls(centre, np.where(scale > 0, scale, 1.0), sd, low, high, True)

    @property
    def count(self) -> int:
        """The inputs that carry something: the columns, and then the ramps."""
        return len(self.centre) + len(self.ramps.column)

    @property
    def width(self) -> int:
        """With some zeros, so that tables share a program."""
        count = max(self.count, self.least_width)
        step = 4 if count <= 16 else 16
        return max(8, -(-count // step) * step)

    def scaled(self, values: np.ndarray, columns: slice | np.ndarray = slice(None)) -> np.ndarray:
        """`values` of those `columns`, standardised; beyond 4 sd they grow only as a logarithm."""
        if not self.standardize:
            return values
        z = (values - self.centre[columns]) / self.scale[columns]
        inside = np.clip(z, -_LINEAR_RANGE, _LINEAR_RANGE)
        return inside + np.sign(z) * np.log1p(np.abs(z - inside))

    def inputs(self, values: np.ndarray) -> np.ndarray:
        """(width, rows), from (rows, columns)."""
        x = np.zeros((self.width, len(values)))
        x[: values.shape[1]] = self.scaled(values).T
        x[values.shape[1] : self.count] = self.ramps.heights(values[:, self.ramps.column]).T
        return x

    def inputs_from(self, values: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The places of the inputs that those `columns` make, and their (rows, inputs) values."""
        ramps, which = np.nonzero(self.ramps.column[:, None] == columns)
        made = self.scaled(values, columns), self.ramps.heights(values[:, which], ramps)
        return np.append(columns, len(self.centre) + ramps), np.hstack(made)

    def straightened(self, first: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The `first` layer's weights of those `columns`, were each ramp a straight line."""
        slopes = (self.ramps.column[:, None] == columns) * self.ramps.slope[:, None]
        return first[..., columns] + first[..., len(self.centre) : self.count] @ slopes

    def excess(self, values: np.ndarray) -> np.ndarray:
        """(rows, columns): by how many sd each value lies outside the training range."""
        outside = np.abs(values - np.clip(values, self.low, self.high))
        return outside / np.where(self.sd > 0, self.sd, np.inf)
