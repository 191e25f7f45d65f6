"""`forecast`: the next steps of each series in a table."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from credibly.display import showing_progress
from credibly.errors import DataError
from credibly.forecasting.drawing import DRAWS, Drawn, drawn
from credibly.forecasting.frequency import Frequency, like
from credibly.forecasting.scales import ALL_BUT_ZERO
from credibly.forecasting.series import (
    Future,
    KnownInputs,
    Roles,
    Series,
    about,
    key_texts,
    series_in,
    table_of,
)
from credibly.posterior.annotated import Annotated
from credibly.posterior.blocks import generator, tails
from credibly.runtime import process_map, require_memory, single_threaded_blas
from credibly.tables.calendar import YEAR
from credibly.words import cell_text, counted, listed, require_count, written

FIGURES = ("mean", "median", "lower", "upper")
LONGEST_HORIZON = 10_000
FEW_ABSENT = 0.05  # of the steps. Were so few truly 0, the mean would hardly move.
WORTH_PROCESSES = 1500  # values in all, which take longer than processes do to start


def forecast(
    data: Any,
    target: Any,
    time: Any,
    horizon: int,
    *,
    by: Any = None,
    future: Any = None,
    level: float = 0.9,
    random_state: Any = None,
    n_jobs: int | None = -1,
    verbose: bool = False,
) -> pd.DataFrame:
    """The next `horizon` steps of a series, at its own frequency, with nothing to tune.

    Args:
        data: A table with a row for each time. Steps may be skipped, and rows in any order.
        target: The column to forecast.
        time: The column of dates, or of numbers, with a regular step.
        horizon: How many steps.
        by: A column, or a list of them, that tells several series apart.
        future: The other inputs, such as prices or holidays, at the steps to come. Its columns say
            which of those of `data` are used.
        level: The probability inside each interval.
        random_state: A seed.
        n_jobs: The most processes, for many series; -1 is all cores.
        verbose: Print the progress.

    Returns:
        A row for each step: the `by` and `time` columns, `mean`, `median`, `lower` and `upper`.
        `attrs["total"]` has the same figures for each series' sum, and `attrs["draws"]` the
        (draws, rows) paths. `attrs["formula"]` and `attrs["family"]` give the model that was
        chosen; with `by`, in a dict by series.
    """
    require_count("horizon", horizon, 1)
    if horizon > LONGEST_HORIZON:
        raise ValueError(f"horizon is {horizon:,} steps, and the limit is {LONGEST_HORIZON:,}.")
    tails(level)
    table, future = table_of(data), None if future is None else table_of(future)
    roles = Roles.of(table, target, time, by, future)
    if clash := [name for name in (*roles.by, roles.time) if name in FIGURES]:
        raise DataError(f"The forecast has a column {clash[0]!r} of its own. Rename that of data.")
    each = series_in(table, roles)
    require_memory(
        24 * DRAWS * horizon * len(each),
        f"{counted(len(each), 'series', 'series')} of {horizon:,} steps",
        "Forecast fewer at a time.",
    )
    known = Future(future, roles) if future and roles.inputs else None
    seed = int(generator(random_state).integers(2**63))
    tasks = [Task.of(series, roles, int(horizon), known, seed) for series in each]
    with showing_progress(verbose):
        results = run(tasks, n_jobs, "Forecasting")
    return _table(table.column(table.names.index(roles.time)), roles, tasks, results, level)


@dataclass(frozen=True)
class Forecast:
    """What `forecast` gave, as plots and pages read it."""

    table: pd.DataFrame
    roles: Roles
    keys: list[tuple[Any, ...]]
    level: float

    @classmethod
    def of(cls, table: pd.DataFrame) -> "Forecast":
        attrs = getattr(table, "attrs", {})
        if not attrs.keys() >= {"draws", "total"}:
            raise DataError("This needs the table that forecast gave, whole, with its draws.")
        roles = Roles(*(attrs[name] for name in Roles._fields))
        keys = [tuple(row[name] for name in roles.by) for row in attrs["total"].to_dict("records")]
        return cls(table, roles, keys, attrs["level"])

    @property
    def horizon(self) -> int:
        return len(self.table) // len(self.keys)

    def of_series(self, place: int) -> tuple[pd.DataFrame, np.ndarray]:
        """Its rows, and their draws."""
        rows = slice(place * self.horizon, (place + 1) * self.horizon)
        return self.table.iloc[rows], self.table.attrs["draws"][:, rows]

    def place(self, key: tuple[Any, ...]) -> int | None:
        """That of a series among the `keys`."""
        return self._places.get(key_texts(key))

    def series_in(self, data: Any) -> dict[int, Series]:
        """Those of its series that a table has, by their places."""
        each = series_in(table_of(data), self.roles)
        return {at: series for series in each if (at := self.place(series.key)) is not None}

    def models(self) -> set[tuple[str, str]]:
        """The formulas and families that were chosen."""
        formula, family = self.table.attrs["formula"], self.table.attrs["family"]
        if not self.roles.by:
            return {(formula, family)}
        return {(formula[name], family[name]) for name in formula}

    @cached_property
    def _places(self) -> dict[tuple[str, ...], int]:
        return {key_texts(key): place for place, key in enumerate(self.keys)}


class Task(NamedTuple):
    """One series, checked. All are, before the work on any begins."""

    key: tuple[Any, ...]
    frequency: Frequency
    y: np.ndarray
    inputs: KnownInputs
    ahead: np.ndarray  # ticks
    seed: int

    @classmethod
    def of(
        cls, series: Series, roles: Roles, horizon: int, future: Future | None, seed: int
    ) -> "Task":
        with about(series.key):
            frequency = Frequency.of(series.times, roles.time)
            _refuse_absent_zeros(series, frequency, roles.target)
            ahead = frequency.following(horizon)
            none = pd.DataFrame(index=range(horizon))
            known = future.of(series.key, frequency.times_at(ahead)) if future else none
            inputs = KnownInputs.of(series.inputs, known)
        return cls(series.key, frequency, series.y, inputs, ahead, seed)

    def drawn(self) -> Drawn:
        with about(self.key), single_threaded_blas:
            # By its key, so that a series' forecast does not depend on the others.
            name = zlib.crc32(ascii([*key_texts(self.key)]).encode())
            rng = np.random.default_rng((self.seed, name))
            return drawn(self.frequency, self.y, self.inputs, self.ahead, rng)


def _refuse_absent_zeros(series: Series, frequency: Frequency, target: str) -> None:
    """Counts that go down to 1, and have steps without a row, are likely a tally of events."""
    absent = frequency.skipped - series.blanks
    if series.y.min() == 1 and not (series.y % 1).any() and absent > FEW_ABSENT * len(series.y):
        raise DataError(
            f"{target!r} is a count that is never 0, and the table has no row for "
            f"{counted(absent, 'step')}. Add their rows: with 0 if there was nothing to count, or "
            "with an empty cell if the count is unknown."
        )


def run(tasks: Sequence[Task], n_jobs: int | None, stage: str) -> list[Drawn]:
    if len(tasks) < 2:
        return [task.drawn() for task in tasks]
    is_long = sum(len(task.y) for task in tasks) > WORTH_PROCESSES
    return process_map(Task.drawn, tasks, n_jobs if is_long else 1, stage)


def figures(draws: np.ndarray, level: float) -> dict[str, np.ndarray]:
    """Of (draws, rows). Each quantile is one of the draws, so a count's is whole."""
    quantiles = np.quantile(draws, [0.5, *tails(level)], axis=0, method="inverted_cdf")
    return dict(zip(FIGURES, [draws.mean(axis=0), *quantiles], strict=True))


