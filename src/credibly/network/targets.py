"""What a numeric target needs before a network sees it: its resolution, any spike, and a warp."""

from dataclasses import replace

import numpy as np
from scipy.special import gammaln

from credibly.network.model.inputs import winsorised_moments
from credibly.network.model.warp import Warp
from credibly.runtime import single_threaded_blas
from credibly.tables.coarse import rounded_knots

_SPIKE_SHARE = 0.25
_PILOT_ROWS, _PILOT_UNITS = 1500, 160
_LEAK = 1e-6  # a positive target is logarithmic down to this share of its smallest value
_WILD = 10.0  # sd
# The log likelihood that a logarithm must earn: for each row; and in all, as the best of several.
_GAIN, _BY_CHANCE = 0.03, 3.0
_LOOSE_ROWS = 15  # on so few, the pilot's own choices double what chance can gain


def resolution(y: np.ndarray) -> float:
    """The step in which `y` is recorded: the smallest gap, or the typical one if most rows tie."""
    # Not the range: beside one wild value, all the others would pass for ties.
    low, high = np.quantile(y, [0.1, 0.9])
    span = high - low or np.ptp(y) or 1.0
    values, counts = np.unique(np.round((y - low) / span, 9), return_counts=True)
    if len(values) < 2:
        return 0.0
    gaps = np.diff(values)
    nearest = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    typical = np.median(np.repeat(np.where(counts > 2, nearest, 0.0), counts))
    return float(max(gaps.min(), typical) * span)


def spike(y: np.ndarray, weights: np.ndarray) -> tuple[float, float] | None:
    """A value that holds a quarter of the rows, and far more than any other; and its share."""
    values, index = np.unique(y, return_inverse=True)
    shares = np.bincount(index, weights) / weights.sum()
    if len(values) < 4 or len(y) < 20:
        return None
    second, first = np.argsort(shares)[-2:]
    if shares[first] < max(_SPIKE_SHARE, 5 * shares[second]):
        return None
    return float(values[first]), float(shares[first])


def standardising(y: np.ndarray, weights: np.ndarray, shape: Warp | None = None) -> Warp:
    """`shape`, or a straight line, with the centre and scale that standardise `y`."""
    shape = shape or Warp()
    centre, sd = (float(v[0]) for v in winsorised_moments(shape.latent(y)[:, None], weights))
    return replace(shape, centre=centre, scale=sd or 1e-6 * (abs(centre) or 1.0))


def choose_warp(
    x: np.ndarray, y: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> Warp:
    """The warp under which a pilot model best predicts rows left out, Jacobian included.

    The pilot is a ridge regression on `x`, (rows, inputs), and random features of it, with
    Student-t errors. Skew that the inputs explain is thus no reason to warp.
    """
    if len(y) < 8 or not np.ptp(y):
        return standardising(y, weights)
    warps = [standardising(y, weights, shape) for shape in _candidates(y)]
    rows = rng.permutation(len(y))[:_PILOT_ROWS]
    latents = np.column_stack([warp.latent(y[rows]) for warp in warps])
    # A value that is wild under every warp would swamp the pilot, and says nothing of the rest.
    tame = np.abs(latents).min(axis=1) < _WILD
    rows, latents = rows[tame], latents[tame]
    with single_threaded_blas:
        scores = _pilot_scores(x[rows], latents, rng)
    scores += [warp.log_jacobian(y[rows]).mean() for warp in warps]
    scores[0] += _GAIN + _BY_CHANCE / len(rows) * (1 + _LOOSE_ROWS / len(rows))
    return warps[int(scores.argmax())]


def shows_a_curve(x: np.ndarray, latent: np.ndarray, rng: np.random.Generator) -> bool:
    """Whether that pilot predicts better with its random features than without, beyond chance."""
    with single_threaded_blas:
        curved, straight = (_pilot_scores(x, latent[:, None], rng, k) for k in (_PILOT_UNITS, 0))
    return bool((curved - straight)[0] * len(x) > _BY_CHANCE)


def _candidates(y: np.ndarray) -> list[Warp]:
    """The first is a straight line wherever there are rows."""
    # Rounded, since the knots are saved.
    least, *highs, most = rounded_knots(np.quantile(y, [0, 0.1, 0.35, 0.5, 0.65, 0.9, 1])).tolist()
    if y.min() > 0 and not least:  # a logarithm needs it to stay positive
        least = float(f"{y.min():.0e}")
    median = highs.pop(2)
    # Not up to a wild value, or heavy-tailed noise would carry the mean there.
    highs.append(least + min(2 * (most - least), 10 * (highs[-1] - least)))
    if least > 0:
        # Far from zero there is no need to guard it, and a straight line is quicker to predict.
        sd = standardising(y, np.ones(len(y))).scale
        straight = Warp() if least > 2 * sd else Warp(knots=(_LEAK * least, least / 2))
        useful = [high for high in highs if min(high, most) > 1.5 * least]
        return [straight, *(Warp(knots=(_LEAK * least, high)) for high in useful)]
    # With no natural floor, the logarithm starts a little below the smallest value.
    margins = [share * (median - least) for share in (0.03, 0.15, 0.6)]
    logarithmic = [
        Warp(least - margin, knots=(margin, high - least + margin))
        for margin in margins
        for high in highs[2:]
        if margin > 0
    ]
    return [Warp(), *logarithmic]


def _pilot_scores(
    x: np.ndarray, latents: np.ndarray, rng: np.random.Generator, units: int = _PILOT_UNITS
) -> np.ndarray:
    """For each column of `latents`, the best mean log density of its leave-one-out residuals."""
    rows, inputs = x.shape
    mixing = rng.standard_normal((inputs, units)) / np.sqrt(x.var(axis=0).sum() + 1e-12)
    features = np.tanh(x @ mixing + rng.standard_normal(units))
    basis = np.column_stack([x, features * np.sqrt(inputs / _PILOT_UNITS)])
    u, s, _ = np.linalg.svd(basis - basis.mean(axis=0), full_matrices=False)
    centred = latents - latents.mean(axis=0)
    best = np.full(latents.shape[1], -np.inf)
    for penalty in inputs * 10.0 ** np.arange(-5, 4):
        kept = s**2 / (s**2 + penalty)
        leverage = 1 / rows + u**2 @ kept
        residuals = (centred - u @ (kept[:, None] * (u.T @ centred))) / (1 - leverage)[:, None]
        best = np.fmax(best, _student_score(residuals**2))
    return best


def _student_score(squares: np.ndarray, nu: float = 5.0) -> np.ndarray:
    """The mean Student-t log density of residuals, at the scale that EM finds."""
    variance = np.median(squares, axis=0) + 1e-12
    for _ in range(8):
        variance = np.mean(squares * (nu + 1) / (nu + squares / variance), axis=0) + 1e-12
    constant = gammaln((nu + 1) / 2) - gammaln(nu / 2) - 0.5 * np.log(nu * np.pi * variance)
    return constant - (nu + 1) / 2 * np.log1p(squares / (nu * variance)).mean(axis=0)
