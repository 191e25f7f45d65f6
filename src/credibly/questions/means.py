"""Estimated marginal means: the averages whose differences are the effects."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from credibly.errors import DataError
from credibly.posterior.fit import Fitted
from credibly.posterior.steps import fit_to_ask
from credibly.questions.averages import described
from credibly.questions.contrasts import AS_THEY_ARE, Contrast, Varied, value_text
from credibly.questions.question import Answer, Question, several
from credibly.questions.scenarios import numbers_of
from credibly.questions.segments import why_alike
from credibly.runtime import progress
from credibly.tables.columns import CategoryColumn, is_used
from credibly.tables.frames import as_inputs
from credibly.tables.pairing import collected
from credibly.words import require_choice

FIGURES = ["mean", "median", "sd", "lower", "upper", "p_best", "expected_loss"]
MOST_VALUES = 20  # of a number
CENSUS = "X is taken for a census, so the means are about its own groups."
ASSUMED = "The model takes the differences between the values of {!r} to be alike in every segment."


def means(
    model: Fitted,
    X: Any,
    of: Any = None,
    *,
    by: Any = None,
    at: Mapping[Any, Any] | None = None,
    best: str = "highest",
    level: float = 0.9,
    sample_weight: Any = None,
    corrected: bool = True,
    groups: str | None = None,
    until: float | None = None,
    measure: str = "time",
) -> pd.DataFrame:
    """The expected target, or a probability, with all rows of X set to each value of a column.

    The arguments that are not listed here are those of `effects`.

    Args:
        model: A fitted estimator, or a Pipeline that ends in one.
        X: The rows to average over. A census with its `sample_weight` gives post-stratification.
        of: A column of few values, or a list of them. Left out, the overall mean or prevalence.
        best: Whether the "highest" or the "lowest" mean is the best.
        groups: As in `effects`. Left out, "seen" for a census, and otherwise "population".

    Returns:
        A row for each value: `column`, `value`, then `by` and `class` where they apply, and the
        `mean`, `median`, `sd`, `lower` and `upper`. `p_best` is the probability that the value has
        the best mean, and `expected_loss` how far its mean falls short of the best, on average.
        Without `of`, those two compare the values of `by`.
    """
    require_choice("best", best, ("highest", "lowest"))
    X, _, weights = collected(X, None, sample_weight)
    fit = fit_to_ask(model, inputs := as_inputs(X))
    is_census = (
        groups is None
        and np.ndim(weights) + isinstance(weights, str) > 0
        and len(inputs) != fit.rows
    )
    groups = groups or ("seen" if is_census else "population")
    given = by, at or {}, False, level, weights, corrected, groups
    question = Question(fit, inputs, *given, until, measure)
    used = {column.name for column in question.fit.encoding.columns if is_used(column)}
    for name in (name for name in question.by if name not in used):
        raise DataError(
            f"The model does not use {name!r}, so by would not show its means. Add it to the model."
        )
    answer = means_of(question, of)
    if is_census and question.population.groupings:
        answer.notes[CENSUS] = ""
    answer.table = ranked(answer, of is not None, 1 if best == "highest" else -1)
    return question.published(answer)


def means_of(question: Question, of: Any = None) -> Answer:
    answer = question.blank_answer()
    each = [_settings(question, key) for key in several(of)] or [[AS_THEY_ARE]]
    question.require_weights([AS_THEY_ARE])
    records = [record for settings in each for record in _records(question, settings, answer)]
    answer.table = pd.DataFrame(records, columns=["column", "value", *question.labels, *FIGURES])
    return answer


def _settings(question: Question, key: Any) -> list[Contrast]:
    """One for each value of the column."""
    (contrast, *others), encoding = question.contrasts(key), question.fit.encoding
    column, values = contrast.column, [v for each in (contrast, *others) for v in each.values or ()]
    if isinstance(column, CategoryColumn):
        values = [column.levels[j] for j in column.order if column.levels[j] in values]
    elif not values:
        numbers = numbers_of(encoding, question.population.rows, column.name)
        if len(values := np.unique(numbers[~np.isnan(numbers)]).tolist()) > MOST_VALUES:
            raise DataError(
                f"{column.name!r} has {len(values):,} values, and means compares {MOST_VALUES} at "
                "most. For the mean at one of them, use at (--at)."
            )
    values = values if isinstance(column, CategoryColumn) else sorted(set(values))
    return [Contrast(column, value_text(column, value), (value, value)) for value in values]


def _records(question: Question, settings: list[Contrast], answer: Answer) -> list[dict[str, Any]]:
    population, name, records = question.population, settings[0].column.name, []
    if name and why_alike(population, name, question.by):
        answer.notes[ASSUMED.format(name)] = name
    for done, setting in enumerate(settings if name else ()):
        progress("Taking means", done / len(settings))
        question.caution(setting, answer)
    for segment in question.segments:
        for setting in settings:
            progress("Taking means")
            (draws,), meats = population.averages(setting, segment.members, segment.sandwich, [0])
            question.note_the_correction(
                name or question.fit.target.name, meats, segment.sandwich, answer
            )
            figures = described(draws, question.level) | {"median": np.median(draws, axis=-1)}
            value = _as_given(setting.column, setting.values[0]) if setting.values else None
            labels = {"column": name or None, "value": value, "by": segment.value}
            records += question.by_outcome(labels, figures)
            answer.add(draws, meats is not None)
    return records


def _as_given(column: Varied, value: Any) -> Any:
    if isinstance(column, CategoryColumn) or column.kind in ("date", "duration"):
        return value_text(column, value)
    return bool(value) if column.kind == "boolean" else int(value) if value % 1 == 0 else value


def ranked(answer: Answer, within_segments: bool, sign: int) -> pd.DataFrame:
    """Its table, with `p_best` and `expected_loss`. Draws that tie share the chance."""
    rivals = [key for key in ("column", *["by"] * within_segments, "class") if key in answer.table]
    draws, figures = sign * answer.joint_draws, np.full((len(answer.table), 2), np.nan)
    for rows in answer.table.groupby(rivals, dropna=False, sort=False).indices.values():
        if len(rows) > 1 and len(draws) > 1:
            losses = draws[:, rows].max(axis=1, keepdims=True) - draws[:, rows]
            shares = (losses == 0) / (losses == 0).sum(axis=1, keepdims=True)
            figures[rows] = np.column_stack([shares.mean(axis=0), losses.mean(axis=0)])
    return answer.table.assign(p_best=figures[:, 0], expected_loss=figures[:, 1])
