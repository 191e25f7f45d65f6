"""Interactions as findings: how a column's effect differs between the values of another."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import pandas as pd

from credibly.posterior.fit import Fit
from credibly.questions.effects import between_segments
from credibly.questions.question import Answer
from credibly.questions.segments import why_alike
from credibly.reporting.findings import Finding, Findings, question_of, told_contrasts
from credibly.tables.training import Labelled
from credibly.words import cell_text

MOST_VALUES, MOST_PAIRS, MOST_CONTRASTS = 6, 3, 3


@dataclass(frozen=True, kw_only=True)
class Difference(Finding):
    """`after` is the effect where the column `by` has the later value, and `before` the earlier."""

    by: str
    earlier: str
    later: str

    @property
    def comparison(self) -> tuple[str, ...]:
        return self.column, self.contrast, self.by, self.later


class Subgroups(NamedTuple):
    column: str
    by: str
    effects: list[tuple[str, Finding]]  # within each value
    differences: list[Difference]  # from the first value: of each other, or of a number's last


def partners(fit: Fit, rows: Labelled, name: str, most: int = MOST_VALUES) -> list[str]:
    """The columns of few values that the formula lets change this one's effect."""
    others = {other for term in fit.posterior.products() if name in term for other in term} - {name}
    return [other for other in sorted(others) if cells_of(fit, rows, other).nunique() <= most]


def cells_of(fit: Fit, rows: Labelled, name: str) -> pd.Series:
    place = fit.encoding.locate(rows.inputs)[fit.encoding.column_names.index(name)]
    return rows.inputs.column(place).rename(rows.inputs.names[place])


def subgroups_of(fit: Fit, rows: Labelled, findings: Findings) -> list[Subgroups]:
    """Each interaction once, as the effect of whichever column comes first in the formula."""
    groupings, pairs = fit.posterior.grouping_columns(), dict[frozenset[str], tuple[str, str]]()
    for name in dict.fromkeys(finding.column for finding in findings.each):
        for by in partners(fit, rows, name):
            if by not in groupings:
                pairs.setdefault(frozenset((name, by)), (name, by))
    each = (_within(fit, rows, findings, *pair) for pair in pairs.values())
    return list(islice(filter(None, each), MOST_PAIRS))


def _within(fit: Fit, rows: Labelled, findings: Findings, name: str, by: str) -> Subgroups | None:
    cells = cells_of(fit, rows, by)
    question = question_of(fit, rows, findings.level, str(cells.name))
    question.segments = [segment for segment in question.segments if not pd.isna(segment.value)]
    if len(question.segments) < 2 or why_alike(question.population, name, question.by):
        return None
    overall = {(f.contrast, f.outcome): f for f in findings.each if f.column == name}
    labels = list(dict.fromkeys(label for label, _ in overall))[:MOST_CONTRASTS]
    contrasts = [c for c in told_contrasts(question, name, in_steps=True) if c.label in labels]
    if not contrasts:
        return None

    def by_segment(answer: Answer) -> Iterator[tuple[str, Finding]]:
        for row, is_corrected in zip(
            answer.table.to_dict("records"), answer.corrected, strict=True
        ):
            if like := overall.get((row["contrast"], Finding.outcome_in(row))):
                yield cell_text(row["by"]), like.with_figures(row, is_corrected)

    first, *others = (cell_text(segment.value) for segment in question.segments)
    others = others[-1:] if pd.api.types.is_numeric_dtype(cells) else others
    wanted, within = {f"{other} vs {first}": other for other in others}, question.answer(contrasts)
    effects = list(by_segment(within))
    differences = [
        Difference(**vars(finding), by=by, earlier=first, later=wanted[pair])
        for pair, finding in by_segment(between_segments(within, question, None))
        if pair in wanted
    ]
    return Subgroups(name, by, effects, differences)
