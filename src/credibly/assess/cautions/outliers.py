"""Whether a few rows decide an effect, as after a lost decimal point or in another unit."""

from dataclasses import replace

import numpy as np

from credibly.assess.cautions.case import HARMFUL_SHIFT, Case, Caution
from credibly.assess.cautions.noise import noise_pattern, overdispersed
from credibly.assess.cautions.reference import Reference
from credibly.assess.cautions.residuals import surprises
from credibly.model.families.support import REAL, family_from_zero
from credibly.model.moments import MAD_TO_SD
from credibly.words import counted, shown

WILD = 1.25  # times the width of a column's middle 80%, beyond either end: 4.5 sds of a Gaussian
SUSPECT, SURE = 3.7, 6.0  # sds. In a sample, a row stands for many, and must be `SURE`.
DOUBT = 2.5  # the sds of eta by which a row is first given the benefit of the doubt
MOST_SUSPECTS = 0.1  # of the rows
FEW, GROSS = 3, 15.0  # Any more outliers in the target alone are its tails, short of so many sds.
BY_CHANCE = 0.0005  # of the rows: well above the share of Gaussian ones that are suspects
LOW_LEVERAGE = 0.2  # of all the suspects together
SKEWED = 2.0  # the skewness of an exponential
MOST_ROUNDS, MOST_SHOWN = 3, 3


def wildness(values: np.ndarray, ends: np.ndarray | None = None) -> np.ndarray:
    """Of each cell of (rows, columns), in units of `WILD`. It is 0 where most rows are equal."""
    low, high = middle(values) if ends is None else ends
    beyond = np.maximum(values - high, low - values)
    return beyond / np.where(high > low, WILD * (high - low), np.inf)


