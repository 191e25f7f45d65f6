"""Whether the residuals curve with a column: a score test of its square, cube and rank."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from credibly.assess.cautions.case import Case
from credibly.assess.robust.sandwich import Regression
from credibly.posterior.correction import Inverse
from credibly.posterior.diagnostics import ON_PREDICTIONS, Message
from credibly.words import listed, written

CURVE = "curve"  # the code of a caution on one that the effects do not allow for
# On a table that suits its model. A curve that would bias another effect is allowed for at a hint.
FALSE_ALARM, CONFOUNDING_FALSE_ALARM = 0.01, 0.2
PLAIN = 0.015  # of the residual variance: a curve that matters, even if it moves no other effect
HARMFUL_SHIFT = 0.6  # in sds: 90% intervals then cover 84%
CONFOUNDING = 0.3  # the correlation of a curve with another column, beyond which it would
FEW_VALUES = 10  # of a column whose extremes are levels of their own, and no stray rows
SHAPES = 3  # that are tried for each column
MOST_CURVES, ROWS_A_CURVE = 4, 15  # that are named; and the rows that each one's spline needs
MOST_CELLS = 10**5  # of the sample, for a first look at each column


class Tests(NamedTuple):
    """Each array has a last axis of the shapes, column after column."""

    z: np.ndarray
    shares: np.ndarray  # of the residual variance
    shifts: np.ndarray  # (coefficients, shapes): in sds, were the shape fitted
    correlations: np.ndarray  # (coefficients, shapes): of their estimates


def curved(case: Case, but: tuple[str, ...]) -> tuple[list[str], Message | None]:
    """The columns in which the effects should allow for a curve, and a caution on clear ones."""
    if case.correction.columns.is_flexible:
        return [], None
    straight = frozenset[str]().union(*case.sources) - {*case.fit.posterior.smoothed(), *but}
    if not (names := _likeliest(case, [name for name in case.numbers if name in straight])):
        return [], None
    shapes = [_shapes(case.numbers[name], case.regression.counted) for name in names]
    tests = _tests(case.regression, np.hstack(shapes))
    others = np.array(
        [[bool(sources) and name not in sources for name in names] for sources in case.sources]
    )
    sandwich = case.correction.sandwich
    others &= (sandwich.inverse.aliased_share(np.eye(len(others))) < 1e-6)[:, None]
    others = others.repeat(SHAPES, axis=1)  # whether a coefficient is another column's
    shifts = tests.shifts * others
    by_chance = 3 / np.sqrt(sandwich.rows)
    confounds = (tests.correlations * others > max(CONFOUNDING, by_chance)).any(axis=0)
    looks = SHAPES * len(case.numbers) * case.regression.plain.shape[1]
    z = tests.z / np.repeat([_doubt(case, name) for name in names], SHAPES)
    matters = (tests.shares > PLAIN) | (shifts.max(axis=0) > HARMFUL_SHIFT)
    is_clear = matters & (z > -ndtri(FALSE_ALARM / looks / 2))
    is_hinted = confounds & (z > -ndtri(CONFOUNDING_FALSE_ALARM / max(confounds.sum(), 1) / 2))

    def columns_with(shapes: np.ndarray) -> list[str]:
        return list(dict.fromkeys(names[j // SHAPES] for j in np.argsort(-z) if shapes[j]))

    room = max(int(sandwich.rows - sandwich.inverse.rank) // ROWS_A_CURVE, 1)
    clear = columns_with(is_clear)
    caution = caution_on_curves(case, clear, CURVE) if clear else None
    return list(dict.fromkeys(clear + columns_with(is_hinted)))[:room], caution


def _tests(regression: Regression, shapes: np.ndarray) -> Tests:
    """Of several classes, in the direction that each row says most of."""
    columns, residuals = regression.plain[:, -1], regression.residuals[:, -1]
    shapes, counted = shapes * regression.roots[:, :1, -1], regression.counted
    bread, dispersion = regression.inverse.matrix, regression.dispersion
    if regression.net is not None or regression.plain.shape[1] > 1:
        bread = Inverse.of(columns.T * counted @ columns).matrix
    slopes = bread @ (columns.T * counted @ shapes)
    left = shapes - columns @ slopes  # what the model's columns can't take up
    sizes, scores = counted @ left**2, counted * residuals @ left
    # Under unequal noise the model's variance is too small, and in a small table the robust one is.
    held_out = residuals / (1 - regression.leverage.clip(max=0.9))
    robust = (left * (held_out[:, None] - left * scores / sizes)) ** 2
    squares = regression.counted_in_squares * regression.sample.stands_for
    variance = np.maximum(dispersion * squares @ left**2, squares @ robust)
    # With few values, or its powers in the model already, a column has no curve left.
    has_curve = sizes > 1e-3 * (counted @ shapes**2)
    moves = np.abs(slopes) / np.sqrt(dispersion * bread.diagonal()).clip(1e-300)[:, None]
    return Tests(
        np.where(has_curve, np.abs(scores) / np.sqrt(variance), 0),
        scores**2 / sizes / counted.sum() / dispersion,
        moves * np.abs(scores) / sizes,
        moves / np.sqrt(moves**2 + sizes / dispersion) * has_curve,
    )


def caution_on_curves(case: Case, curves: Sequence[str], code: str) -> Message:
    target, named = case.data.target.name, listed(curves, MOST_CURVES)
    terms = " + ".join(f"s({written(name)})" for name in curves[:MOST_CURVES])
    text = f"{target!r} curves with {named}, which the model takes as straight."
    if code == ON_PREDICTIONS:
        text += " Effects allow for that, but its summary and predictions do not."
    remedy = f'Fit the formula "{written(target)} ~ . + {terms}".'
    if case.correction.columns.design.products:
        remedy = f'Add "{terms}" to the formula.'
    return Message("caution", code, f"{text} {remedy}", tuple(curves))


def _likeliest(case: Case, names: list[str]) -> list[str]:
    """Where the columns are many, those whose powers go best with the residuals of some rows."""
    count = len(case.regression.residuals)
    if len(names) * count <= MOST_CELLS or len(names) <= MOST_CURVES:
        return names
    glance = slice(None, None, 1 + len(names) * count // (3 * MOST_CELLS))
    regression = case.regression
    residuals = (regression.residuals * np.sqrt(regression.say))[glance, -1]
    residuals *= regression.counted[glance]
    x = np.array([case.numbers[name][glance] for name in names]).T
    x = (x - x.mean(axis=0)) / x.std(axis=0).clip(1e-300)
    powers = np.array([x * x - 1, (x * x - 3) * x])
    hints = (np.abs(residuals @ powers) / powers.std(axis=1).clip(1e-300)).max(axis=0)
    return [names[j] for j in np.sort(np.argsort(hints)[-max(MOST_CELLS // count, MOST_CURVES) :])]


def _doubt(case: Case, name: str) -> float:
    """Errors that are alike make patterns of their own, so those then need more evidence. But a
    curve in a column that sorts the rows is itself what makes neighbours' errors alike."""
    steps, sandwich = np.diff(case.numbers[name]), case.correction.sandwich
    if (steps >= 0).all() or (steps <= 0).all():
        return 1.0
    of_column = np.array([name in sources for sources in case.sources])
    independent = (sandwich.modelled.diagonal()[of_column] * case.regression.dispersion).clip(
        1e-300
    )
    ratios = [
        (variance.diagonal()[of_column] / independent).max()
        for variance, meat in zip(sandwich.robust, sandwich.meats, strict=True)
        if meat.kind != "rows" and (meat.kind, meat.column) != ("time", name)
    ]
    return float(np.sqrt(max([1, *ratios])))


def _shapes(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Its square and cube, cut back so that no curve rests on one value; and its rank, which bends
    where a skewed column has most of its rows. They are 0 for two values."""
    values, which = np.unique(x, return_inverse=True)
    if len(values) < 3:
        return np.zeros((len(x), SHAPES))
    shares = np.bincount(which, weights) / weights.sum()
    mean, ranks = shares @ values, shares.cumsum() - shares / 2
    inner = values.clip(values[1], values[-2]) if len(values) > FEW_VALUES else values
    z = (inner - mean) / np.sqrt(shares @ (values - mean) ** 2)
    return np.column_stack([z * z, z * z * z, ranks - 0.5])[which]
