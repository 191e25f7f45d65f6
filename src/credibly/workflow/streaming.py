"""A file or folder that is too large for memory, as batches."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from credibly.batches.base import Batch, Batches, Streamed
from credibly.batches.census import Census, take_census
from credibly.batches.cluster import Partitioned
from credibly.errors import DataError
from credibly.posterior.fit import Spec
from credibly.runtime import memory_size, progress
from credibly.tables.reading import TableFormat, count_parts, read_chunks, size_in_memory
from credibly.tables.training import Labelled
from credibly.workflow.models import build
from credibly.workflow.preparing import Prepared, input_columns, with_task
from credibly.workflow.reading import numbered, with_target
from credibly.workflow.remarks import Remarks
from credibly.workflow.request import Request

STREAMED_BYTES = 10**8  # a linear model streams any table larger than this
AUTO_SHARE = 0.1  # of the memory: a fit in memory makes several copies of the table


def should_stream(path: str, request: Request, model_name: str) -> bool:
    """A pipe never is, as it can be read only once."""
    size = size_in_memory(path)
    if size is None or model_name not in ("linear", "auto"):
        return False
    if not _surveyor(request).streams:
        return False
    if model_name == "auto":
        return size > AUTO_SHARE * memory_size()
    return size > STREAMED_BYTES or request.scheduler is not None


def surveyed_file(path: str, request: Request) -> tuple[Prepared, Batches, Census]:
    """The first chunk decides how the file is read, and a sample of the rows is prepared."""
    progress("Reading")
    first, remarks = next(read_chunks(path, request.read_options)), Remarks()
    remarks.add(first.notes, first.warnings)
    request = request.resolved(list(first.frame.columns))
    inputs = input_columns(first.frame, request, remarks)
    if request.split_by not in (None, *inputs):
        raise DataError(
            f"A file that is read in batches can be split only by an input column, and "
            f"{request.split_by!r} is left out. Keep it, or leave --split-by out."
        )
    whole_path = os.fspath(Path(path).expanduser().absolute())
    if request.scheduler is None:
        batches: Batches = Streamed(partial(_Reader(whole_path, request, inputs, None, 1).read, 0))
    else:
        reader = _Reader(whole_path, request, inputs, first.format, count_parts(path))
        batches = Partitioned(reader.read, [()] * reader.parts)
    census, survey = take_census(batches, _surveyor(request).encoder)
    remarks.add(survey.notes, survey.warnings)
    remarks.left_out(survey.left_out, request.target)
    remarks.notes.append(f"Read {census.rows:,} rows in batches, never all in memory at once.")
    split_by = request.split_by and census.sample.inputs.data[request.split_by]
    prepared = with_task(request, census.sample, split_by, first.format, remarks, census)
    return prepared, batches, census


def _surveyor(request: Request) -> Spec:
    """How the columns are taken does not depend on the target, which is not yet judged."""
    family = "binomial" if request.trials else None
    plain = replace(request, family=family, link=None, prior=(), zeros=None, ordered=None)
    return build("linear", plain, classify=False)


@dataclass(frozen=True)
class _Reader:
    path: str
    request: Request
    inputs: list[str]
    like: TableFormat | None
    parts: int

    def read(self, part: int) -> Iterator[Batch]:
        request, options = self.request, self.request.read_options
        chunks = read_chunks(self.path, options, like=self.like, part=(part, self.parts))
        for place, chunk in enumerate(numbered(chunks)):
            if absent := {*self.inputs, request.target, request.weight} - {None, *chunk.frame}:
                raise DataError(f"A file of the folder lacks the column {absent.pop()!r}.")
            rows, labelled = with_target(chunk.frame, request.target), None
            weights, left_out = rows.get(request.weight), len(chunk.frame) - len(rows)
            if len(rows) and (weights is None or (weights != 0).any()):
                labelled = Labelled.of(rows[self.inputs], rows[request.target], weights)
            said = chunk.notes, chunk.warnings
            yield Batch(labelled, (part, place), chunk.fraction, left_out, *said)
