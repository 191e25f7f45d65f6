"""The posterior under multiple imputation: the draws of a fit to each completed table, pooled."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from credibly.posterior.base import described
from credibly.posterior.diagnostics import Diagnostics
from credibly.posterior.linear.approximate import LinearMode
from credibly.posterior.linear.draws import LinearDraws
from credibly.posterior.linear.exact import ExactLinear
from credibly.posterior.outcome import Outcome
from credibly.storage.state import stored

POOLED_DRAWS = 4000


@stored("posterior/linear_pooled", thinned=None, joint_seed=None)
@dataclass(frozen=True)
class PooledDraws(LinearDraws):
    """A chain is an imputation. They differ by design, so R-hat between them means nothing."""

    leave_one_out = None  # each row helped to impute the others, with its target

    def summary(self, level: float) -> pd.DataFrame:
        draws, names = self.parameters()
        return pd.DataFrame(described(draws, level), index=names)


def pooled(outcomes: Iterable[Outcome], count: int, rng: np.random.Generator) -> Outcome:
    """Of `count` fits of one model. Only a share of the draws of each is kept."""
    chains, found = [], []
    for outcome in outcomes:
        chains.append(_chain(outcome, POOLED_DRAWS // count, rng))
        found.append(replace(outcome, posterior=chains[0], row_summary=None))
    first, model = found[0], chains[0].model
    for chain in chains[1:] if model.intercept else ():  # each has the means of its own table
        moved = chain.coefficients[model.fixed.key] @ (model.fixed.centre - chain.fixed.centre)
        chain.coefficients["intercept"] = chain.coefficients["intercept"] + moved[..., None]
    parts = (
        {key: np.concatenate([own[key] for own in part]) for key in part[0]}
        for part in zip(*((c.coefficients, c.auxiliary, c.scales) for c in chains), strict=True)
    )
    posterior: LinearDraws = PooledDraws(model, *parts)  # type: ignore[arg-type]
    if first.method == "map":
        mean = posterior.average
        posterior = LinearMode(model, mean.coefficients, mean.auxiliary, mean.scales)
    edf = {name: float(np.mean([own.edf[name] for own in found])) for name in first.edf}
    diagnostics = _worst([own.diagnostics for own in found])
    return Outcome(posterior, first.method, diagnostics, edf=edf).with_notes(*first.notes)


def _chain(outcome: Outcome, length: int, rng: np.random.Generator) -> LinearDraws:
    posterior, length = outcome.posterior, 1 if outcome.method == "map" else length
    drawn = posterior.drawn(1, length, rng) if isinstance(posterior, ExactLinear) else posterior
    assert isinstance(drawn, LinearDraws)
    kept = np.linspace(0, drawn.size - 1, min(length, drawn.size)).astype(int)
    return drawn.mapped(lambda values: values.reshape(1, drawn.size, *values.shape[2:])[:, kept])


def _worst(each: list[Diagnostics]) -> Diagnostics:
    def known(name: str) -> list[Any]:
        return [value for own in each if (value := getattr(own, name)) is not None]

    figures: dict[str, Any] = {
        name: max(known(name), default=None) for name in ("r_hat", "pareto_k", "divergences")
    }
    figures |= {name: min(known(name), default=None) for name in ("ess_bulk", "ess_tail")}
    return replace(next((own for own in each if not own.ok), each[0]), **figures)
