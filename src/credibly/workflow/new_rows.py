"""Read another file the way that a model's training file was read."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import pandas as pd

from credibly.estimators.base import Estimator
from credibly.reporting.job import Job
from credibly.tables.columns import CategoryColumn, Column, NumberColumn, is_empty
from credibly.tables.reading import ColumnFormat, ReadOptions, Table, TableFormat, read_chunks


def job_of(model: Estimator) -> Job:
    """The model's own, or for one that was fitted in Python, one made from its columns."""
    job = model._fitted.job
    return job if isinstance(job, Job) else Job(format_of(model))


def format_of(model: Estimator) -> TableFormat:
    fitted = model._fitted
    columns = [ColumnFormat(c.name, _kind(c)) for c in fitted.encoding.columns]
    classes = fitted.target.classes
    text = classes is not None and classes.dtype.kind not in "iuf"
    columns.append(ColumnFormat(fitted.target.name, "text" if text else "number"))
    return TableFormat(tuple(columns))


def chunks_for(
    model: Estimator, path: str, options: ReadOptions, verbatim: Sequence[str] = ()
) -> Iterator[Table]:
    return numbered(read_chunks(path, options, like=job_of(model).format, verbatim=verbatim))


def numbered(chunks: Iterable[Table]) -> Iterator[Table]:
    """With frames whose index counts the file's data rows from 1, for messages."""
    first = 1
    for chunk in chunks:
        yield replace(chunk, frame=chunk.frame.set_axis(chunk.frame.index + first))
        first += len(chunk.frame)


def inputs_for(
    model: Estimator, frame: pd.DataFrame, others: Sequence[str | None] = ()
) -> pd.DataFrame:
    """A model that was fitted on an array takes the columns x0, x1, …, or else all but `others`."""
    encoding = model._fitted.encoding
    if encoding.named:
        return frame
    if set(encoding.column_names) <= set(frame.columns):
        return frame[list(encoding.column_names)]
    return frame[[name for name in frame.columns if name not in others]]


def _kind(column: Column) -> str:
    if isinstance(column, CategoryColumn):
        return "text"
    if is_empty(column):
        return "empty"
    if isinstance(column, NumberColumn):
        return {"date": "date", "boolean": "text"}.get(column.kind, "number")
    return "number" if column.reason == "exposure" else "text"
