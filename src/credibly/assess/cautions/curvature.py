"""Whether the residuals curve with a column: a score test of its square and its cube."""

from typing import NamedTuple

import numpy as np

from credibly.assess.cautions.case import (
    FALSE_ALARM,
    HARMFUL_SHIFT,
    INTERVAL,
    LIKELY_FALSE_ALARM,
    Case,
    Caution,
)
from credibly.words import listed, written

PLAIN = 0.015  # of the residual variance: a curve that matters, even if it moves no other effect
CONFOUNDING = 0.45  # the correlation of a curve with an effect's column, beyond which it would
HINT = 1.5  # standard errors, under which a curve is not looked at closely
MOST_CURVES = 4


class Curve(NamedTuple):
    name: str
    column: np.ndarray
    evidence: float  # in units of what is needed
    shifts: np.ndarray  # of the other effects, in sds, were it fitted
    share: float  # of the residual variance


def curves(case: Case) -> list[Curve]:
    """Those that are beyond chance and matter, the clearest first."""
    own, model = case.reference, case.model
    smooth = {name for term in model.others if not term.predictor for name in term.curved}
    straight = frozenset[str]().union(*case.effects.sources) - smooth
    if not (names := [name for name in case.numbers if name in straight]):
        return []
    by_column = np.empty((2, len(names), len(own.weights)))
    for j, name in enumerate(names):
        by_column[:, j] = _powers(case.numbers[name])
    powers = by_column.reshape(2 * len(names), -1).T
    weights, score = own.weights * own.information, own.weights * own.score
    net, crossed = own.net_of_latent(powers), own.weighted.T @ powers
    slopes, whole = own.covariance @ crossed, np.einsum("i,ij,ij->j", weights, net, powers)
    sizes = (whole - np.vecdot(slopes.T, crossed.T)).clip(1e-300)
    sums = score @ net - score @ own.columns @ slopes
    # With few values, or its powers in the model already, a column has no curve left.
    has_curve = sizes > 1e-3 * np.einsum("i,ij,ij->j", weights, powers, powers)
    z, counted = np.zeros(len(sums)), own.weights**2 / own.copies
    roughly = own.dispersion * sizes * counted.sum() / own.weights.sum()
    for j in np.flatnonzero(has_curve & (sums**2 > HINT**2 * roughly)).tolist():
        left = net[:, j] - own.columns @ slopes[:, j]
        # Under unequal noise the first variance is too small, and in a small table the second is.
        modelled = own.dispersion * (counted * own.information) @ left**2
        unexplained = own.score / (1 - own.leverage) - own.information * left * sums[j] / sizes[j]
        z[j] = abs(sums[j]) / max(modelled, counted @ (left * unexplained) ** 2) ** 0.5
    others = np.array([[name not in these for name in names] * 2 for these in case.effects.sources])
    moves = np.abs(case.effects.matrix @ slopes) * others / np.sqrt(case.variance)[:, None]
    confounds = (moves**2 / (moves**2 + sizes)).max(axis=0) > CONFOUNDING**2
    needed = np.where(
        confounds,
        case.threshold(2 * confounds.sum(), LIKELY_FALSE_ALARM),
        case.threshold(2 * len(z), FALSE_ALARM),
    )
    shifts, share = (
        moves * np.abs(sums) / sizes,
        sums**2 / sizes / own.weights.sum() / own.dispersion,
    )
    matters, found = (share > PLAIN) | (shifts.max(axis=0) > HARMFUL_SHIFT), dict[str, Curve]()
    for j in np.argsort(-z / needed, kind="stable").tolist():
        if z[j] > needed[j] and matters[j]:
            name = names[j % len(names)]
            curve = Curve(name, powers[:, j], z[j] / needed[j], shifts[:, j], share[j])
            found.setdefault(name, curve)
    return list(found.values())


def curved(case: Case, found: list[Curve]) -> Caution | None:
    if not (names := [curve.name for curve in found[:MOST_CURVES]]):
        return None
    shifts = np.max([curve.shifts for curve in found], axis=0)
    effects = [
        j for j in case.worst(shifts, HARMFUL_SHIFT) if not case.effects.sources[j] & set(names)
    ]
    text = (
        f"The residuals curve with {listed([curve.name for curve in found], MOST_CURVES)}, so one "
        f"slope does not describe {'them' if len(found) > 1 else 'it'}"
        + f", and that biases {case.named(effects)}" * bool(effects)
        + f". {case.adding(' + '.join(f's({written(name)})' for name in names))}"
    )
    harm = 1.2 + shifts.max() / INTERVAL + 4 * max(curve.share for curve in found)
    caution = case.caution("curve", text, effects, harm)
    return caution._replace(columns=(*(curve.name for curve in found), *caution.columns))


def _powers(x: np.ndarray) -> np.ndarray:
    """Its square and cube, cut back so that no curve rests on one row; or 0, for two values."""
    low, high = np.partition(x, [1, len(x) - 2])[[1, -2]]
    if not ((x > low) & (x < high)).any():
        return np.zeros((2, len(x)))
    x = (x.clip(low, high) - x.mean()) / x.std()
    return np.array([x * x, x * x * x])
