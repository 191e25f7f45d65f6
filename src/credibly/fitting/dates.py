"""What the rows show along a date, so that a model should: cycles, and a level that drifts."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import scipy
from scipy.special import fdtrc

from credibly.assess.cautions.time import DRIFTS, FEWEST_TIMES, wandering
from credibly.assess.survival import FollowUp
from credibly.fitting.layout import outcome_columns
from credibly.matrices import as_dense
from credibly.model.families import Family
from credibly.tables.calendar import YEAR, cycle_columns
from credibly.tables.columns import NumberColumn
from credibly.tables.encoding import Encoding
from credibly.tables.frames import Inputs
from credibly.tables.training import Training

# A cycle must have come round again, or it can't be told from a trend that bends.
LEAST_DAYS = {"weekday": 20, "season": 1.75 * YEAR}
FALSE_ALARM = 1e-3  # so that a table without a cycle is all but always encoded without one
FALSE_SEASON = 0.01  # of the second test, which allows for errors that persist
MOST_ROWS, MOST_COLUMNS, MOST_CLASSES = 5000, 200, 10
MOST_DRIFT_ROWS = 50_000


def with_cycles(data: Training, inputs: Inputs) -> Encoding:
    """The rows' own encoding, if no date shows a cycle."""
    columns, positions = list(data.encoding.columns), data.encoding.locate(inputs)
    for at, column in enumerate(columns):
        if isinstance(column, NumberColumn) and column.kind == "date" and column.weight:
            local = replace(column, own_clock=bool(column.zone))
            if cycles := _shown(data, local, inputs.column(positions[at])):
                columns[at] = replace(local, cycles=cycles)
    changed = any(new is not old for new, old in zip(columns, data.encoding.columns, strict=True))
    return replace(data.encoding, columns=tuple(columns)) if changed else data.encoding


def with_drift(data: Training, family: Family) -> Training:
    """With a mark on the date along which the level wanders most, if that is beyond chance."""
    dates = [column for column in data.encoding.numbers if column.kind == "date" and column.weight]
    if not dates:
        return data
    sample = np.random.default_rng(0).permutation(len(data.y))[:MOST_DRIFT_ROWS]
    data_part = data.take(sample)
    targets = outcome_columns(data_part, family)[:, :MOST_CLASSES]
    if (data.rows.censoring > 0).any():  # later rows are followed for less: martingale residuals
        rows = FollowUp.of(data_part)
        logs = (
            np.log(rows.kaplan_meier(times)[0].clip(0.01)) for times in (rows.times, rows.entry)
        )
        targets = (rows.has_ended + np.subtract(*logs))[:, None]
    statistics = {date: _wandering(data_part, date, targets) for date in dates}
    if (
        statistics[date := max(dates, key=statistics.__getitem__)]
        < DRIFTS + np.log(len(dates) * targets.shape[1]) / 20
    ):
        return data
    return drifting_along(data, date)


def drifting_along(data: Training, date: NumberColumn) -> Training:
    columns = list(data.encoding.columns)
    columns[data.encoding.column_names.index(date.name)] = replace(date, drifts=True)
    return replace(data, encoding=replace(data.encoding, columns=tuple(columns)))


def _wandering(data: Training, date: NumberColumn, targets: np.ndarray) -> float:
    """Of the mean errors of each day, or minute if the span is short, about a linear model."""
    place = data.encoding.places[date.name]
    days = data.rows.numbers(place.start, date.name)
    is_narrow = data.rows.values.shape[1] <= min(MOST_COLUMNS, len(days) / 4)
    known = data.rows.take(~np.isnan(days))
    others = as_dense(known.values if is_narrow else known.values[:, place])
    others, targets = (
        values - values.mean(axis=0) for values in (others, targets[~np.isnan(days)])
    )
    others /= others.std(axis=0).clip(1e-9)
    errors = targets - others @ np.linalg.lstsq(others, targets, rcond=1e-9)[0]
    times = np.floor(days[~np.isnan(days)] * (1 if date.high - date.low > 30 else 1440))
    by_time = pd.DataFrame(errors).groupby(times)
    means = by_time.mean().to_numpy() * np.sqrt(by_time.size().to_numpy())[:, None]
    is_noisy = errors.std(axis=0) > 1e-7 * targets.std(axis=0)
    return max(map(wandering, means.T[is_noisy]), default=0) if len(means) >= FEWEST_TIMES else 0