def _table(
    cells: pd.Series, roles: Roles, tasks: list[Task], results: list[Drawn], level: float
) -> pd.DataFrame:
    """`cells` are the user's times."""
    keys = pd.DataFrame([task.key for task in tasks], columns=list(roles.by))
    first, *others = (task.frequency.times_at(task.ahead) for task in tasks)
    steps = keys.iloc[np.arange(len(keys)).repeat(len(first))].reset_index(drop=True)
    steps[roles.time] = like(first.append(others), cells)
    draws = np.hstack([result.draws for result in results])
    totals = np.column_stack([result.draws.sum(axis=1) for result in results])
    names, formulas, families = [cell_text(task.key) for task in tasks], {}, {}
    for name, task, result in zip(names, tasks, results, strict=True):
        formulas[name] = _formula(roles, task.frequency, result)
        families[name] = _family(task.y, result)
    return Annotated.of(
        steps.assign(**figures(draws, level)),
        draws=draws,
        total=keys.assign(**figures(totals, level)),
        formula=formulas if roles.by else formulas[names[0]],
        family=families if roles.by else families[names[0]],
        level=level,
        **roles._asdict(),
        notes=_notes(names, tasks, results),
    )


def _formula(roles: Roles, frequency: Frequency, result: Drawn) -> str:
    """The nearest that `fit` takes."""
    time, terms = written(roles.time), []
    for cycle in result.cycles:
        period = f", period={cycle.period * frequency.clock.step:.4g}"
        terms.append(f"season({time}{'' if cycle.name == 'yearly' else period})")
    terms = [time, f"trend({time})", f"ar1({time})", *terms, *map(written, roles.inputs)]
    return f"{written(roles.target)} ~ {' + '.join(terms)}"


def _family(y: np.ndarray, result: Drawn) -> str:
    """The nearest that `fit` takes."""
    if result.logged > 0.5 and y.all():
        return "lognormal"
    return "negative_binomial" if result.logged > 0.5 and not (y % 1).any() else "gaussian"


def _notes(names: list[str], tasks: list[Task], results: list[Drawn]) -> list[str]:
    """Each once, with the series that it is about unless that is all."""
    concerned = defaultdict[str, list[str]](list)
    for name, task, result in zip(names, tasks, results, strict=True):
        for note in [*_on_a_series(task, result), *task.inputs.notes]:
            concerned[note].append(name)
    return [
        note if len(series) == len(names) else f"In {listed(series, 3)}: {note}"
        for note, series in concerned.items()
    ]


def _on_a_series(task: Task, result: Drawn) -> list[str]:
    frequency, clock = task.frequency, task.frequency.clock
    if not np.ptp(task.y):
        return ["The series has never changed, so nothing shows how it might."]
    cycles = " and ".join(f"a {cycle.name}" for cycle in result.cycles) or "no"
    notes = [f"A step is {clock.step_in_words}, and the model allows for {cycles} cycle."]
    could_be_yearly = clock.in_days and 0.9 < clock.step < YEAR / 2
    if could_be_yearly and frequency.ticks[-1] * clock.step < YEAR - 1:
        notes.append("The series spans less than a year, so it can't show a yearly cycle.")
    if task.ahead[-1] - frequency.ticks[-1] > len(task.ahead):
        notes.append("Times of the day or the week that never have a value are left out.")
    if task.y.min() > 0 and np.median(result.draws[:, -1]) <= ALL_BUT_ZERO * task.y.min():
        notes.append("The series heads below 0, where it has never been, so it is held at about 0.")
    if frequency.skipped:
        notes.append("Steps without a value are taken as unknown. If they are 0, write that.")
    return notes
