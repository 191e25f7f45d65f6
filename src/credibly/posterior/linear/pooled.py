"""The posterior under multiple imputation: the draws of a fit to each completed table, pooled."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from credibly.posterior.base import described
from credibly.posterior.convergence import Convergence, convergence
from credibly.posterior.diagnostics import Diagnostics
from credibly.posterior.linear.approximate import LinearMode
from credibly.posterior.linear.draws import LinearDraws, Named
from credibly.posterior.linear.exact import ExactLinear
from credibly.posterior.outcome import Outcome
from credibly.storage.state import stored

POOLED_DRAWS, CHAINS = 4000, 4  # as many as one sampled fit usually has
MOST_LAGGED = 0.5  # autocorrelation of imputations, which so few show only roughly


@stored("posterior/linear_pooled", thinned=None, joint_seed=None)
@dataclass(frozen=True)
class PooledDraws(LinearDraws):
    """Each chain runs through all the imputations in turn. So split R-hat sets the samplers' chains
    against each other, and the earlier imputations against the later ones."""

    imputations: int = 0  # 0 in earlier releases, where each chain is one and R-hat means nothing

    leave_one_out = None  # each row helped to impute the others, with its target

    def summary(self, level: float) -> pd.DataFrame:
        draws, names = self.parameters()
        table = pd.DataFrame(described(draws, level), index=names)
        return table.assign(**self.convergence(draws)._asdict()) if self.imputations else table

    def convergence(self, draws: np.ndarray) -> Convergence:
        """The chains share their tables, so the variance between those counts once for each."""
        r_hat, bulk, tail = convergence(draws)
        with np.errstate(all="ignore"):
            between = self._deviations(draws).var(axis=0) / draws.var(axis=(0, 1))
            most = self._effective_imputations(draws) / between
        return Convergence(r_hat, np.minimum(bulk, most), np.minimum(tail, most))

    def stretched(self) -> "PooledDraws":
        """With Rubin's (1987) allowance for a finite number m of imputations. Their variance is
        (1 − 1/m)·B, and the error of their mean adds B/m. Bounded draws are left within bounds."""
        if self.model.bounded or not self.model.gaussian:
            return self
        count = self._effective_imputations(self.parameters()[0])
        more, links = np.sqrt((count + 1) / (count - 1)) - 1, self.family.links

        def apart(values: np.ndarray) -> np.ndarray:
            length = values.shape[1] // self.imputations
            return values + more * self._deviations(values).repeat(length, axis=0)

        auxiliary = {
            name: links[name].inverse(apart(links[name].of(values)), np)
            if np.ptp(values)
            else values
            for name, values in self.auxiliary.items()
        }
        coefficients = {key: apart(values) for key, values in self.coefficients.items()}
        return replace(self, coefficients=coefficients, auxiliary=auxiliary)

    def _deviations(self, values: np.ndarray) -> np.ndarray:
        """Of each imputation's mean from that of all, for (chain, draw, …) values."""
        shape = len(values), self.imputations, values.shape[1] // self.imputations
        means = values.reshape(*shape, *values.shape[2:]).mean(axis=(0, 2))
        return means - means.mean(axis=0)

    def _effective_imputations(self, draws: np.ndarray) -> float:
        """They come from one Markov chain, which is taken to be autoregressive."""
        means = self._deviations(draws) / draws.std(axis=(0, 1)).clip(1e-150)
        lagged = np.sum(means[1:] * means[:-1]) / max(np.sum(means**2), 1e-150)
        lagged = np.clip(lagged + (1 + 3 * lagged) / len(means), 0, MOST_LAGGED)  # Kendall's bias
        return float(len(means) * (1 - lagged) / (1 + lagged))


class Pool:
    """Fits of one model, of each of which a `share` of the draws is kept."""

    def __init__(self, share: int, rng: np.random.Generator) -> None:
        self.share, self.rng = share, rng
        self.parts: list[LinearDraws] = []
        self.outcomes: list[Outcome] = []

    def add(self, outcome: Outcome, is_whole: bool) -> None:
        """Only a whole run's diagnostics count, since a short one is not meant to converge."""
        part = self._share_of(outcome)
        model = (self.parts or [part])[0].model
        if model.intercept:  # each has the means of its own table
            moved = part.coefficients[model.fixed.key] @ (model.fixed.centre - part.fixed.centre)
            part.coefficients["intercept"] = part.coefficients["intercept"] + moved[..., None]
        self.parts.append(part)
        counted = outcome.diagnostics if is_whole else self.outcomes[0].diagnostics
        self.outcomes.append(
            replace(outcome, posterior=part, diagnostics=counted, row_summary=None)
        )

    def outcome(self) -> tuple[Outcome, float]:
        """And its largest R-hat."""
        first, pooled, r_hat = self.outcomes[0], self._pooled(), 1.0
        diagnostics = _worst([outcome.diagnostics for outcome in self.outcomes])
        posterior: LinearDraws
        if first.method == "map":
            mean = pooled.average
            posterior = LinearMode(mean.model, mean.coefficients, mean.auxiliary, mean.scales)
        else:
            posterior = pooled.stretched() if len(self.parts) > 1 else pooled
            draws, (chains, length) = posterior.parameters()[0], posterior.shape
            # Laplace's method gives a learnt scale no spread within a table.
            varies = np.ptp(draws[:, : length // len(self.parts)], axis=(0, 1)) > 0
            r_hat = float(np.fmax.reduce(convergence(draws[..., varies]).r_hat, initial=1.0))
            worst = max(r_hat, diagnostics.r_hat or 1.0)
            diagnostics = replace(diagnostics, r_hat=worst, chains=chains, draws=length)
        edf = {name: float(np.mean([o.edf[name] for o in self.outcomes])) for name in first.edf}
        outcome = Outcome(posterior, first.method, diagnostics, edf=edf)
        return outcome.with_notes(*first.notes), r_hat

    def _pooled(self) -> PooledDraws:
        step = max(len(self.parts) * self.parts[0].size // POOLED_DRAWS, 1)

        def in_turn(each: list[Named]) -> Named:
            return {key: np.hstack([named[key][:, ::step] for named in each]) for key in each[0]}

        return PooledDraws(
            self.parts[0].model,
            in_turn([part.coefficients for part in self.parts]),
            in_turn([part.auxiliary for part in self.parts]),
            in_turn([part.scales for part in self.parts]),
            imputations=len(self.parts),
        )

    def _share_of(self, outcome: Outcome) -> LinearDraws:
        drawn, size = outcome.posterior, 1 if outcome.method == "map" else self.share
        if isinstance(drawn, ExactLinear):
            drawn = drawn.drawn(1, size, self.rng)
        assert isinstance(drawn, LinearDraws)
        # Each table counts alike, also where its sampler took fewer chains than the first one's.
        size = self.parts[0].size if self.parts else min(size, drawn.size)
        chains = min(CHAINS, size)
        kept = np.linspace(0, drawn.size - 1, size - size % chains).astype(int)
        return drawn.at(kept.reshape(chains, -1))


def _worst(each: list[Diagnostics]) -> Diagnostics:
    """The messages of the first that has a problem, and the worst of each figure."""
    worst = {"r_hat": max, "pareto_k": max, "divergences": max, "ess_bulk": min, "ess_tail": min}
    figures: dict[str, Any] = {}
    for name, choose in worst.items():
        values = [getattr(diagnostics, name) for diagnostics in each]
        figures[name] = choose((value for value in values if value is not None), default=None)
    return replace(next((d for d in each if not d.ok), each[0]), **figures)
