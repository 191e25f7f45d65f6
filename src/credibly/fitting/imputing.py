"""Multiple imputation: the same layout is fitted to several completed tables, and pooled."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count

import numpy as np

from credibly.fitting.augmenting import sweeps
from credibly.fitting.layout import Layout, columns_to_impute, lay_out, outcome_columns
from credibly.fitting.rows import TrainingRows
from credibly.inference.chains import Effort
from credibly.model.completion import Completion
from credibly.model.formula.frame import ModelFrame
from credibly.posterior.linear.pooled import POOLED_DRAWS, Pool
from credibly.posterior.outcome import Outcome
from credibly.runtime import single_threaded_blas, within
from credibly.tables.training import Training
from credibly.words import counted, listed

Solve = Callable[[Layout, TrainingRows, Effort], Outcome]

KEPT_TABLES = 10
DOUBLINGS = 2
WARMUP = 4  # tables
FEWEST_SWEEPS, MOST_SWEEPS = 8, 80  # after that
SETTLED, UNSETTLED = 1.05, 1.1  # R-hats: beyond the first more tables are drawn
SHORT_RUN_R_HAT = 1.2  # which chance seldom gives a sound run of that length
LONGER_RUN = 5  # times as long, beyond that R-hat


def imputed(
    rows: TrainingRows, solve: Solve, tables: int, effort: Effort, rng: np.random.Generator
) -> tuple[Outcome, Layout]:
    encoder, data = rows.encoder, rows.data
    right = encoder.right_side(data.encoding)
    for predictor in right.predictors.values():  # before any cell is drawn
        predictor.fixed.require_room(ModelFrame(data))
    columns = columns_to_impute(data, right)
    family = encoder.spec.response.family_for(data.target.classes)
    with single_threaded_blas:
        completion = Completion(data, columns, outcome_columns(data, family), rng)
    layout = lay_out(encoder.spec, right, ModelFrame(completion.table()), columns)
    tables = first = tables if completion.gaps else 1
    pool, completed = Pool(POOLED_DRAWS // tables, rng), list[Training]()
    efforts = [effort]  # the first serves, until its chains disagree
    for number, table in enumerate(_tables(completion, layout, tables, rng), 1):
        with within(f"Imputation {number} of {tables}"):
            outcome = solve(layout, TrainingRows(encoder, table), efforts[0])
            if len(efforts) > 1 and not (outcome.diagnostics.r_hat or math.inf) < SHORT_RUN_R_HAT:
                del efforts[0]
                outcome = solve(layout, TrainingRows(encoder, table), efforts[0])
        pool.add(outcome, is_whole=efforts[0] is effort)
        # Only a share of each fit's draws is kept. So the first table shows whether the sampler
        # converges, and for the others it draws just that share, or a few times as many.
        if number == 1 and (chains := outcome.diagnostics.chains) and not effort.draws:
            share = math.ceil(pool.share / chains)
            efforts = [replace(effort, draws=share * times) for times in (1, LONGER_RUN)]
        if len(completed) < KEPT_TABLES and number % max(first // KEPT_TABLES, 1) == 0:
            completed.append(completion.as_given())
        if number == tables:
            outcome, r_hat = pool.outcome()
            if r_hat < SETTLED or tables == 1 or tables == first * 2**DOUBLINGS:
                break
            tables *= 2
    if r_hat > UNSETTLED:
        outcome = outcome.with_problems(
            "The imputations have not settled: R-hat between the earlier and the later ones is "
            f'{r_hat:.2f}, and should be below {UNSETTLED}. Use missing="drop" (--missing drop), '
            "or leave out the columns with the most gaps."
        )
    outcome = replace(outcome, completed=tuple(completed))
    return outcome.with_notes(*_notes(completion, tables)), layout


def _tables(
    completion: Completion, layout: Layout, wanted: int, rng: np.random.Generator
) -> Iterator[Training]:
    """The more rows are incomplete, the more sweeps the chain needs to forget a table."""
    if not completion.gaps:
        yield completion.table()
        return
    share = max(gap.unknown.mean() for gap in completion.gaps)
    length = min(FEWEST_SWEEPS / (1 - share) ** 2, MOST_SWEEPS)
    chain, apart = sweeps(completion, layout, rng), math.ceil(length / wanted)
    for number in count():
        with single_threaded_blas:
            for _ in range(apart * (1 if number else 1 + WARMUP)):
                next(chain)
        yield completion.table()


def _notes(completion: Completion, tables: int) -> Iterator[str]:
    rows, owned = counted(len(completion.given.y), "row"), dict[str, list[str]]()
    for gap in completion.found:
        if gap.owner:
            owned.setdefault(gap.owner.name, []).append(gap.source)
    for name, sources in owned.items():
        yield (
            f"No {name!r} has two values of {listed(sources)}, so all its rows were given the same."
        )
    if drawn := [gap for gap in completion.found if gap.unknown.any()]:
        incomplete = len(np.unique(np.concatenate([gap.unknown_rows for gap in drawn])))
        yield (
            f"Imputed missing cells of {listed([gap.source for gap in drawn])} in {incomplete:,} "
            f"of {rows}, from the other columns and the model. The posterior pools {tables} "
            "imputations."
        )
