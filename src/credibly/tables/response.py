"""Columns that say how a row's target came about: its exposure, trials, error and censoring."""

from dataclasses import replace

import numpy as np
import pandas as pd

from credibly.errors import DataError
from credibly.tables.cells import as_levels, as_quantities, level_text
from credibly.tables.columns import UnusedColumn
from credibly.tables.encoded import CENSORED, ENTRY, SE, TRIALS, WIDTH, Encoded
from credibly.tables.encoding import Encoding
from credibly.tables.events import ANY_OTHER, NO, YES, code_of, event_codes
from credibly.tables.frames import Inputs
from credibly.words import listed

NEGLIGIBLE_EXPOSURE = 1e-12  # as a share of the least that is positive
NO_ERROR = 1e-100  # stands for an se of 0, which asks for a prediction without noise
MOST_TRIALS = 2.0**53
ABOUT_THE_TARGET = dict.fromkeys(("censored", "event", "upper"), "whether a target is censored")
ABOUT_THE_TARGET[ENTRY] = "when a row's follow-up began"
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
        wanted = "a positive whole number" if whole else "a positive number"
        raise DataError(
            f"The {column.reason} {column.name!r} must be {wanted}, or 0, in every row; "
            f"row {cells.index[row]} holds {values[row]:g}."
        )
    return np.maximum(values, NO_ERROR) if column.reason == SE else values


def with_censoring(rows: Encoded, y: np.ndarray, encoding: Encoding, inputs: Inputs) -> Encoded:
    """With what the columns beside the targets `y` say of those."""
    known: dict[str, np.ndarray] = {}
    for column, position in zip(encoding.columns, encoding.locate(inputs), strict=True):
        if not (isinstance(column, UnusedColumn) and column.reason in ABOUT_THE_TARGET):
            continue
        if position < 0:
            raise DataError(
                f"The table lacks {column.name!r}, which says {ABOUT_THE_TARGET[column.reason]}. "
                "Only predictions can do without it."
            )
        cells = inputs.column(position)
        if column.reason == "upper":
            known |= _intervals(y, cells, column.name)
        elif column.reason == ENTRY:
            known = {CENSORED: 0.0 * y} | known | {ENTRY: _entries(cells, column.name)}
        else:
            known[CENSORED] = _sides(cells, column)
    if ENTRY in known:
        _require_entry_first(y, known, inputs.labels)
    return replace(rows, known=rows.known | known) if known else rows


def _intervals(y: np.ndarray, cells: pd.Series, name: str) -> dict[str, np.ndarray]:
    width = as_quantities(cells, name) - y
    for row in np.flatnonzero(width < 0)[:1]:
        raise DataError(
            f"In row {cells.index[row]}, {name!r} is below the target. Put the lower end in the "
            "target and the upper end there, or leave that empty if there is none."
        )
    return {CENSORED: 1.0 * (width != 0), WIDTH: np.where(np.isfinite(width), width, 0.0)}


def _entries(cells: pd.Series, name: str) -> np.ndarray:
    entries = as_quantities(cells, name)
    for row in np.flatnonzero(~(entries >= 0))[:1]:
        raise DataError(
            f"The entry {name!r} must be 0 or more in every row; row {cells.index[row]} holds "
            f"{entries[row]:g}. Write 0 for a row that was followed from the start."
        )
    return entries


def _require_entry_first(y: np.ndarray, known: dict[str, np.ndarray], labels: pd.Index) -> None:
    entry, sides = known[ENTRY], known[CENSORED]
    for row in np.flatnonzero((entry > y) | ((entry == y) & (sides == 0) & (y > 0)))[:1]:
        raise DataError(
            f"Row {labels[row]} enters at {entry[row]:g}, which is not before its time, "
            f"{y[row]:g}. Count both from one origin: the target is the end of follow-up, and not "
            "its length."
        )
    for row in np.flatnonzero((entry > 0) & (sides < 0))[:1]:
        raise DataError(
            f"Row {labels[row]} enters late and is left-censored. Give its entry as the target, "
            "and its time as upper (--upper)."
        )


def _sides(cells: pd.Series, column: UnusedColumn) -> np.ndarray:
    sides = _coded(cells, column.codes or SIDES[column.reason])
    for row in np.flatnonzero(np.isnan(sides))[:1]:
        held = f"holds {level_text(cells.iloc[row])!r}. Add a column that does."
        if cells.isna().iloc[row]:
            held = "is empty. Fill it in, or leave the row out."
        known = [code for code in column.codes if code != ANY_OTHER]
        codes = f"the codes of the fit, {listed(known)}" if known else CODES[column.reason]
        raise DataError(
            f"The {column.reason} column {column.name!r} must hold {codes}; row {cells.index[row]} "
            f"{held}"
        )
    return sides


def require_limits(target: pd.Series, marks: pd.Series, role: str, value: str | None) -> None:
    """Rows without a target are left out, which must not be the fate of the censored ones."""
    if role == "upper":
        for row in np.flatnonzero(target.isna().to_numpy() & marks.notna().to_numpy())[:1]:
            raise DataError(
                f"Row {target.index[row]} has {marks.name!r} but no {target.name!r}. Leaving it "
                "out would bias the fit. Give the least that the target can be, such as 0 for a "
                "time."
            )
    if role not in SIDES:
        return
    codes = event_codes(marks, str(marks.name), value) if role == "event" else {}
    censored = np.abs(_coded(marks, codes or SIDES[role])) == 1
    blank = censored & target.isna().to_numpy()
    if blank.sum() > censored.sum() / 2:
        raise DataError(
            f"{blank.sum():,} of the {censored.sum():,} censored rows have no {target.name!r}, as "
            f"in row {target.index[blank.argmax()]}. Leaving them out would bias the fit. Give "
            "each its limit: that of detection, or the time when it was last seen."
        )


def _coded(cells: pd.Series, sides: dict[str, int]) -> np.ndarray:
    """Each row's side, or NaN."""
    codes, texts = as_levels(cells, str(cells.name))
    of_texts = [sides.get(code_of(text), sides.get(ANY_OTHER, np.nan)) for text in texts]
    return np.array([*of_texts, np.nan], float)[codes]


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
