"""Score a model on its training rows, each predicted by a copy that was fitted without it."""

from dataclasses import dataclass, replace

import numpy as np

from credibly.assess.calibration import Check, check_of, scored_by
from credibly.assess.folds import Folds, Split
from credibly.assess.scores import Scored, serial_correlation
from credibly.estimators.base import Estimator
from credibly.runtime import progress, within
from credibly.storage.state import stored
from credibly.tables.training import Labelled, Training


@stored("held_out")
@dataclass(frozen=True)
class HeldOut:
    check: Check
    how: str  # completes "rows held out …"


def refit(model: Estimator, labelled: Labelled, split: Split) -> tuple[Estimator, Training]:
    """A copy of `model` fitted on the split's first rows, and the others as it encodes them."""
    copy = model._refitted(labelled.take(split[0]))
    fitted = copy._fitted
    return copy, copy._training(labelled.take(split[1]), fitted.encoding, fitted.target.classes)


def held_out(model: Estimator, labelled: Labelled, folds: Folds) -> HeldOut:
    pairs = []
    for number, split in enumerate(folds.splits, 1):
        with within(f"Fold {number} of {len(folds.splits)}"):
            progress("Fitting")
            pairs.append(scored_by(*refit(model, labelled, split)))
    return summarised(pairs, folds)


def summarised(pairs: list[tuple[Scored, Scored]], folds: Folds) -> HeldOut:
    """From each fold's scores of the model and of the baseline."""
    model, baseline = (Scored.joined(list(parts)) for parts in zip(*pairs, strict=True))
    check = check_of(model, baseline)
    order = np.concatenate([test for _, test in folds.splits])
    if folds.random and (correlation := serial_correlation(model, order)):
        problem = (
            f"Neighbouring rows have similar errors (correlation {correlation:.2f}), as in dated "
            "or grouped data. Random folds then flatter the model, and its intervals may be too "
            "narrow for a new period or group. Split by the date or group: --split-by COL (cv=)."
        )
        check = replace(check, problems=(*check.problems, problem))
    return HeldOut(check, folds.how)
