"""Columns that say how a row's target came about: its exposure, trials, error and censoring."""

from dataclasses import replace

import numpy as np
import pandas as pd

from credibly.errors import DataError
from credibly.tables.cells import as_levels, as_quantities, level_text
from credibly.tables.columns import UnusedColumn
from credibly.tables.encoded import CENSORED, SE, TRIALS, Encoded
from credibly.tables.encoding import Encoding
from credibly.tables.frames import Inputs

NEGLIGIBLE_EXPOSURE = 1e-12  # as a share of the least that is positive
NO_ERROR = 1e-100  # stands for an se of 0, which asks for a prediction without noise
MOST_TRIALS = 2.0**53
YES, NO = ("1", "true", "yes"), ("0", "false", "no")
SIDES = {
    "censored": dict.fromkeys((*NO, "none", "seen"), 0)
    | dict.fromkeys((*YES, "right"), 1)
    | dict.fromkeys(("-1", "−1", "left"), -1),
    "event": dict.fromkeys(YES, 0) | dict.fromkeys(NO, 1),
}
CODES = {
    "censored": '0 (seen), 1 or "right", or -1 or "left"',
    "event": "1 or yes (seen), or 0 or no (right-censored)",
}


def known_numbers(cells: pd.Series, column: UnusedColumn) -> np.ndarray:
    values, whole = as_quantities(cells, column.name), column.reason == TRIALS
    sound = (values >= 0) & np.isfinite(values)
    if whole:
        sound &= (values == np.floor(values)) & (values <= MOST_TRIALS)
    for row in np.flatnonzero(~sound)[:1]:
        raise DataError(
            f"The {column.reason} {column.name!r} must be a positive {'whole ' * whole}number, or "
            f"0, in every row; row {cells.index[row]} holds {values[row]:g}."
        )
    return np.maximum(values, NO_ERROR) if column.reason == SE else values


def with_censoring(rows: Encoded, encoding: Encoding, inputs: Inputs) -> Encoded:
    for column, position in zip(encoding.columns, encoding.locate(inputs), strict=True):
        if isinstance(column, UnusedColumn) and column.reason in SIDES:
            if position < 0:
                raise DataError(
                    f"The table lacks {column.name!r}, which says whether a target is censored. "
                    "Only predictions can do without it."
                )
            sides = _sides(inputs.column(position), column)
            return replace(rows, known=rows.known | {CENSORED: sides})
    return rows


def _sides(cells: pd.Series, column: UnusedColumn) -> np.ndarray:
    sides = _coded(cells, column.reason)
    for row in np.flatnonzero(np.isnan(sides))[:1]:
        held = f"holds {level_text(cells.iloc[row])!r}. Add a column that does."
        if cells.isna().iloc[row]:
            held = "is empty. Fill it in, or leave the row out."
        raise DataError(
            f"The {column.reason} column {column.name!r} must hold {CODES[column.reason]}; row "
            f"{cells.index[row]} {held}"
        )
    return sides


def require_limits(target: pd.Series, marks: pd.Series, role: str) -> None:
    """Rows without a target are left out, which must not be the fate of the censored ones."""
    censored = np.abs(_coded(marks, role)) == 1
    blank = censored & target.isna().to_numpy()
    if blank.sum() > censored.sum() / 2:
        raise DataError(
            f"{blank.sum():,} of the {censored.sum():,} censored rows have no {target.name!r}, as "
            f"in row {target.index[blank.argmax()]}. Leaving them out would bias the fit. Give "
            "each its limit: that of detection, or the time when it was last seen."
        )


def _coded(cells: pd.Series, role: str) -> np.ndarray:
    """Each row's side, or NaN."""
    codes, texts = as_levels(cells, str(cells.name))
    found = [SIDES[role].get(text.casefold().removesuffix(".0"), np.nan) for text in texts]
    return np.array([*found, np.nan])[codes]


def idle_rows(rows: Encoded, y: np.ndarray, labels: pd.Index) -> tuple[Encoded, np.ndarray]:
    """And a mask of those that say nothing, since they had no trials or no exposure.

    It refuses a target that a row could not have had.
    """
    trials = rows.known.get(TRIALS, np.full(len(y), np.inf))
    for row in np.flatnonzero(y > trials)[:1]:
        raise DataError(
            f"Row {labels[row]} has {y[row]:g} successes in {trials[row]:g} trials. Correct it; or "
            'if a trial can have several, use family="negative_binomial" with that exposure.'
        )
    for row in np.flatnonzero(rows.known.get(SE, 1.0) <= NO_ERROR)[:1]:
        raise DataError(f"Beside a target, se must be above 0; in row {labels[row]} it is 0.")
    if rows.exposure is None or rows.exposure.all():
        return rows, trials == 0
    idle = rows.exposure == 0
    for row in np.flatnonzero(idle & (y != 0))[:1]:
        raise DataError(
            f"Row {labels[row]} has a count of {y[row]:g} but an exposure of 0, in which nothing "
            "can happen. Correct it, or leave the row out."
        )
    least = NEGLIGIBLE_EXPOSURE * rows.exposure[~idle].min(initial=1)  # which has a logarithm
    return replace(rows, exposure=np.where(idle, least, rows.exposure)), idle
