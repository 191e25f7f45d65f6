"""What a finished fit may remember of each column: its levels and aggregates, and no cell."""

from dataclasses import replace
from itertools import compress

import numpy as np

from credibly.tables.coarse import outer_range
from credibly.tables.columns import CategoryColumn, NumberColumn
from credibly.tables.encoding import Encoding

UNNAMED = ""  # stands for all of a category's pooled levels. No cell has it, as a blank is missing.


def concealed(encoding: Encoding) -> Encoding:
    """With the same encoded columns."""
    numbers = encoding.numbers
    ranges = iter(outer_range([c.low for c in numbers], [c.high for c in numbers]).T.tolist())
    columns = []
    for column in encoding.columns:
        if isinstance(column, NumberColumn):
            low, high = next(ranges)
            column = replace(column, low=low, high=high)
        elif isinstance(column, CategoryColumn):
            column = _with_used_levels(column)
        columns.append(column)
    return replace(encoding, columns=tuple(columns))


def _with_used_levels(column: CategoryColumn) -> CategoryColumn:
    levels = tuple(compress(column.levels, ~column.pooled))
    column = replace(column, declared=tuple(filter(set(levels).__contains__, column.declared)))
    if not column.pooled.any():
        return column
    counts = np.append(column.counts[~column.pooled], column.counts[column.pooled].sum())
    pooled = np.arange(len(counts)) == len(levels)
    return replace(column, levels=(*levels, UNNAMED), counts=counts, pooled=pooled)
