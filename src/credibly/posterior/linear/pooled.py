"""The posterior under multiple imputation: the draws of a fit to each completed table, pooled."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from credibly.posterior.base import described
from credibly.posterior.convergence import Convergence, convergence
from credibly.posterior.diagnostics import Diagnostics
from credibly.posterior.linear.approximate import LinearMode
from credibly.posterior.linear.draws import LinearDraws
from credibly.posterior.linear.exact import ExactLinear
from credibly.posterior.outcome import Outcome
from credibly.storage.state import stored

POOLED_DRAWS = 4000
CHAINS = 4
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
        self.parts, self.outcomes = list[LinearDraws](), list[Outcome]()

    def add(self, outcome: Outcome, is_whole: bool) -> None:
        """Only a whole run's diagnostics count, since a short one is not meant to converge."""
        part = self._part(outcome)
        model = (self.parts or [part])[0].model
        if model.intercept:  # each has the means of its own table
            moved = part.coefficients[model.fixed.key] @ (model.fixed.centre - part.fixed.centre)
            part.coefficients["intercept"] = part.coefficients["intercept"] + moved[..., None]
        self.parts.append(part)
        found = outcome.diagnostics if is_whole else self.outcomes[0].diagnostics
        self.outcomes.append(replace(outcome, posterior=part, diagnostics=found, row_summary=None))

    def outcome(self) -> tuple[Outcome, float]:
        """And its largest R-hat."""
        first, model = self.outcomes[0], self.parts[0].model
        thin = max(len(self.parts) * self.parts[0].size // POOLED_DRAWS, 1)
        parts: Any = (
            {key: np.concatenate([own[key][:, ::thin] for own in part], axis=1) for key in part[0]}
            for part in zip(
                *((p.coefficients, p.auxiliary, p.scales) for p in self.parts), strict=True
            )
        )
        pooled = PooledDraws(model, *parts, imputations=len(self.parts))  # type: ignore[misc]
        if first.method != "map" and len(self.parts) > 1:
            pooled = pooled.stretched()
        posterior: LinearDraws = pooled
        diagnostics, r_hat = _worst([own.diagnostics for own in self.outcomes]), 1.0
        if first.method == "map":
            mean = pooled.average
            posterior = LinearMode(model, mean.coefficients, mean.auxiliary, mean.scales)
        else:
            draws = pooled.parameters()[0]
            # Laplace's method gives a learnt scale no spread within a table.
            varies = np.ptp(draws[:, : draws.shape[1] // len(self.parts)], axis=(0, 1)) > 0
            r_hat = float(np.fmax.reduce(convergence(draws[..., varies]).r_hat, initial=1.0))
            chains, length = pooled.shape
            r_hats = max(r_hat, diagnostics.r_hat or 1.0)
            diagnostics = replace(diagnostics, r_hat=r_hats, chains=chains, draws=length)
        edf = {name: float(np.mean([own.edf[name] for own in self.outcomes])) for name in first.edf}
        outcome = Outcome(posterior, first.method, diagnostics, edf=edf)
        return outcome.with_notes(*first.notes), r_hat

    def _part(self, outcome: Outcome) -> LinearDraws:
        posterior, size = outcome.posterior, 1 if outcome.method == "map" else self.share
        drawn = (
            posterior.drawn(1, size, self.rng) if isinstance(posterior, ExactLinear) else posterior
        )
        assert isinstance(drawn, LinearDraws)
        size = min(size, drawn.size, self.parts[0].size if self.parts else size)
        chains = min(CHAINS, size)
        kept = np.linspace(0, drawn.size - 1, size - size % chains).astype(int).reshape(chains, -1)
        return drawn.mapped(lambda values: values.reshape(drawn.size, *values.shape[2:])[kept])


def _worst(each: list[Diagnostics]) -> Diagnostics:
    def known(name: str) -> list[Any]:
        return [value for own in each if (value := getattr(own, name)) is not None]

    figures: dict[str, Any] = {
        name: max(known(name), default=None) for name in ("r_hat", "pareto_k", "divergences")
    }
    figures |= {name: min(known(name), default=None) for name in ("ess_bulk", "ess_tail")}
    return replace(next((own for own in each if not own.ok), each[0]), **figures)
