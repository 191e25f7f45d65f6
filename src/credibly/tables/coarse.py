"""Stand-ins for cells, where a model needs a place among a column's values.

A column's extremes and its quantiles are single cells, and a model file is made to be handed on.
So what a model keeps of them is rounded to a grid that suits its purpose. The grids are decimal, so
codes such as 0 and 1 stay as they are, and a unit that is 10 times larger changes nothing.
"""

import zlib

import numpy as np
import scipy
from numpy.typing import ArrayLike

FEWEST_STEPS = 10  # of the grid, across a range or between two knots
SLACK = 1e-6  # of a step: arithmetic's rounding must not carry a value over a line of the grid
NEIGHBOURS = 3  # behind each of `synthetic_rows`
DECIMALS = 2  # of a standardised row, so that a value that neighbours share is not kept either


def outer_range(low: ArrayLike, high: ArrayLike) -> np.ndarray:
    """(2, …): the ends, moved outwards to a grid of 10 to 50 steps. Equal ends stay as they are."""
    low, high = np.asarray(low, float), np.asarray(high, float)
    step = _step_across(high - low)
    return np.where(high > low, (_floor(low, step), _ceiling(high, step)), low)


def inner_range(values: np.ndarray) -> tuple[float, float]:
    """The extremes, moved inwards: a function that has a value at every cell has one there too.

    Each end has a grid of its own, since a long tail would make one grid too coarse for the other.
    """
    low, lower, upper, high = np.quantile(np.unique(values), [0, 0.25, 0.75, 1])
    if low == high:
        return float(low), float(high)
    steps = _step_across(lower - low), _step_across(high - upper)
    return float(_ceiling(low, steps[0])), float(_floor(high, steps[1]))


def rounded_knots(knots: np.ndarray) -> np.ndarray:
    """Each is moved by at most a twentieth of the way to its nearest other, so order is kept."""
    distinct, which = np.unique(knots, return_inverse=True)
    if len(distinct) < 2:
        return knots
    gaps = np.diff(distinct, prepend=-np.inf, append=np.inf)
    step = _power_of_ten(np.minimum(gaps[:-1], gaps[1:]) / FEWEST_STEPS)
    return _floor(distinct + step / 2, step)[which]


def synthetic_rows(rows: np.ndarray, count: int) -> np.ndarray:
    """`count` points that lie as the standardised `rows` do, and are none of them.

    Each is Gaussian, with the mean and covariance of a few neighbouring rows. So the points keep
    to any curve or grid that the rows lie on. The seed is a hash of the rows: whoever knew the
    normal scores could solve for the rows.
    """
    rows = np.unique(rows.round(DECIMALS) + 0.0, axis=0)  # adding 0 turns −0 into 0
    rng = np.random.default_rng(zlib.crc32(rows.tobytes()))
    size = min(NEIGHBOURS, len(rows))
    centres = rows[rng.permutation(max(count, len(rows)))[:count] % len(rows)]
    near = rows[scipy.spatial.KDTree(rows).query(centres, size)[1].reshape(count, size)]
    mean, z = near.mean(axis=1), rng.standard_normal((count, size, 1))
    return mean + (z * (near - mean[:, None])).sum(axis=1) / np.sqrt(size)


def _step_across(span: np.ndarray) -> np.ndarray:
    step = _power_of_ten(np.where(span > 0, span, 1.0) / FEWEST_STEPS)
    return np.where(span / step + SLACK >= 5 * FEWEST_STEPS, 5 * step, step)


def _power_of_ten(size: np.ndarray) -> np.ndarray:
    """The largest that is not above `size`."""
    return 10.0 ** np.floor(np.log10(np.maximum(size, 1e-300)) + SLACK)


def _ceiling(values: np.ndarray, step: np.ndarray) -> np.ndarray:
    return 0.0 - _floor(-values, step)  # which gives 0 and never −0


def _floor(values: np.ndarray, step: np.ndarray) -> np.ndarray:
    steps = np.floor(values / step + SLACK)
    # 3/10 is the number that is written 0.3, and 3·0.1 is not.
    return np.where(step < 1, steps / np.maximum(np.round(1 / step), 1), steps * step)
