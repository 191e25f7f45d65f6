"""Auto's posterior: its members' posteriors, each with a weight and an encoding of its own."""

from dataclasses import dataclass, fields, replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy.special import ndtri

from credibly.estimators.fitted import Fitted, SavedEstimator
from credibly.posterior.base import Posterior
from credibly.posterior.blended import blended
from credibly.posterior.blocks import tails
from credibly.storage.state import stored
from credibly.tables.encoded import Encoded


@dataclass(frozen=True)
class EncodedForEach(Encoded):
    """Rows as the first member encodes them, and as each one does."""

    each: tuple[Encoded, ...] = ()

    @classmethod
    def of(cls, each: list[Encoded]) -> "EncodedForEach":
        first = {field.name: getattr(each[0], field.name) for field in fields(Encoded)}
        first["flags"] = np.any([rows.flags for rows in each], axis=0)
        return cls(**first, each=tuple(each))

    def take(self, rows: slice | np.ndarray) -> "EncodedForEach":
        return self.of([own.take(rows) for own in self.each])


@stored("blend_member")
@dataclass(frozen=True)
class Member:
    name: str
    estimator: SavedEstimator
    weight: float
    score: float  # the mean log score of rows that it did not see
    score_error: float

    @property
    def fitted(self) -> Fitted:
        assert self.estimator.fitted is not None
        return self.estimator.fitted

    @property
    def posterior(self) -> Posterior:
        return self.fitted.outcome.posterior

    def with_posterior(self, posterior: Posterior) -> "Member":
        fitted = replace(self.fitted, outcome=replace(self.fitted.outcome, posterior=posterior))
        return replace(self, estimator=replace(self.estimator, fitted=fitted))


@stored("blend")
@dataclass(frozen=True)
class Blend(Posterior):
    members: tuple[Member, ...]

    @property
    def leader(self) -> Member:
        return max(self.members, key=lambda member: member.weight)

    @property
    def width(self) -> int:
        return sum(member.posterior.width for member in self.members if member.weight)

    def mixture(self, rows: Encoded) -> Any:
        used = self._used(rows)
        parts = [member.posterior.mixture(own) for member, own in used]
        return blended(parts, np.array([member.weight for member, _ in used]))

    def mean(self, rows: Encoded, n_jobs: int | None) -> np.ndarray:
        parts = [m.weight * m.posterior.mean(own, n_jobs) for m, own in self._used(rows)]
        return np.sum(parts, axis=0)

    def sample(
        self, rows: Encoded, size: int, noise: bool, rng: np.random.Generator, n_jobs: int | None
    ) -> np.ndarray:
        used = self._used(rows)
        counts = rng.multinomial(size, [member.weight for member, _ in used]).tolist()
        parts = [
            member.posterior.sample(own, count, noise, rng, n_jobs)
            for (member, own), count in zip(used, counts, strict=True)
            if count
        ]
        return rng.permutation(np.concatenate(parts))

    def prior(self, size: int, rng: np.random.Generator) -> "Blend":
        weight = 1 / len(self.members)
        members = (m.with_posterior(m.posterior.prior(size, rng)) for m in self.members)
        return Blend(tuple(replace(member, weight=weight) for member in members))

    def summary(self, level: float) -> pd.DataFrame:
        low, high = ndtri(tails(level))
        rows = {
            m.name: [
                m.weight,
                m.score,
                m.score_error,
                *(m.score + m.score_error * z for z in (low, high)),
            ]
            for m in self.members
        }
        table = pd.DataFrame.from_dict(
            rows, "index", columns=["weight", "mean", "sd", "lower", "upper"]
        )
        table.attrs["verdict"] = "mean, sd, lower and upper are of the log score of a held-out row."
        return table.assign(method=[member.fitted.outcome.method for member in self.members])

    def draws(self) -> NoReturn:
        raise ValueError("Auto's draws belong to its members: use models_[name].to_datatree().")

    def _used(self, rows: Encoded) -> list[tuple[Member, Encoded]]:
        assert isinstance(rows, EncodedForEach)
        return [pair for pair in zip(self.members, rows.each, strict=True) if pair[0].weight]
