"""Whether the residuals curve with a column: a score test of its square and its cube."""

import numpy as np
from scipy.special import ndtri

from credibly.assess.cautions.case import Case
from credibly.posterior.diagnostics import Message
from credibly.words import listed, written

# On a table that suits its model. A curve that would bias another effect is told at a hint.
FALSE_ALARM, CONFOUNDING_FALSE_ALARM = 0.01, 0.04
PLAIN = 0.015  # of the residual variance: a curve that matters, even if it moves no other effect
HARMFUL_SHIFT = 0.6  # in sds: 90% intervals then cover 84%
CONFOUNDING = 0.45  # the correlation of a curve with another column, beyond which it would
MOST_CURVES = 4
MOST_CELLS = 3 * 10**5  # of the sample, for a first look at each column


def curved(case: Case) -> Message | None:
    if case.correction.columns.is_flexible:
        return None
    straight = frozenset[str]().union(*case.sources) - set(case.fit.posterior.smoothed())
    names = _hinted(case, [name for name in case.numbers if name in straight])
    if not names:
        return None
    regression, looks = case.regression, 2 * len(case.numbers) * case.regression.plain.shape[1]
    # By the first output of each row, which for several classes is the one that it says most of.
    columns, residuals = regression.plain[:, -1], regression.residuals[:, -1]
    powers = np.column_stack([_powers(case.numbers[name]) for name in names])
    powers *= regression.roots[:, :1, -1]
    counted, bread = (
        regression.counted,
        np.linalg.pinv(columns.T * regression.counted @ columns, hermitian=True)
        if regression.net is not None
        else regression.inverse.matrix,
    )
    slopes = bread @ (columns.T * counted @ powers)
    left = powers - columns @ slopes
    sizes, sums = counted @ left**2, counted * residuals @ left
    # Under unequal noise the model's variance is too small, and in a small table the robust one is.
    unexplained = (
        residuals[:, None] / (1 - regression.leverage.clip(max=0.9))[:, None] - left * sums / sizes
    )
    squares = regression.counted_in_squares * regression.sample.stands_for
    variance = np.maximum(
        regression.dispersion * squares @ left**2, squares @ (left * unexplained) ** 2
    )
    # With few values, or its powers in the model already, a column has no curve left.
    z = np.abs(sums) / np.sqrt(variance) * (sizes > 1e-3 * (counted @ powers**2))
    others = np.array([[bool(own) and name not in own for name in names] for own in case.sources])
    sd = np.sqrt(regression.dispersion * bread.diagonal()).clip(1e-300)
    moves = np.abs(slopes) * others.repeat(2, axis=1) / sd[:, None]
    confounds = (moves**2 / (moves**2 + sizes / regression.dispersion)).max(axis=0) > CONFOUNDING**2
    chances = np.where(
        confounds, CONFOUNDING_FALSE_ALARM / max(confounds.sum(), 1), FALSE_ALARM / looks
    )
    needed = -ndtri(chances / 2) * np.repeat([_doubt(case, name) for name in names], 2)
    shifts = moves * np.abs(sums) / sizes
    share = sums**2 / sizes / counted.sum() / regression.dispersion
    is_found = (z > needed) & ((share > PLAIN) | (shifts.max(axis=0) > HARMFUL_SHIFT))
    if not is_found.any():
        return None
    clearest = (j for j in np.argsort(-z / needed, kind="stable") if is_found[j])
    found = list(dict.fromkeys(names[j // 2] for j in clearest))
    biased = case.columns_of(shifts[:, is_found].max(axis=1), HARMFUL_SHIFT)
    return _caution(case, found, [name for name in biased if name not in found])


def _caution(case: Case, curves: list[str], biased: list[str]) -> Message:
    target, terms = (
        case.data.target.name,
        " + ".join(f"s({written(n)})" for n in curves[:MOST_CURVES]),
    )
    text = (
        f"{target!r} curves with {listed(curves, MOST_CURVES)}, which the model takes as straight"
    )
    text += f", and that biases the effect of {listed(biased, 4)}" if biased else ""
    if case.correction.columns.design.products:
        text += f'. Add "{terms}" to the formula.'
    else:
        text += f'. Fit the formula "{written(target)} ~ . + {terms}".'
    return Message("caution", "curve", text, (*curves, *biased))


def _hinted(case: Case, names: list[str]) -> list[str]:
    """Where the columns are many, those whose powers go best with the residuals of a few rows."""
    count = len(case.regression.residuals)
    if len(names) * count <= MOST_CELLS:
        return names
    some = slice(None, None, 1 + len(names) * count // MOST_CELLS)
    residuals = (case.regression.residuals[:, -1] * case.regression.counted)[some]
    each = (_powers(case.numbers[name][some]) for name in names)
    hints = [
        np.abs(residuals @ (own - own.mean(axis=0)) / own.std(axis=0).clip(1e-300)).max()
        for own in each
    ]
    return [names[j] for j in np.sort(np.argsort(hints)[-max(MOST_CELLS // count, MOST_CURVES) :])]


def _doubt(case: Case, name: str) -> float:
    """Errors that are alike make patterns of their own, so those then need more evidence. But a
    curve in a column that sorts the rows is itself what makes neighbours' errors alike."""
    steps, sandwich = np.diff(case.numbers[name]), case.correction.sandwich
    if (steps >= 0).all() or (steps <= 0).all():
        return 1.0
    own = np.array([name in sources for sources in case.sources])
    variances = [
        v.diagonal()[own]
        for v, m in zip(sandwich.robust, sandwich.meats, strict=True)
        if (m.kind, m.column) != ("time", name)
    ]
    least = (
        np.minimum(sandwich.robust[0], sandwich.modelled * case.regression.dispersion).diagonal()[
            own
        ]
        if sandwich.meats[0].kind == "declared"
        else variances[0]
    )
    return float(np.sqrt(np.max(np.divide(variances or least, least.clip(1e-300)), initial=1)))


def _powers(x: np.ndarray) -> np.ndarray:
    """Its square and cube, cut back so that no curve rests on one row; or 0, for two values."""
    low, high = np.partition(x, [1, len(x) - 2])[[1, -2]]
    if not ((x > low) & (x < high)).any():
        return np.zeros((len(x), 2))
    x = (x.clip(low, high) - x.mean()) / x.std()
    return np.column_stack([x * x, x * x * x])