def middle(values: np.ndarray) -> np.ndarray:
    return np.sort(values, axis=0)[[len(values) // 10, -1 - len(values) // 10]]


def deciding_rows(case: Case) -> tuple[Caution | None, np.ndarray]:
    """And a mask of those rows. All suspects are left out at once, since they hide each other."""
    own, count = case.reference, len(case.places)
    cells = wildness(np.array([np.zeros(count), *case.numbers.values()]).T)
    wild, nobody = cells.max(axis=1), np.zeros(count, bool)
    is_continuous = not own.regression.family.support.discrete
    scale = MAD_TO_SD * np.median(np.abs(own.residuals)) if is_continuous else 1.0
    scale = max(scale, 0.2 * own.dispersion**0.5)
    strange = np.maximum(wild, np.abs(own.residuals) / scale / SUSPECT)
    rows = np.argsort(-strange, kind="stable")[: max(int(MOST_SUSPECTS * count), 1)]
    rows = rows[strange[rows] > 1]
    # Far rows hide behind their leverage. What any others do to the effects is plain to see.
    pull = np.abs(own.copies[rows] * own.residuals[rows]) @ np.abs(case.loadings[rows])
    if own.leverage[rows].sum() < LOW_LEVERAGE and pull.max() < HARMFUL_SHIFT * min(scale, 1) / 2:
        return None, nobody
    # Leaving out the largest residuals understates the noise, so the innocent are let back in.
    for _ in range(MOST_ROUNDS):
        if not len(rows):
            break
        suspects, (rows, surprise, without) = len(rows), _unexplained(case, rows)
        if len(rows) == suspects:
            break
    if len(rows):
        # Chance gives any long table some mere suspects, which are named only for want of others.
        surprise = np.where(wild[rows] > 1, np.inf, surprise)
        has_tails = (wild[rows] <= 1).sum() > FEW + BY_CHANCE * count
        has_tails |= overdispersed(replace(case, reference=without)) is not None
        rows = rows[surprise > (GROSS if has_tails else SURE * (surprise.max() > SURE))]
    if not len(rows):
        return None, nobody
    mask = np.isin(np.arange(count), rows)
    clean = without.regression.refitted(own.weights * ~mask, own.copies)
    matrix = case.effects.matrix
    before, after = matrix @ own.regression.coef, matrix @ clean.regression.coef
    sd = np.sqrt(case.effects.variance(clean.covariance))
    shifts = np.abs(after - before) / np.sqrt(case.variance)
    # Rows that also widen the interval may leave it covering, but it is theirs all the same.
    shifts = np.maximum(shifts, np.abs(after - before) / sd / 3)
    if not (effects := case.worst(shifts, HARMFUL_SHIFT)):
        return None, nobody
    first, several = effects[0], len(rows) > 1
    text = (
        f"{counted(len(rows), 'row')} {'decide' if several else 'decides'} the "
        f"effect{'s' * (len(effects) > 1)} of {case.named(effects)}: {_cells(case, rows, cells)}. "
        f"Without {'them' if several else 'it'}, {case.effects.names[first]!r} is "
        f"{after[first]:.3g} ± {sd[first]:.2g}, not {before[first]:.3g}. Look for a lost decimal "
        f"point or another unit{_remedy(case, mask)}"
    )
    return case.caution("rows", text, effects, 1 + shifts[first]), mask


def _remedy(case: Case, deciding: np.ndarray) -> str:
    """The largest of many skewed amounts are likely to be right, and dropping them would bias."""
    y = case.data.y
    if case.reference.regression.family.support is REAL and y.min() >= 0:
        others = y[~deciding] - y[~deciding].mean()
        if np.mean(others**3) > SKEWED * others.std() ** 3:
            family = family_from_zero(y)
            zeros = ' with zeros="hurdle"' * (family == "gamma" and not y.all())
            advice = f'use family="{family}"{zeros}'
            return f", but keep what is right: the target is skewed, so {advice}."
    return f", and correct or drop {'those rows' if deciding.sum() > 1 else 'that row'}."


def _unexplained(case: Case, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, Reference]:
    """The rows that the others' fit can't explain, the worst first; by how far; and that fit."""
    own, is_kept = case.reference, ~np.isin(np.arange(len(case.places)), rows)
    # From the others' fit, so that no wild row's prediction has to be reached step by step.
    start, others = own.regression, case.take(np.flatnonzero(is_kept)).reference.regression
    random_step = None if start.latent is None else others.random - start.random
    start = start.moved(others.coef - start.coef, random_step)
    without = start.refitted(own.weights * is_kept, own.copies)
    spread = np.sqrt(noise_pattern(case, without)[2][rows] * max(without.dispersion, 1))
    found = surprises(without, rows, DOUBT * spread * np.sqrt(without.eta_variance[rows])) / spread
    stands_for_many = (case.sampled < 1) & (own.weights * case.sampled > own.copies / 2)[rows]
    order = np.argsort(-found, kind="stable")
    order = order[(found > np.where(stands_for_many, SURE, SUSPECT))[order]]
    return rows[order], found[order], without


def _cells(case: Case, rows: np.ndarray, wild: np.ndarray) -> str:
    """Each row with its wildest input, or else its target.

    Cautions are saved with the model, so this quotes no cell. Nor an index that was once a column.
    """
    parts, names, labels = [], [None, *case.numbers], case.inputs.labels
    is_numbered = labels.dtype.kind in "iu" and labels.name is None
    for row in rows[:MOST_SHOWN].tolist():
        name = names[wild[row].argmax()] if wild[row].max() > 0.5 else None
        values = case.numbers[name] if name else case.data.y
        if name is None and case.data.target.classes is not None:
            cell = "an unlikely class"
        else:
            above = values[row] > np.median(values) if name else case.reference.residuals[row] > 0
            cell = f"{shown(name or case.data.target.name)} very {'high' if above else 'low'}"
        which = f"row {labels[row]}" if is_numbered else f"the row at position {case.places[row]}"
        parts.append(f"{which} has {cell}")
    return ", ".join(parts) + ", and so on" * (len(rows) > MOST_SHOWN)
