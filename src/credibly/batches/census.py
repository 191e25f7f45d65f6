"""The first pass over batches: one column encoding for them all, and a sample of their rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np
import pandas as pd
from scipy import sparse

from credibly.batches.base import Batch, Batches, with_rows
from credibly.tables.encoding import Encoding
from credibly.tables.frames import Inputs
from credibly.tables.survey import survey
from credibly.tables.targets import MAX_CLASSES
from credibly.tables.training import Labelled

SAMPLE_ROWS, SAMPLE_CELLS = 50_000, 2 * 10**6
ENOUGH_TO_TELL_IDENTIFIERS = 10_000


@dataclass(frozen=True)
class Census:
    encoding: Encoding
    rows: int
    targets: pd.Series  # the different values, up to one more than can be classes
    sample: Labelled  # at random, in the table's order; all the rows, if they are few
    keys: np.ndarray  # uniform draws: the sample is the rows with the lowest


@dataclass(frozen=True)
class FirstPass:
    """A census, and what the reader said meanwhile."""

    census: Census | None
    left_out: int
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


class Surveyor(Protocol):
    """An estimator's arguments, which say how columns are taken."""

    def survey(self, labelled: Labelled) -> Encoding: ...

    def without_identifiers(self, encoding: Encoding, rows: int | None) -> Encoding: ...

    def settled(self, encoding: Encoding) -> Encoding: ...


def take_census(batches: Batches, surveyor: Surveyor) -> tuple[Census, FirstPass]:
    first = with_rows(batches.first())
    like = surveyor.survey(first)
    if len(first) >= ENOUGH_TO_TELL_IDENTIFIERS:  # else their tally would grow with the rows
        like = surveyor.without_identifiers(like, None)
    size = min(SAMPLE_ROWS, max(SAMPLE_CELLS // len(like.columns), 1000))
    count = partial(_of_batch, like=like, size=size, n_jobs=1 if batches.spread else -1)
    passed = with_rows(batches.folded(count, partial(_merged, size=size), "Surveying the columns"))
    census = with_rows(passed.census)
    encoding = surveyor.settled(surveyor.without_identifiers(census.encoding, census.rows))
    return replace(census, encoding=encoding), passed


def _of_batch(batch: Batch, like: Encoding, size: int, n_jobs: int) -> FirstPass:
    census, rows = None, batch.rows
    if rows is not None:
        encoding = survey(rows.inputs, rows.weights, like=like, n_jobs=n_jobs)
        keys = np.random.default_rng(batch.place).random(len(rows))
        targets = rows.y.drop_duplicates().iloc[: MAX_CLASSES + 1]
        census = Census(encoding, len(rows), targets, *_lowest(rows, keys, size))
    return FirstPass(census, batch.left_out, batch.notes, batch.warnings)


def _merged(first: FirstPass, second: FirstPass, size: int) -> FirstPass:
    one, other = first.census, second.census
    census = one or other
    if one and other:
        # Few later rows get into the sample, so only those are copied.
        near = np.flatnonzero(other.keys < (one.keys.max() if len(one.keys) == size else 1))
        rows = _joined(one.sample, other.sample.take(near))
        census = Census(
            one.encoding.merged(other.encoding),
            one.rows + other.rows,
            pd.concat([one.targets, other.targets]).drop_duplicates().iloc[: MAX_CLASSES + 1],
            *_lowest(rows, np.append(one.keys, other.keys[near]), size),
        )
    notes = tuple(dict.fromkeys(first.notes + second.notes))
    warnings = tuple(dict.fromkeys(first.warnings + second.warnings))
    return FirstPass(census, first.left_out + second.left_out, notes, warnings)


def _lowest(rows: Labelled, keys: np.ndarray, size: int) -> tuple[Labelled, np.ndarray]:
    if len(keys) <= size:
        return rows, keys
    kept = np.sort(np.argpartition(keys, size)[:size])
    return rows.take(kept), keys[kept]


def _joined(first: Labelled, second: Labelled) -> Labelled:
    if not len(second):
        return first
    one, other = first.inputs, second.inputs
    if one.is_frame:
        data = pd.concat([one.data, other.data])
    else:
        data = (sparse.vstack if sparse.issparse(one.data) else np.vstack)([one.data, other.data])
    weights = None if first.weights is None else np.append(first.weights, second.weights)  # type: ignore[arg-type]
    inputs = Inputs(data, one.names, one.named, one.labels.append(other.labels))
    return replace(first, inputs=inputs, y=pd.concat([first.y, second.y]), weights=weights)
