"""ARD's scales, set by the evidence (MacKay 1992; Tipping 2001)."""

import math

import numpy as np

from credibly.inference.shrinkage.hierarchy import Shrunk
from credibly.inference.shrinkage.marginal import Columns, Marginal
from credibly.inference.shrinkage.surrogate import Surrogate
from credibly.runtime import progress

STEPS = 25
SWITCHED_OFF = 1e-4  # the least prior variance, as a share of the rows' variance of a weight


def relevance(surrogate: Surrogate, state: Shrunk, rows: float) -> tuple[np.ndarray, np.ndarray]:
    """Better prior variances for one `state` at its mode, relative to σ²; and how much of each
    weight the rows then determine. The classes of a softmax share a column's variance.

    The evidence alone takes in any column whose weight is one sd from 0, and with many columns
    that fits the noise. So it is multiplied by a half-Cauchy density of each scale, which raises
    the bar to z² > 1 + 2·min(columns/rows, log columns).
    """
    hierarchy = surrogate.hierarchy
    shrunk, classes = hierarchy.shrunk, surrogate.rows.likelihood.family.outputs
    ratio, columns = surrogate.precision(state.hyper), Columns(surrogate.root)
    target = state.coef @ surrogate.root.T + state.gradient / ratio
    noise = math.exp(state.hyper[0, 0]) if hierarchy.learns_noise else hierarchy.known_noise
    count = hierarchy.count // classes
    precision = float(ratio[0, 0] * (surrogate.root[:, shrunk] ** 2).sum(axis=0).mean())
    typical = 1 / (precision * min(count / rows, math.log(1 + count)))
    most = 1 / float(np.ravel(hierarchy.slab_precision(state.hyper))[0])
    variances = hierarchy.variances(state)
    own = state.local[0, ::classes]

    def by_column(values: np.ndarray) -> np.ndarray:
        return values.reshape(count, classes).sum(axis=1)

    for _ in range(STEPS):
        progress("Setting scales")
        variances[0, shrunk] = own.repeat(classes)
        # In float64: a scale that is switched off must still be seen to grow.
        whitened, residual = Marginal(columns, variances, 1 / ratio, target, 1e9).whitened(
            0, shrunk
        )
        a, b = by_column((whitened**2).sum(axis=0)), by_column((residual @ whitened) ** 2)
        least = SWITCHED_OFF / (a + 1 / typical)
        own = (own * b / (a + 2 / (typical + own))).clip(least, most)
    return own / noise**2, own * a
