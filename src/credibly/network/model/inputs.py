"""From encoded columns to a network's inputs: scaling that wild values can't spoil, and ramps."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from credibly.model.unknown_cells import MOST_CORRELATED, correlation_of
from credibly.storage.state import stored
from credibly.tables.coarse import outer_range, rounded_knots

_TRIMMED = 0.02  # the share at each end that is pulled in
_FENCE = 3.0  # times the span of the middle 80%, for when more than 2% are wild
_LINEAR_RANGE = 4.0  # sd, beyond which an input grows only as a logarithm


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


def spread_quantiles(column: np.ndarray, stretches: int, weights: np.ndarray | None) -> np.ndarray:
    """The ends of up to so many `stretches`. Each value counts by the root of its weight, so one
    that most rows share can't draw all the ends to itself."""
    values, index = np.unique(column, return_inverse=True)
    roots, levels = np.bincount(index, weights) ** 0.5, np.linspace(0, 1, stretches + 1)
    return np.unique(np.quantile(values, levels, weights=roots, method="inverted_cdf"))


@stored("ramps")
@dataclass(frozen=True)
class Ramps:
    """Further inputs, each of which rises across one stretch of a column and is level elsewhere.

    A small network is slow to learn a threshold, or a curve among the small values of a skewed
    column. With these, its first layer is piecewise linear in each (Gorishniy et al. 2022).
    """

    column: np.ndarray  # (ramps,), like the others
    start: np.ndarray
    end: np.ndarray
    centre: np.ndarray  # its mean height, of 1
    slope: np.ndarray  # of the line that fits it best, against its scaled column

    def heights(self, values: np.ndarray, chosen: slice | np.ndarray = slice(None)) -> np.ndarray:
        """From a column of `values` for each chosen ramp. They span 2, like an indicator."""
        share = (values - self.start[chosen]) / (self.end - self.start)[chosen]
        return 2 * (share.clip(0, 1) - self.centre[chosen])


NO_RAMPS = Ramps(np.zeros(0, int), *np.zeros((4, 0)))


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
    def of(cls, values: np.ndarray, weights: np.ndarray) -> "InputScaling":
        centre, sd = winsorised_moments(values, weights)
        least, most = values.min(axis=0), values.max(axis=0)
        # By its sd, a rare level would get a huge value, and so a huge prior effect.
        two_valued = ((values == least) | (values == most)).all(axis=0)
        scale, (low, high) = np.where(two_valued, (most - least) / 2, sd), outer_range(least, most)
        scaling = cls(centre, np.where(scale > 0, scale, 1.0), sd, low, high, True)
        if len(centre) > MOST_CORRELATED:
            return scaling
        centred = scaling.scaled(values)
        centred -= centred.mean(axis=0)
        return replace(scaling, correlation=correlation_of(centred.T @ centred))

    def as_given(self) -> "InputScaling":
        zeros = np.zeros_like(self.centre)
        return replace(self, centre=zeros, scale=zeros + 1, standardize=False)

    def with_ramps(self, values: np.ndarray, weights: np.ndarray, knots: int) -> "InputScaling":
        stretches = []
        for index, numbers in enumerate(values.T if knots else ()):
            if len(ends := spread_quantiles(numbers, knots + 1, weights)) > 2:
                stretches += [(index, *pair) for pair in pairwise(rounded_knots(ends).tolist())]
        column, start, end = np.reshape(stretches, (-1, 3)).T
        column, shares = column.astype(int), weights / weights.sum()
        heights = ((values[:, column] - start) / (end - start)).clip(0, 1)
        x = self.scaled(values[:, column], column)
        x = x - shares @ x
        slope = 2 * shares @ (x * heights) / (shares @ x**2)
        return replace(self, ramps=Ramps(column, start, end, shares @ heights, slope))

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
