"""Interactions as findings: how a column's effect differs between the values of another."""

from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import pandas as pd

from credibly.posterior.fit import Fit
from credibly.questions.effects import between_segments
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


class Subgroups(NamedTuple):
    column: str
    by: str
    effects: list[tuple[str, Finding]]  # within each value
    differences: list[Difference]  # from the first value: of each other, or of a number's last


def partners(fit: Fit, rows: Labelled, name: str, most: int = MOST_VALUES) -> list[str]:
    """The columns of few values that the formula lets change this one's effect."""
    others = {other for own in fit.posterior.products() if name in own for other in own} - {name}
    return [own for own in sorted(others) if cells_of(fit, rows, own).nunique() <= most]


def cells_of(fit: Fit, rows: Labelled, name: str) -> pd.Series:
    place = fit.encoding.locate(rows.inputs)[fit.encoding.column_names.index(name)]
    return rows.inputs.column(place).rename(rows.inputs.names[place])


def subgroups_of(fit: Fit, labelled: Labelled, found: Findings) -> list[Subgroups]:
    """Each interaction once, as the effect of whichever column comes first in the formula."""
    groupings, pairs = fit.posterior.grouping_columns(), dict[frozenset[str], tuple[str, str]]()
    for name in dict.fromkeys(finding.column for finding in found.each):
        for by in (own for own in partners(fit, labelled, name) if own not in groupings):
            pairs.setdefault(frozenset((name, by)), (name, by))
    each = (_subgroups(fit, labelled, found, *pair) for pair in pairs.values())
    return list(islice(filter(None, each), MOST_PAIRS))


def _subgroups(fit: Fit, rows: Labelled, found: Findings, name: str, by: str) -> Subgroups | None:
    cells = cells_of(fit, rows, by)
    question = question_of(fit, rows, found.level, str(cells.name))
    question.segments = [own for own in question.segments if not pd.isna(own.value)]
    if len(question.segments) < 2 or why_alike(question.population, name, question.by):
        return None
    overall = {(own.contrast, own.outcome): own for own in found.each if own.column == name}
    labels = list(dict.fromkeys(label for label, _ in overall))[:MOST_CONTRASTS]
    contrasts = [own for own in told_contrasts(question, name, True) if own.label in labels]
    if not contrasts:
        return None
    first, *others = (cell_text(segment.value) for segment in question.segments)
    others = others[-1:] if pd.api.types.is_numeric_dtype(cells) else others
    wanted = {f"{own} vs {first}": own for own in others}
    within = question.answer(contrasts)
    effects, between = (
        [
            (cell_text(record["by"]), like.with_figures(record, is_corrected))
            for record, is_corrected in zip(
                own.table.to_dict("records"), own.corrected, strict=True
            )
            if (like := overall.get((record["contrast"], Finding.outcome_in(record))))
        ]
        for own in (within, between_segments(within, question, None))
    )
    differences = [
        Difference(**vars(own), by=by, earlier=first, later=wanted[pair])
        for pair, own in between
        if pair in wanted
    ]
    return Subgroups(name, by, effects, differences)
