"""The effects that the terminal and the report show: `effects`, of the columns that matter most."""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from credibly.posterior.blocks import tails
from credibly.posterior.fit import Fit
from credibly.questions.contrasts import (
    Contrast,
    Varied,
    in_a_round_step,
    value_text,
    varied_column,
)
from credibly.questions.question import FIGURES, Question, default_columns
from credibly.questions.scenarios import numbers_of, size_column
from credibly.storage.state import stored
from credibly.tables.cells import level_text
from credibly.tables.columns import CategoryColumn, NumberColumn
from credibly.tables.training import Labelled
from credibly.words import estimate, listed

LEVEL = 0.9
MOST_COLUMNS, MOST_LEVELS, MOST_ROWS, MOST_CELLS = 30, 12, 5000, 10**6
MOST_PAIRED = 4  # levels
DATED = re.compile(r"(19|20)\d\d(Q\d|-\d.*)?")
DUMMIES = "The model also allows for {}, whose levels are not compared."
MIXED = 0.2  # the share of the total change that must go the other way, for no one direction


@stored("finding")
@dataclass(frozen=True)
class Finding:
    """A row of `effects`, and what it takes to put that into words."""

    column: str
    contrast: str
    outcome: str | None  # the class whose probability changes
    before: float
    after: float
    mean: float
    sd: float
    lower: float
    upper: float
    p_positive: float
    values: tuple[str, ...]  # before and after
    step: float  # that is added, where there are none
    size: float  # how much of the predictions' spread goes with it
    mixed: bool  # whether it clearly goes up in some rows and down in others
    median: float = math.nan
    corrected: bool = False  # if not, it is the model's own figure, and is told as no finding

    @staticmethod
    def outcome_in(record: dict[Any, Any]) -> str | None:
        return level_text(record["class"]) if "class" in record else None

    def with_figures(self, record: dict[Any, Any], corrected: bool) -> "Finding":
        """Those of another row of `effects`, about the same contrast."""
        figures = {name: record[name] for name in FIGURES}
        return replace(self, **figures, mixed=False, corrected=corrected)

    @property
    def has_direction(self) -> bool:
        """Whether the interval is clear of zero, also once rounded."""
        nearest = estimate(self.mean, self.lower, self.upper)[1 if self.lower > 0 else 2]
        return self.corrected and self.lower * self.upper > 0 and bool(nearest.strip("-0."))

    @property
    def is_clear(self) -> bool:
        return self.has_direction or (self.mixed and self.corrected)


@stored("findings")
@dataclass(frozen=True)
class Findings:
    """In the formula's order, or else the table's. Each sentence has its column as its value."""

    each: tuple[Finding, ...]
    rows: int  # that were averaged over
    per: tuple[str, ...]  # the role and the name of an exposure or trials, which was set to 1
    omitted: int  # contrasts
    notes: dict[str, str]
    cautions: dict[str, str]
    level: float = LEVEL  # of the intervals


def findings_of(
    fit: Fit, labelled: Labelled, level: float, in_steps: bool = False, focus: Any = None
) -> Findings:
    """`in_steps` compares a number with a round amount more, in place of taking its slope. A
    `focus` is the only column, and if it has few levels they are compared in every pair."""
    question = question_of(fit, labelled, level)
    fit, columns = question.fit, _leading_columns(question.fit)
    dummies = list[str]()
    if focus is not None:
        columns = [varied_column(fit.encoding, focus)]
    elif fit.spec.formula and not all(map(_is_a_set_of_dummies, columns)):
        dummies = [column.name for column in columns if _is_a_set_of_dummies(column)]
        columns = [column for column in columns if column.name not in dummies]
    contrasts, omitted = list[Contrast](), max(len(columns) - MOST_COLUMNS, 0)
    for column in columns[:MOST_COLUMNS]:
        own = told_contrasts(question, column.name, in_steps)
        if focus is not None and 1 < len(own) < MOST_PAIRED:
            own += [c for c in question.contrasts(column.name, pairs=True) if _is_new(c, own)]
        contrasts += _commonest(own)
        omitted += max(len(own) - MOST_LEVELS, 0)
    order = list(dict.fromkeys([*_in_formula(fit), *fit.encoding.column_names]))
    contrasts.sort(key=lambda contrast: order.index(contrast.column.name))
    answer, population = question.answer(contrasts), question.population
    records, each = enumerate(answer.table.to_dict("records")), []
    for contrast in contrasts:
        column, spread = contrast.column, _spread(contrast)
        members = np.flatnonzero(contrast.applies(fit.encoding, population.rows))
        if not contrast.values:
            spread = float(np.nanstd(numbers_of(fit.encoding, population.rows, column.name)))
            spread /= 1 if contrast.is_slope else contrast.step
        changes = population.changes(contrast, members).swapaxes(0, 1)
        for by_row, (at, record) in zip(changes, records, strict=False):
            finding = Finding(
                **{str(key): value for key, value in record.items() if key != "class"},
                outcome=Finding.outcome_in(record),
                values=tuple(value_text(column, value) for value in contrast.values or ()),
                step=1.0 if contrast.is_slope else contrast.step,
                size=spread * math.sqrt(np.mean(by_row.mean(axis=1) ** 2)),
                mixed=_is_mixed(by_row),
                corrected=answer.corrected[at],
            )
            # A column that only predicts the noise has nothing to tell, and a note says so.
            each += [finding] if finding.mean or finding.sd > 0 else []
    if dummies:
        answer.notes[DUMMIES.format(listed(dummies))] = ""
    sentences = answer.notes, answer.cautions
    return Findings(tuple(each), len(population.rows), _per(fit), omitted, *sentences, level)


