"""The segments that `by` makes, and whether a model can tell their effects apart."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from credibly.errors import DataError
from credibly.posterior.correction import Sandwich
from credibly.posterior.fit import Fit
from credibly.questions.population import Population
from credibly.questions.scenarios import level_codes
from credibly.tables.cells import declared_levels, level_text, sorted_places
from credibly.tables.columns import CategoryColumn
from credibly.tables.frames import Inputs
from credibly.tables.names import find_column
from credibly.words import written


class Segment(NamedTuple):
    value: Any  # of `by`
    members: np.ndarray  # the positions of its rows
    sandwich: Sandwich | None  # that corrects its effects


def by_names(inputs: Inputs, keys: list[Any]) -> list[str]:
    names = inputs.names
    return [
        find_column(
            names[key] if key in range(len(names)) and not inputs.named else str(key), names
        )
        for key in keys
    ]


def segments_of(population: Population, inputs: Inputs, by: list[str]) -> list[Segment]:
    """A row of no weight is in none."""
    counted, correction = np.flatnonzero(population.weights), population.correction
    whole = correction.sandwich if correction else None
    if not by:
        return [Segment(None, counted, whole)]
    cells = [_in_declared_order(population.fit, inputs, name) for name in by]
    keys = [column.iloc[counted].reset_index(drop=True) for column in cells]
    groups = pd.Series(counted).groupby(keys, dropna=False, observed=True)
    segments = [
        Segment(key if len(by) > 1 else key[0], members.to_numpy(), whole)
        for key, members in groups
    ]
    if correction is None or len(by) > 1 or by[0] not in correction.segments:
        return segments
    codes = dict(level_codes(population.fit.encoding, population.seen))[by[0]][0]
    each = (*correction.segments[by[0]], None)  # the last is for rows without a known level
    return [segment._replace(sandwich=each[codes[segment.members[0]]]) for segment in segments]


def why_alike(population: Population, column: str, by: list[str]) -> DataError | None:
    """The refusal to give the effect of `column` in each segment, if those would not be real."""
    fit, correction = population.fit, population.correction
    products = fit.posterior.products()
    if not products and correction is None:  # a flexible model's own figures
        return None
    for name in (name for name in by if name != column):
        if correction and by == [name] and name in correction.segments:
            continue
        is_crossed = any({column, name} <= product for product in products)
        if is_crossed and not (correction and correction.columns.is_flexible):
            continue
        term = f"{written(column)} * {written(name)}"
        term = f"({written(column)} | {written(name)})" if name in population.groupings else term
        if is_crossed or not products:
            return DataError(
                f"This model shrinks the differences between the segments of {name!r}, and holds "
                f'no correction for them. Fit a formula with "{term}". For the model\'s own '
                "figures, pass corrected=False (--no-corrected)."
            )
        return DataError(
            f"The model does not let the effect of {column!r} differ by {name!r}, so by would show "
            f'only what it assumes. Fit a formula with "{term}".'
        )
    return None


def _in_declared_order(fit: Fit, inputs: Inputs, name: str) -> pd.Series:
    """Text, as a CSV file gives it, takes the order that the column had at the fit."""
    cells = inputs.column(inputs.names.index(name))
    fitted = next((column for column in fit.encoding.columns if column.name == name), None)
    if not isinstance(fitted, CategoryColumn) or not fitted.declared or declared_levels(cells):
        return cells
    values = cells.dropna().unique()
    order = sorted_places(list(map(level_text, values)), fitted.declared)
    return cells.astype(pd.CategoricalDtype(values[order]))
