"""How the prediction moves with each column, averaged over rows, in the target's own units."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from credibly.estimators.spec import Fit
from credibly.posterior.blocks import tails
from credibly.reporting.what_if import Probe, Varied, changed, common_levels, varies
from credibly.runtime import progress
from credibly.tables.columns import CategoryColumn, NumberColumn

MOST_COLUMNS, ROWS, MOST_CELLS = 12, 100, 200_000
DRAWS, CHEAP_DRAWS, CHEAP_COLUMNS = 500, 4000, 500
MIXED = 0.2  # the share of the total change that must go the other way, for no one direction


@dataclass(frozen=True)
class Association:
    """The mean change in the expected target, or in the probability of the class `outcome`."""

    column: Varied
    step: float | tuple[str, str]  # how much is added, or from which level to which
    mean: float
    lower: float
    upper: float
    size: float  # the root mean square of the rows' changes
    mixed: bool  # whether it clearly goes up in some rows and down in others
    outcome: int | None

    @property
    def told(self) -> bool:
        """Whether it is clear enough to be a finding."""
        return self.lower > 0 or self.upper < 0 or self.mixed


def associations(probe: Probe, level: float) -> list[Association]:
    """Of the columns that matter most, the largest first."""
    found, columns = [], _leading_columns(probe.fit)
    frame = probe.frame.iloc[: min(ROWS, max(MOST_CELLS // probe.frame.shape[1], 5))]
    for done, column in enumerate(columns):
        progress("Measuring associations", done / len(columns))
        if isinstance(column, CategoryColumn):
            found += _of_levels(probe, frame, column, level)
        else:
            found += _of_number(probe, frame, column, level)
    return sorted(found, key=lambda association: -association.size)


def _leading_columns(fit: Fit) -> list[Varied]:
    columns = [c for c in fit.encoding.columns if isinstance(c, Varied) and varies(c)]
    if len(columns) <= MOST_COLUMNS:
        return columns
    _, leader = fit.leader
    by_source = leader.posterior.columns(leader.encoding).groupby("source")["importance"].max()
    return sorted(columns, key=lambda c: -by_source.get(c.name, math.inf))[:MOST_COLUMNS]


def _of_number(
    probe: Probe, frame: pd.DataFrame, column: NumberColumn, level: float
) -> list[Association]:
    values = probe.numbers(column)
    known = values[~np.isnan(values)]
    span = column.high - column.low
    two_valued = np.isin(known, [column.low, column.high]).all()
    step = span if two_valued else _round_step(known, span, column.kind)
    # Each row moves by the whole step, about its own value and inside the training range.
    start = np.nan_to_num(values[: len(frame)], nan=column.mean) - step / 2
    start = start.clip(column.low, column.high - step)
    before, after = _expected(probe, [changed(frame, column, start + k * step) for k in (0, 1)])
    return [_summarised(probe, column, step, after - before, level)]


def _of_levels(
    probe: Probe, frame: pd.DataFrame, column: CategoryColumn, level: float
) -> list[Association]:
    levels = common_levels(column)[:5]
    usual, *others = _expected(probe, [changed(frame, column, own) for own in levels])
    return [
        _summarised(probe, column, (levels[0], name), draws - usual, level)
        for name, draws in zip(levels[1:], others, strict=True)
    ]


def _expected(probe: Probe, frames: list[pd.DataFrame]) -> list[np.ndarray]:
    """For each frame, (draws, rows, outcomes) expected values from the same posterior draws."""
    cheap = probe.fit.posterior.has_coefficients and not probe.fit.spec.classify
    size = CHEAP_DRAWS if cheap and probe.frame.shape[1] <= CHEAP_COLUMNS else DRAWS
    draws = probe.model.sample(pd.concat(frames), size, noise=False, random_state=0)
    return np.split(draws.reshape(*draws.shape[:2], -1), len(frames), axis=1)


def _summarised(
    probe: Probe, column: Varied, step: float | tuple[str, str], changes: np.ndarray, level: float
) -> Association:
    outcome = int(np.square(changes.mean(axis=0)).sum(axis=0).argmax())
    changes, rows = changes[:, :, outcome], changes.shape[1]
    by_row, low, high = changes.mean(axis=0), *np.quantile(changes, tails(level), axis=0)
    # These rows are a sample of the table, and that adds to the doubt.
    error = by_row.std() * math.sqrt((1 - rows / probe.total) / rows)
    average = changes.mean(axis=1) + error * np.random.default_rng(0).standard_normal(len(changes))
    lower, upper = np.quantile(average, tails(level))
    opposed = min(by_row[low > 0].sum(), -by_row[high < 0].sum())
    classes = probe.fit.target.classes
    return Association(
        column,
        step,
        float(by_row.mean()),
        float(lower),
        float(upper),
        float(np.sqrt(np.mean(by_row**2))),
        bool(opposed > MIXED * np.abs(by_row).sum()),
        None if classes is None else 1 if len(classes) == 2 else outcome,
    )


def _round_step(values: np.ndarray, span: float, kind: str) -> float:
    """1, 2 or 5 times a power of ten, near the column's sd; for dates, also a week or a year."""
    sd = min(float(values.std()) or span, span)
    steps = np.outer(10.0 ** (math.floor(math.log10(sd)) + np.arange(-1, 2)), [1, 2, 5]).ravel()
    if kind == "date" and sd > 4:
        steps = np.append([7, 30, 100], 365.25 * np.array([1, 2, 5, 10, 20, 50, 100]))
    steps = steps[(steps <= span) & ((steps >= 1) | (values % 1 != 0).any())]
    return float(steps[np.abs(np.log(steps / sd)).argmin()]) if len(steps) else span
