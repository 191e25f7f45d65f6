"""Copies of rows that the weights can fit exactly pass for proof that there is no noise."""

import math
from dataclasses import replace
from hashlib import blake2b

import numpy as np
import pandas as pd

from credibly.posterior.linear.base import LinearPosterior
from credibly.posterior.outcome import Outcome
from credibly.tables.targets import Target
from credibly.tables.training import Training

COLLAPSED = 0.01  # a noise scale below this share of the target's sd


def checked_for_copies(
    outcome: Outcome, data: Training, target: Target, earlier: Outcome | None
) -> Outcome:
    """`data` holds the rows since `earlier`, or a sample of all. `target` is that of all."""
    posterior = outcome.posterior
    assert isinstance(posterior, LinearPosterior)
    model = posterior.model
    digests = np.zeros(0, np.uint32) if earlier is None else earlier.distinct_rows
    if not model.learns_noise or digests is None or digests.dtype != np.uint32:
        return outcome
    free = 1 + np.count_nonzero(model.fixed.unit) + sum(len(term.labels) for term in model.others)
    # The first few rows of most tables show that there are too many to keep track of.
    for rows in (slice(4 * free), slice(None)):
        if len(keys := np.unique(_keys(data, rows))) > free:
            return outcome
    if len(digests := np.union1d(digests, _digests(keys))) > free:
        return outcome
    outcome = replace(outcome, distinct_rows=digests)
    if target.weight <= len(digests) or not target.variance:
        return outcome
    if outcome.evidence_caveat == "improper" and not outcome.diagnostics.ok:
        return outcome  # it may have no posterior yet
    if (posterior.noise_scale() or 0.0) > COLLAPSED * math.sqrt(target.variance):
        return outcome
    return outcome.with_problems(
        f"The {len(digests):,} different rows can be fitted exactly, and their copies (or weights "
        "above 1) then pass for proof that there is no noise, so intervals may be far too "
        "narrow. Drop the copies, or give noise a value."
    )


def _keys(data: Training, rows: slice) -> np.ndarray:
    """Each row as two numbers: one for its inputs, which columns and levels that come later don't
    change, and its target."""

    def numbers(names: list[str]) -> np.ndarray:
        return pd.util.hash_array(np.array(names, dtype=object)) / 2.0**64

    values, features = data.rows.values[rows], data.encoding.features
    # Row by row, since a matrix product may round equal rows differently.
    keys = (values * numbers([feature.name for feature in features])).sum(axis=1)
    for column, codes in zip(data.encoding.groups, data.rows.groups, strict=True):
        keys += numbers([f"{column.name}[{level}]" for level in (*column.levels, "")])[codes[rows]]
    fraction, exponent = np.frexp(keys)
    return np.ldexp(fraction.round(13), exponent) + 1j * data.y[rows]


def _digests(keys: np.ndarray) -> np.ndarray:
    """Short and one-way, since they are saved for the next update."""
    digests = (blake2b(key.tobytes(), digest_size=4).digest() for key in keys)
    return np.frombuffer(b"".join(digests), "<u4").astype(np.uint32)
