"""Copies of rows that the weights can fit exactly pass for proof that there is no noise."""

from dataclasses import replace

import numpy as np
import pandas as pd

from credibly.posterior.linear.base import LinearPosterior
from credibly.posterior.outcome import Outcome
from credibly.tables.training import Training

COLLAPSED = 0.01  # a noise scale below this share of the target's sd


def checked_for_copies(
    outcome: Outcome, data: Training, weight: float, earlier: Outcome | None = None
) -> Outcome:
    """`data` holds the rows since `earlier`, or a sample of all. `weight` counts all the rows."""
    posterior = outcome.posterior
    assert isinstance(posterior, LinearPosterior)
    model, keys = posterior.model, np.zeros(0) if earlier is None else earlier.distinct_rows
    if not model.learns_noise or keys is None:
        return outcome
    free = 1 + np.count_nonzero(model.fixed.unit) + sum(len(term.labels) for term in model.others)
    # The first few rows of most tables show that there are too many to keep track of.
    for rows in (slice(4 * free), slice(None)):
        if len(keys := np.union1d(keys, _keys(data, rows))) > 2 * free:
            return outcome
    outcome = replace(outcome, distinct_rows=keys)
    if len(keys) > free or weight <= len(keys) or not data.target.variance:
        return outcome
    if outcome.evidence_caveat == "improper" and not outcome.diagnostics.ok:
        return outcome  # it may have no posterior yet
    if (posterior.noise_scale() or 0.0) > COLLAPSED * model.target_scale:
        return outcome
    return outcome.with_problems(
        f"The {len(keys):,} different rows can be fitted exactly, and their copies (or weights "
        "above 1) then pass for proof that there is no noise, so intervals may be far too "
        "narrow. Drop the copies, or give noise a value."
    )


def _keys(data: Training, rows: slice) -> np.ndarray:
    """A number for each row's inputs, which columns and levels that come later don't change."""

    def numbers(names: list[str]) -> np.ndarray:
        return pd.util.hash_array(np.array(names, dtype=object)) / 2.0**64

    values, features = data.rows.values[rows], data.encoding.features
    # Row by row, since a matrix product may round equal rows differently.
    keys = (values * numbers([feature.name for feature in features])).sum(axis=1)
    for column, codes in zip(data.encoding.groups, data.rows.groups, strict=True):
        keys += numbers([f"{column.name}[{level}]" for level in (*column.levels, "")])[codes[rows]]
    fraction, exponent = np.frexp(keys)
    return np.ldexp(fraction.round(13), exponent)
