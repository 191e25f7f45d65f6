"""Columns that only name things. Text is judged by `CategoryColumn.is_identifier`."""

import re

import numpy as np
import pandas as pd

from credibly.tables.frames import Inputs

UNNAMED_FIRST, UNNAMED_SECOND = "column 1", "column 2"  # as the reader calls them
_IDENTIFIER = re.compile(
    r"(?i:(^|[\W_])(id|uid|uuid|key|idx|index|rownames)$|^id[\W_]|^(row|no\.?|nr\.?|#)$"
    r"|^unnamed: \d+$|^(row|record|case|serial|sample)[\W_]?(no\.?|nr\.?|number|num)$)"
    r"|[a-z](Id|ID)$"
)
_UNIT = re.compile(
    r"(?i)(customer|client|user|account|member|patient|subject|participant|person|individual"
    r"|respondent|household|student|employee)[\W_]*(id|no|nr|num|number|code)?\.?"
)


def names_a_unit(name: str) -> bool:
    return bool(_UNIT.fullmatch(name))


def names_a_code(name: str) -> bool:
    """An index or a key may also be a measurement."""
    is_clear = not re.search(r"(?i)index|idx|key", name)
    return names_a_unit(name) or (is_clear and bool(_IDENTIFIER.search(name)))


def row_number_columns(inputs: Inputs) -> list[str]:
    """Those of whole numbers that count the rows, under a name that says so."""
    return [
        name
        for position, name in enumerate(inputs.names)
        if name == UNNAMED_FIRST or _IDENTIFIER.search(name)
        if _counts_rows(inputs.column(position), name, inputs)
    ]


def _counts_rows(column: pd.Series, name: str, inputs: Inputs) -> bool:
    if column.dtype.kind not in "iuf" or len(column) < 5:
        return False
    numbers = column.to_numpy(float, na_value=np.nan)
    if (numbers != numbers.round()).any():
        return False
    if name != UNNAMED_FIRST:
        return column.is_unique
    if UNNAMED_SECOND in inputs.names:  # no column has a name, so that says nothing
        return column.is_unique and column.is_monotonic_increasing and column.iloc[0] < 5
    # An index that was saved: perhaps filtered or shuffled, or counted afresh in each file.
    is_years = column.between(1800, 2100).all()
    return not is_years and (column.is_unique or (column.diff() == 1).mean() > 0.75)
