"""Tell from their fingerprints whether rows are some that a model has already learnt."""

import hashlib
import math
from collections.abc import Collection

import numpy as np
import pandas as pd

from credibly.errors import DataError
from credibly.tables.columns import is_indicated
from credibly.tables.encoding import Encoding
from credibly.tables.training import Training

FALSE_ALARM = 1e-3  # the chance that any of a model's chunks equals an earlier one by luck


class RepeatedRowsError(DataError):
    """An update would count rows twice."""

    def __init__(self, *_: object) -> None:
        super().__init__(
            "The model has already learnt these very rows, and they would count twice, so it was "
            "left as it was. If they are new and only alike, fit all the rows at once."
        )


def digest(encoding: Encoding, fingerprint: np.ndarray) -> int:
    """A hash of `Training.fingerprint`, to 8 digits, which gives away no sum of cells.

    It stays the same when later rows bring new levels, or change what a gap is filled with.
    """
    sums = dict(zip((feature.name for feature in encoding.features), fingerprint[1:], strict=True))
    for column in encoding.numbers:
        if is_indicated(column):
            number, gaps = (feature.name for feature in column.features[:2])
            sums[number] -= column.fill * sums[gaps]
    parts = sorted(f"{name}={total:.7e}" for name, total in sums.items() if total)
    hashed = hashlib.blake2b(f"{fingerprint[0]:.7e}{parts}".encode(), digest_size=6)
    return int.from_bytes(hashed.digest())


def require_new_rows(data: Training, rows_digest: int, learnt: Collection[int]) -> None:
    """Refuse rows whose digest is among those `learnt`, unless luck could explain that."""
    if rows_digest in learnt and _surprise(data) > math.log(len(learnt) ** 2 / FALSE_ALARM):
        raise RepeatedRowsError


def _surprise(data: Training) -> float:
    """A cautious −log of the chance that other rows would be just the same.

    A count n of equal rows comes again with the Poisson chance 1/√(2πn). A design may fix the
    inputs, so only half of that is believed, for each bit that the target has.
    """
    inputs = data.rows.values @ np.random.default_rng(0).random(data.rows.values.shape[1])
    rows = pd.DataFrame(np.column_stack([inputs, data.y, *data.rows.groups]))
    rows["count"] = 1.0 if data.weights is None else np.maximum(data.weights, 1)
    counts = rows.groupby(list(rows.columns[:-1]))["count"].sum()
    return math.log2(len(np.unique(data.y))) * float(np.log(2 * np.pi * counts).sum()) / 4
