"""Read a file for a command: a later one, the way that the model's training file was read."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import pandas as pd

from credibly.posterior.fit import Fit
from credibly.reporting.job import Job
from credibly.runtime import progress
from credibly.tables.columns import (
    CategoryColumn,
    Column,
    NumberColumn,
    TextColumn,
    UnusedColumn,
    is_empty,
)
from credibly.tables.marks import MARKS
from credibly.tables.reading import ColumnFormat, ReadOptions, Table, TableFormat, read
from credibly.workflow.remarks import Remarks


def read_whole(
    path: str, options: ReadOptions, remarks: Remarks, like: TableFormat | None = None
) -> Table:
    progress("Reading")
    (table,) = numbered([read(path, options, like=like)])
    remarks.add(table.notes, table.warnings)
    return table


def with_target(frame: pd.DataFrame, target: str) -> pd.DataFrame:
    """The rows that have one."""
    is_known = frame[target].notna()
    return frame if is_known.all() else frame[is_known]


def job_of(fit: Fit) -> Job:
    """The model's own, or for one that was fitted in Python, one made from its columns."""
    job = fit.job
    return job if isinstance(job, Job) else Job(_format_of(fit), fit.target.weighting.column)


def _format_of(fit: Fit) -> TableFormat:
    columns = [_format(column) for column in fit.encoding.columns]
    classes = fit.target.classes
    text = classes is not None and classes.dtype.kind not in "iuf"
    columns.append(ColumnFormat(fit.target.name, "text" if text else "number"))
    return TableFormat(tuple(columns))


def format_for(fit: Fit, also: Collection[str | None] = ()) -> TableFormat:
    """Only the model's inputs, and the columns `also`, must hold what they held at the fit."""
    known = job_of(fit).format
    columns = fit.encoding.columns
    unused = {c.name for c in columns if isinstance(c, UnusedColumn) and not c.is_needed}
    needed = {*fit.encoding.column_names, *also} - unused
    spared = (c if c.name in needed else ColumnFormat(c.name, "empty") for c in known.columns)
    # With these two spellings, the reader knows T, Y and their like for truth values.
    truths = {c.name for c in columns if isinstance(c, NumberColumn) and c.kind == "boolean"}
    spared = (replace(c, spellings=("false", "true")) if c.name in truths else c for c in spared)
    return replace(known, columns=tuple(spared))


def numbered(chunks: Iterable[Table]) -> Iterator[Table]:
    """With frames whose index counts the file's data rows from 1, for messages."""
    first = 1
    for chunk in chunks:
        yield replace(chunk, frame=chunk.frame.set_axis(chunk.frame.index + first))
        first += len(chunk.frame)


def inputs_for(fit: Fit, frame: pd.DataFrame, others: Sequence[str | None] = ()) -> pd.DataFrame:
    """A model that was fitted on an array takes the columns x0, x1, …, or else all but `others`."""
    encoding = fit.encoding
    if encoding.named:
        # The reader gives durations as days.
        timed = [
            c.name for c in encoding.columns if isinstance(c, NumberColumn) and c.kind == "duration"
        ]
        return frame.assign(**{n: pd.to_timedelta(frame[n], "D") for n in timed if n in frame})
    if set(encoding.column_names) <= set(frame.columns):
        return frame[list(encoding.column_names)]
    return frame[[name for name in frame.columns if name not in others]]


def _format(column: Column) -> ColumnFormat:
    if isinstance(column, CategoryColumn):
        literal = tuple(sorted(MARKS.intersection(column.levels)))
        return ColumnFormat(column.name, "text", spellings=column.levels, literal=literal)
    if isinstance(column, NumberColumn) and not is_empty(column):
        kind = {"date": "date", "boolean": "text"}.get(column.kind, "number")
        zoned = None if column.zone is None else bool(column.zone)
        return ColumnFormat(column.name, kind, zoned=zoned, zone=column.zone or "")
    if isinstance(column, TextColumn):
        return ColumnFormat(column.name, "text")
    is_needed = isinstance(column, UnusedColumn) and column.is_needed
    return ColumnFormat(column.name, "number" if is_needed else "empty")
