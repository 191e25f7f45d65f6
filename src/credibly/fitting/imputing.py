"""Multiple imputation: the same layout is fitted to each completed table."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from credibly.fitting.layout import Layout, columns_to_impute, lay_out, outcome_columns
from credibly.fitting.rows import TrainingRows
from credibly.model.formula.frame import ModelFrame
from credibly.model.imputation import imputations
from credibly.posterior.linear.pooled import pooled
from credibly.posterior.outcome import Outcome
from credibly.runtime import within
from credibly.tables.training import Training
from credibly.words import counted, listed

KEPT_TABLES = 10


def imputed(
    rows: TrainingRows,
    solve: Callable[[Layout, TrainingRows], Outcome],
    count: int,
    rng: np.random.Generator,
) -> tuple[Outcome, Layout]:
    encoder, data = rows.encoder, rows.data
    right = encoder.right_side(data.encoding)
    for predictor in right.predictors.values():  # before any cell is drawn
        predictor.fixed.require_room(ModelFrame(data))
    columns = columns_to_impute(data, right)
    family = encoder.spec.response.family_for(data.target.classes)
    tables = imputations(data, columns, outcome_columns(data, family), rng)
    layout = lay_out(encoder.spec, right, ModelFrame(next(tables)), columns)
    completed = list[Training]()

    def solved(number: int) -> Outcome:
        with within(f"Imputation {number + 1} of {count}"):
            table = next(tables)
            if len(completed) < KEPT_TABLES:
                completed.append(table)
            return solve(layout, TrainingRows(encoder, table))

    outcome = pooled(map(solved, range(count)), count, rng)
    unknowns = data.rows.unknowns
    incomplete = np.any([unknown.rows for unknown in unknowns], axis=0).sum()
    return replace(outcome, completed=tuple(completed)).with_notes(
        f"Imputed missing cells of {listed([unknown.source for unknown in unknowns])} in "
        f"{incomplete:,} of {counted(len(data.y), 'row')}, from the other columns and the "
        f"target. The posterior pools {count} imputations."
    ), layout
