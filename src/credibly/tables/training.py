"""Training rows as arrays: the one conversion that every fit starts with."""

import zlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from credibly.errors import DataError
from credibly.runtime import single_threaded_blas, thread_map
from credibly.tables.cells import level_text
from credibly.tables.encode import encode
from credibly.tables.encoded import Encoded
from credibly.tables.encoding import Encoding
from credibly.tables.frames import Inputs, as_inputs
from credibly.tables.pairing import collected
from credibly.tables.response import idle_rows, with_censoring
from credibly.tables.targets import Target, class_indices, target_column, target_numbers
from credibly.tables.weights import Weighting, row_weights, weight_column
from credibly.words import counted

NEGLIGIBLE_WEIGHT = 1e-30  # of a row that says nothing, so that it sets no prior's scale either


@dataclass(frozen=True)
class Labelled:
    """Checked rows that are not yet encoded. Rows of weight 0 are gone."""

    inputs: Inputs
    y: pd.Series
    weights: np.ndarray | None
    kept: np.ndarray | None = None  # a mask of the rows that were given, if any are gone
    notes: tuple[str, ...] = ()  # on rows that were left out
    weight_column: str | None = None
    weighting: Weighting | None = None  # once it is settled, and the weights are in its unit

    @classmethod
    def of(cls, X: Any, y: Any, sample_weight: Any = None) -> "Labelled":
        X, y, sample_weight = collected(X, y, sample_weight)
        inputs = as_inputs(X)
        y, weights = target_column(y, inputs.labels), row_weights(sample_weight, inputs)
        rows = cls(inputs, y, weights, weight_column=weight_column(sample_weight, inputs))
        if rows.weights is None or rows.weights.all():
            return rows
        return rows.only(rows.weights > 0)

    def weighted_as(self, weighting: Weighting) -> "Labelled":
        if self.weighting or self.weights is None:
            return self
        return replace(self, weights=self.weights / weighting.unit, weighting=weighting)

    def only(self, mask: np.ndarray, *notes: str) -> "Labelled":
        kept = np.ones(len(self), bool) if self.kept is None else self.kept.copy()
        kept[kept] = mask
        return replace(self.take(np.flatnonzero(mask)), kept=kept, notes=(*self.notes, *notes))

    def only_complete(self, complete: np.ndarray) -> "Labelled":
        if not complete.any():
            raise DataError('Every row has a missing cell, so missing="drop" leaves none.')
        note = f"Left out {np.sum(~complete):,} of {counted(len(self), 'row')} for missing cells."
        return self.only(complete, note)

    def __len__(self) -> int:
        return len(self.inputs)

    def take(self, rows: np.ndarray | slice) -> "Labelled":
        weights = None if self.weights is None else self.weights[rows]
        inputs, y = self.inputs.take(rows), self.y.iloc[rows]
        return replace(self, inputs=inputs, y=y, weights=weights, kept=None, notes=())


@dataclass(frozen=True)
class Training:
    encoding: Encoding
    rows: Encoded
    y: np.ndarray  # numbers, or indices into target.classes
    weights: np.ndarray | None  # all positive
    target: Target

    @classmethod
    def of(
        cls,
        labelled: Labelled,
        encoding: Encoding,
        classes: np.ndarray | None,
        *,
        surveyed: bool = False,
        n_jobs: int | None = -1,
    ) -> "Training":
        y = target_numbers(labelled.y) if classes is None else class_indices(labelled.y, classes)
        rows = encode(encoding, labelled.inputs, surveyed=surveyed, n_jobs=n_jobs)
        rows, weights = with_censoring(rows, y, encoding, labelled.inputs), labelled.weights
        rows, idle = idle_rows(rows, y, labelled.inputs.labels)
        if idle.any():
            weights = np.where(idle, NEGLIGIBLE_WEIGHT, 1.0 if weights is None else weights)
            # They borrow another row's inputs, since wild ones could overflow at any weight.
            borrowed = rows.take(np.where(idle, idle.argmin(), np.arange(len(y))))
            rows = replace(borrowed, exposure=rows.exposure, known=rows.known)
        target = Target.of(str(labelled.y.name), y, weights, classes, rows.exposure, rows.known)
        target = replace(target, weighting=labelled.weighting or target.weighting)
        return cls(encoding, rows, y, weights, target)

    def take(self, rows: np.ndarray) -> "Training":
        weights = None if self.weights is None else self.weights[rows]
        taken, y = self.rows.take(rows), self.y[rows]
        name, classes = self.target.name, self.target.classes
        target = Target.of(name, y, weights, classes, taken.exposure, taken.known)
        target = replace(target, weighting=self.target.weighting)
        return Training(self.encoding, taken, y, weights, target)

    @property
    def copies(self) -> np.ndarray:
        """How many observations each row is. A survey's row is one, whatever its weight."""
        if self.weights is None or self.target.weighting.survey:
            return np.ones(len(self.y))
        return self.weights

    def matches(self, fingerprint: np.ndarray, n_jobs: int | None = -1) -> np.ndarray:
        """Whether each sum of a fingerprint is that of these rows, but for rounding."""
        sums = self.fingerprint(n_jobs)
        sizes = np.append(1.0, np.ravel(abs(self.rows.values).mean(axis=0)))
        return np.abs(sums - fingerprint) <= 1e-10 * (sizes * sums[0] + np.abs(fingerprint))

    def fingerprint(self, n_jobs: int | None = -1) -> np.ndarray:
        """Sums that tell these rows from others, whatever their order. They add up over chunks.

        Each row counts by its weight, times a number in [1, 2) hashed from its target, groups,
        exposure and the like. The first sum is of those numbers, and the rest of the encoded
        columns times them.
        """
        keys = pd.util.hash_array(self.y + 0.0)
        for values in (self.rows.exposure, *self.rows.known.values()):
            if values is not None:
                keys = pd.util.hash_array(keys ^ values.view(np.uint64))
        for column, codes in zip(self.encoding.groups, self.rows.groups, strict=True):
            names = [zlib.crc32(level_text(level).encode()) for level in column.levels]
            keys = pd.util.hash_array(keys ^ np.array([*names, 0], dtype=np.uint64)[codes])
        probe = 1 + keys / 2.0**64
        probe = probe if self.weights is None else probe * self.weights
        step = 2**16

        def part(start: int) -> np.ndarray:
            return probe[start : start + step] @ self.rows.values[start : start + step]

        with single_threaded_blas:
            sums = np.sum(thread_map(part, range(0, len(probe), step), n_jobs), axis=0)
        return np.append(probe.sum(), sums)
