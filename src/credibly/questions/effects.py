"""The one meaning of "effect": how the expected target differs when a column changes, averaged
over rows. The terminal, the report and the plots all take it from here."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from credibly.errors import DataError
from credibly.posterior.fit import Fitted
from credibly.posterior.steps import fit_to_ask
from credibly.questions.contrasts import (
    require_few_pairs,
)
from credibly.questions.question import Answer, Question, figures_of
from credibly.tables.frames import as_inputs
from credibly.tables.pairing import collected
from credibly.words import cell_text


def effects(
    model: Fitted,
    X: Any,
    of: Any = None,
    *,
    by: Any = None,
    at: Mapping[Any, Any] | None = None,
    step: Any = None,
    between: tuple[Any, Any] | None = None,
    ratio: bool = False,
    level: float = 0.9,
    sample_weight: Any = None,
    corrected: bool = True,
    groups: str = "population",
    until: float | None = None,
    measure: str = "time",
    pairs: bool = False,
    differences: bool = False,
    margin: float | None = None,
) -> pd.DataFrame:
    """How the expected target, or a probability, differs when one column changes.

    Each row of X is predicted with and without the change, under the same posterior draws, and
    the differences are averaged. A category's levels are compared with the formula's reference,
    or else with the commonest, and a column of two values the higher with the lower. Whole numbers
    take a step of 1, and other numbers give their slope.
    Cautions on the model and on the question are raised as one `EffectWarning`.

    Args:
        model: A fitted estimator, or a Pipeline that ends in one.
        X: The rows to average over.
        of: A column, or a list of them. Left out, all that the model uses, but for groupings.
        by: A column of X, or a list of them, within whose values to average. The model must let
            the effect differ by it.
        at: Values that other columns are given first, as in `{"age": 40}`.
        step: Compare x + step with x, in place of the slope. For dates, in days.
        between: Set the column to the second of two values, against the first.
        ratio: Divide the two average predictions, and do not subtract them.
        level: The probability inside each interval.
        sample_weight: How much each row counts, or the name of a column that says so. Left out,
            the fit's own column of weights, if X has it.
        corrected: Correct the model's figure by its residuals, so that it stays right where the
            prior, the family or the noise is wrong. `attrs["corrected"]` says whether it was.
        groups: "population" for such groups in general, or "seen" for those in X.
        until: For a time until an event, the horizon; left out, a round time near the end of
            follow-up. Under a family other than "cox", `np.inf` asks for the whole mean.
        measure: "time" for the restricted mean time within it, or "survival" for the chance to
            last until then.
        pairs: Compare every pair of a category's levels.
        differences: With `by`, give how the effect differs between each pair of its values.
            `before` and `after` are then their two effects.
        margin: What `p_positive` is the probability of exceeding, in place of no effect.

    Returns:
        A row for each contrast: `column`, `contrast`, then `by` and `class` where they apply, the
        two average predictions `before` and `after`, and the effect's `mean`, `median`, `sd`,
        `lower`, `upper` and `p_positive`: the probability that it is above 0, or a ratio above 1.
        A ratio's mean is geometric. `attrs["draws"]` holds joint (draws, rows) effects.
    """
    X, _, weights = collected(X, None, sample_weight)
    fit = fit_to_ask(model, inputs := as_inputs(X))
    given = by, at or {}, ratio, level, weights, corrected, groups
    question = Question(fit, inputs, *given, until, measure)
    if not (margin is None or (isinstance(margin, Real) and np.isfinite(margin))):
        raise ValueError(f"margin must be a number; got {margin!r}.")
    if differences and len(question.segments) < 2:
        raise DataError("differences compares the values of by (--by), so it needs two or more.")
    contrasts = question.answerable(question.contrasts(of, step, between, pairs), of is not None)
    answer = question.answer(contrasts, margin)
    return question.published(between_segments(answer, question, margin) if differences else answer)


def between_segments(answer: Answer, question: Question, margin: float | None) -> Answer:
    """Each later segment's effect against each earlier one's: a difference, or a ratio."""
    table, joint = answer.table, answer.joint_draws.T
    differences, records = Answer(notes=answer.notes, cautions=answer.cautions), []
    alike = [name for name in ("column", "contrast", "class") if name in table]
    for rows in table.groupby(alike, sort=False).indices.values():
        require_few_pairs(len(rows), "by")
        for first, second in combinations(rows.tolist(), 2):
            draws = (np.divide if question.ratio else np.subtract)(joint[second], joint[first])
            figures = figures_of(draws[None], question.ratio, question.level, margin)
            (earlier, later), record = table["by"][[first, second]], table.loc[second].to_dict()
            record |= {"by": f"{cell_text(later)} vs {cell_text(earlier)}"}
            record |= {"before": table["mean"][first], "after": table["mean"][second]}
            records.append(record | {name: values[0] for name, values in figures.items()})
            differences.add(draws[None], answer.corrected[first] and answer.corrected[second])
    return replace(differences, table=pd.DataFrame(records, columns=table.columns))
