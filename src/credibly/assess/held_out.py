"""Score a model on its training rows, each predicted by a copy that was fitted without it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from credibly.assess.calibration import Check, check_of, scored_by, with_problem
from credibly.assess.folds import AS_GIVEN, AT_RANDOM, Folds
from credibly.assess.scores import Scored, serial_correlation
from credibly.display import showing_progress
from credibly.posterior.fit import Fit
from credibly.runtime import progress, task_map, within
from credibly.storage.state import stored
from credibly.tables.training import Labelled, Training
from credibly.words import counted

Result = TypeVar("Result")

FOLDS = 5


@stored("held_out")
@dataclass(frozen=True)
class HeldOut:
    check: Check
    how: str  # completes "rows held out …"

    @property
    def title(self) -> str:
        return f"Cross-validated on {counted(self.check.rows, 'row')} held out {self.how}"


def across_folds(
    fit: Fit, labelled: Labelled, folds: Folds, measure: Callable[[Fit, Training], Result]
) -> list[Result]:
    """For each split, `measure` of a copy fitted on its first rows, and of the other rows."""

    def run(number: int) -> Result:
        with within(f"Fold {number + 1} of {len(folds.splits)}"):
            progress("Fitting")
            train, test = folds.sides(labelled, number)
            copy = fit.on_fold(train)
            if (horizon := fit.family.horizon) and copy.family.horizon:  # so that all share one
                copy = copy.with_family(copy.family.within(horizon.until, horizon.measure))
            return measure(copy, copy.with_targets(test))

    # On one machine, each fit already uses every core.
    with showing_progress():
        return task_map(run, range(len(folds.splits)), n_jobs=1)


def held_out(fit: Fit, labelled: Labelled, folds: Folds) -> HeldOut:
    return summarised(across_folds(fit, labelled, folds, scored_by), folds)


def scored_rows(fit: Fit) -> int:
    """How many rows are worth holding out, when each fold costs about as much as the fit."""
    return 5000 if fit.outcome.method == "exact" else 200


def summarised(pairs: list[tuple[Scored, Scored]], folds: Folds) -> HeldOut:
    """From each fold's scores of the model and of the baseline."""
    model, baseline = (Scored.joined(list(parts)) for parts in zip(*pairs, strict=True))
    order, weights = folds.held_rows, model.weights * folds.shares
    model, baseline = (replace(scored, weights=weights) for scored in (model, baseline))
    check = check_of(model, baseline, are_independent=folds.how in (AT_RANDOM, AS_GIVEN))
    # These scores are saved with the model, which would turn each row's PIT back into its target.
    percentiles = (np.floor(100 * np.sort(check.pit)).clip(max=99) + 0.5) / 100
    check = replace(check, rows=len(np.unique(order)), pit=percentiles)
    # A table of counts is sorted by its cells, which alone makes neighbours alike.
    if folds.random and folds.parts is None and (correlation := serial_correlation(model, order)):
        problem = (
            f"Neighbouring rows have similar errors (correlation {correlation:.2f}), as in dated "
            "or grouped data. Random folds then flatter the model, and its intervals may be too "
            "narrow for a new period or group. Split by the date or group: cv (--split-by)."
        )
        check = with_problem(check, problem)
    return HeldOut(check, folds.how)
