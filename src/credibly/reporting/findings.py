"""The effects that the terminal and the report show: `effects`, of the columns that matter most."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from credibly.posterior.blocks import tails
from credibly.posterior.fit import Fit
from credibly.questions.contrasts import Contrast, Varied, in_a_round_step, value_text
from credibly.questions.question import FIGURES, Answer, Question, default_columns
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

    @property
    def comparison(self) -> tuple[str, ...]:
        """The same for all the classes."""
        return self.column, self.contrast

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
    fit: Fit, labelled: Labelled, level: float, in_steps: bool = False, focus: str | None = None
) -> Findings:
    """`in_steps` compares a number with a round amount more, in place of taking its slope. A
    `focus` is the only column, and if it has few levels they are compared in every pair."""
    question = question_of(fit, labelled, level)
    fit, held_equal = question.fit, _held_equal(question.fit)
    names = [focus] if focus else [name for name in _by_importance(fit) if name not in held_equal]
    contrasts, omitted = list[Contrast](), max(len(names) - MOST_COLUMNS, 0)
    for name in names[:MOST_COLUMNS]:
        of_column = told_contrasts(question, name, in_steps)
        if focus and 1 < len(of_column) < MOST_PAIRED:
            told = [set(contrast.values or ()) for contrast in of_column]
            pairs = question.contrasts(name, pairs=True)
            of_column += [pair for pair in pairs if set(pair.values or ()) not in told]
        contrasts += _commonest(of_column)
        omitted += max(len(of_column) - MOST_LEVELS, 0)
    in_formula = [name for product in fit.posterior.products() for name in sorted(product)]
    order = [*in_formula, *fit.encoding.column_names]
    contrasts.sort(key=lambda contrast: order.index(contrast.column.name))
    answer = question.answer(contrasts)
    each, rows = tuple(_findings(question, contrasts, answer)), len(question.population.rows)
    findings = Findings(each, rows, _per(fit), omitted, answer.notes, answer.cautions, level)
    if note := held_equal_note(fit, focus):
        findings.notes[note] = ""
    return findings


def _findings(question: Question, contrasts: list[Contrast], answer: Answer) -> Iterator[Finding]:
    """The `answer` has a row for each contrast and class."""
    encoding, population = question.fit.encoding, question.population
    records = zip(answer.table.to_dict("records"), answer.corrected, strict=True)
    for contrast in contrasts:
        column, spread = contrast.column, _spread(contrast)
        if not contrast.values:
            spread = float(np.nanstd(numbers_of(encoding, population.rows, column.name)))
            spread /= 1 if contrast.is_slope else contrast.step
        members = np.flatnonzero(contrast.applies(encoding, population.rows))
        by_class = population.changes(contrast, members).swapaxes(0, 1)
        for changes, (record, is_corrected) in zip(by_class, records, strict=False):
            # A column that only predicts the noise has nothing to tell, and a note says so.
            if record["mean"] or record["sd"] > 0:
                yield Finding(
                    **{str(key): value for key, value in record.items() if key != "class"},
                    outcome=Finding.outcome_in(record),
                    values=tuple(value_text(column, value) for value in contrast.values or ()),
                    step=1.0 if contrast.is_slope else contrast.step,
                    size=spread * math.sqrt(np.mean(changes.mean(axis=1) ** 2)),
                    mixed=_is_mixed(changes),
                    corrected=is_corrected,
                )


def told_contrasts(question: Question, name: str, in_steps: bool) -> list[Contrast]:
    contrasts = question.contrasts(name)
    if in_steps and not contrasts[0].values:
        return [in_a_round_step(contrasts[0], question.fit.encoding, question.population.rows)]
    return contrasts


def held_equal_note(fit: Fit, focus: str | None) -> str:
    """Empty if the findings pass over no column."""
    if focus or not (names := _held_equal(fit.for_effects)):
        return ""
    return f"The model also allows for {listed(names)}, whose levels are not compared."


def _held_equal(fit: Fit) -> list[str]:
    """Sets of dummies, such as states or years, that a formula has beside other terms."""
    columns = default_columns(fit) if fit.spec.formula else []
    names = [column.name for column in columns if _is_a_set_of_dummies(column)]
    return names if len(names) < len(columns) else []


def _is_a_set_of_dummies(column: Varied) -> bool:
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


def _by_importance(fit: Fit) -> list[str]:
    """The columns; in the table's order, if all can be shown."""
    names = [column.name for column in default_columns(fit)]
    if len(names) <= MOST_COLUMNS:
        return names
    _, leader = fit.leader
    by_source = leader.posterior.columns(leader.encoding).groupby("source")["importance"].max()
    return sorted(names, key=lambda name: -by_source.get(name, math.inf))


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