def _shown(data: Training, column: NumberColumn, cells: pd.Series) -> tuple[str, ...]:
    """By an F test of each cycle, beyond a cubic trend, the other columns and the weekdays."""
    possible = [cycle for cycle, least in LEAST_DAYS.items() if column.high - column.low >= least]
    sample = np.random.default_rng(0).permutation(len(data.y))[:MOST_ROWS]
    rows = data.rows.take(sample)
    days = rows.numbers(data.encoding.places[column.name].start, column.name)
    days = column.on_its_clock(days, cells.iloc[sample])
    if not possible or not (known := np.flatnonzero(~np.isnan(days))).size:
        return ()
    rows, days, y = rows.take(known), days[known], data.y[sample][known]
    if data.target.classes is None:
        # Ranks, so that a few wild rows neither make a cycle nor hide one.
        targets = scipy.stats.rankdata(y / np.exp(rows.offset).clip(1e-300))[:, None]
    else:
        targets = y[:, None] == np.argsort(-np.bincount(y))[:MOST_CLASSES]
    time = np.vander((days - days.mean()) / (column.high - column.low), 4)
    if rows.values.shape[1] <= min(MOST_COLUMNS, len(y) / 4):
        others = rows.dense() - rows.dense().mean(axis=0)
        others = np.hstack([time, others / others.std(axis=0).clip(1e-9)])
        targets = targets - others @ np.linalg.lstsq(others, targets * 1.0, rcond=1e-9)[0]

    def by_day(values: np.ndarray) -> np.ndarray:
        """Rows of one day may be copies, or share its weather, so they count once."""
        return pd.DataFrame(values).groupby(np.floor(days)).mean().to_numpy(float)

    before, targets, cycles = by_day(time), by_day(targets), list[str]()
    for cycle in possible:
        after = np.hstack([before, by_day(cycle_columns(cycle, days, column.zone))])
        is_shown = _chance(before, after, targets) < FALSE_ALARM
        if is_shown and cycle == "season":  # as it would be by nearly any level that wanders
            whitened = map(_whitening(after, targets), (before, after, targets))
            is_shown = _chance(*whitened) < FALSE_SEASON
        if is_shown:
            before, cycles = after, [*cycles, cycle]
    return tuple(cycles)


def _whitening(columns: np.ndarray, targets: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """For errors in the order of time that are noise plus an autoregression, which may be a walk.

    Their cosine transform is all but independent. Its variances are found on a grid, by REML."""
    transform, count = partial(scipy.fft.dct, norm="ortho", axis=0), len(targets)
    columns, targets = transform(scipy.linalg.orth(columns, 1e-9)), transform(targets)
    cosines, free = np.cos(np.pi * np.arange(count) / count), count - columns.shape[1]

    def deviance(variances: np.ndarray) -> float:
        weighted = columns.T / variances
        information = weighted @ columns
        errors = targets - columns @ np.linalg.solve(information, weighted @ targets)
        spread = np.log((1 / variances @ errors**2).clip(1e-300)).mean()
        return free * spread + np.log(variances).sum() + np.linalg.slogdet(information)[1]

    spectra = (
        1 + share / (1 + kept**2 - 2 * kept * cosines)
        for kept in 1 - np.geomspace(0.5, 1 / count, 7)
        for share in np.geomspace(1 / count**2, 100, 16)
    )
    sds = np.sqrt(min(spectra, key=deviance))[:, None]
    return lambda values: transform(values) / sds


def _chance(before: np.ndarray, after: np.ndarray, targets: np.ndarray) -> float:
    """That further columns would gain so much for one of the targets, were they idle."""

    def left(columns: np.ndarray) -> tuple[np.ndarray, int]:
        slopes, _, rank, _ = np.linalg.lstsq(columns, targets, rcond=1e-9)
        return ((targets - columns @ slopes) ** 2).sum(axis=0), len(targets) - int(rank)

    (more, more_free), (less, free) = left(before), left(after)
    if free < 5 or more_free == free:
        return 1.0
    floor = 1e-12  # of ranks or indicators, below which what is left is rounding
    ratio = (more - less).clip(0) / (more_free - free) / (np.maximum(less, floor) / free)
    return float(fdtrc(more_free - free, free, ratio).min() * targets.shape[1])