def told_contrasts(question: Question, name: str, in_steps: bool) -> list[Contrast]:
    contrasts = question.contrasts(name)
    if in_steps and not contrasts[0].values:
        return [in_a_round_step(contrasts[0], question.fit.encoding, question.population.rows)]
    return contrasts


def _is_new(contrast: Contrast, others: list[Contrast]) -> bool:
    return all(set(contrast.values or ()) != set(own.values or ()) for own in others)


def _is_a_set_of_dummies(column: Varied) -> bool:
    """Such as states or years, which a formula names only to hold them equal."""
    return isinstance(column, CategoryColumn) and (
        len(column.levels) > MOST_LEVELS
        or (len(column.levels) > 2 and all(map(DATED.fullmatch, column.levels)))
    )


def rank(finding: Finding) -> tuple[bool, float]:
    """Sorts the clear ones first, and then the largest."""
    return not finding.is_clear, -finding.size


def effect_record(finding: Finding) -> dict[str, Any]:
    """Under the column names of `effects`."""
    labels = {"column": finding.column, "contrast": finding.contrast}
    labels |= {} if finding.outcome is None else {"class": finding.outcome}
    return labels | {name: getattr(finding, name) for name in (*FIGURES, "corrected")}


def question_of(
    fit: Fit, labelled: Labelled, level: float, by: str | None = None, most: int = MOST_ROWS
) -> Question:
    """Over a sample of the rows. Counts are compared as rates, and successes as shares."""
    most = min(most, max(MOST_CELLS // len(fit.encoding.columns), 100))
    rows = labelled.take(np.sort(np.random.default_rng(0).permutation(len(labelled))[:most]))
    at = dict.fromkeys(_per(fit)[1:], 1)
    return Question(
        fit, rows.inputs, by, at, level=level, weights=1 if rows.weights is None else rows.weights
    )


def _per(fit: Fit) -> tuple[str, ...]:
    size = size_column(fit.encoding)
    return (size.reason, size.name) if size else ()


def _in_formula(fit: Fit) -> list[str]:
    return [name for product in fit.posterior.products() for name in sorted(product)]


def _leading_columns(fit: Fit) -> list[Varied]:
    columns = default_columns(fit)
    if len(columns) <= MOST_COLUMNS:
        return columns
    _, leader = fit.leader
    by_source = leader.posterior.columns(leader.encoding).groupby("source")["importance"].max()
    return sorted(columns, key=lambda c: -by_source.get(c.name, math.inf))


def _commonest(contrasts: list[Contrast]) -> list[Contrast]:
    kept = np.argsort([-_spread(contrast) for contrast in contrasts], kind="stable")[:MOST_LEVELS]
    return [contrasts[at] for at in sorted(kept)]


def _spread(contrast: Contrast) -> float:
    """The sd of an indicator of the level that is compared with the reference."""
    column, share = contrast.column, 0.5
    if isinstance(column, CategoryColumn) and contrast.values:
        share = column.counts[column.levels.index(contrast.values[1])] / column.counts.sum()
    elif isinstance(column, NumberColumn) and contrast.values == (column.low, column.high):
        share = (column.mean - column.low) / (column.high - column.low)
    return math.sqrt(share * (1 - share))


def _is_mixed(changes: np.ndarray) -> bool:
    """Of (rows, draws)."""
    by_row, low, high = changes.mean(axis=1), *np.quantile(changes, tails(LEVEL), axis=1)
    return bool(min(by_row[low > 0].sum(), -by_row[high < 0].sum()) > MIXED * np.abs(by_row).sum())
