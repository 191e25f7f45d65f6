"""Copies of rows that the weights can fit exactly pass for proof that there is no noise."""

import numpy as np

from credibly.posterior.linear.base import LinearPosterior
from credibly.posterior.outcome import Outcome
from credibly.tables.training import Training

COLLAPSED = 0.01  # a noise scale below this share of the target's sd


def checked_for_copies(outcome: Outcome, data: Training) -> Outcome:
    posterior = outcome.posterior
    assert isinstance(posterior, LinearPosterior)
    noise, model = posterior.noise_scale(), posterior.model
    if noise is None or not model.learns_noise or not data.target.variance:
        return outcome
    free = 1 + np.count_nonzero(model.fixed.unit) + sum(len(term.labels) for term in model.others)
    if noise > COLLAPSED * model.target_scale or len(np.unique(data.y)) > free:
        return outcome
    rng = np.random.default_rng(0)
    # Row by row, since a matrix product may round equal rows differently.
    keys = (data.rows.values * rng.random(data.rows.values.shape[1])).sum(axis=1)
    distinct = len(np.unique(np.column_stack([keys, *data.rows.groups]), axis=0))
    if distinct > free or data.target.weight <= distinct:
        return outcome
    problem = (
        f"The {distinct:,} different rows can be fitted exactly, and their copies (or weights "
        "above 1) then pass for proof that there is no noise, so intervals may be far too "
        "narrow. Drop the copies, or give noise a value."
    )
    return outcome.with_problems(problem)
