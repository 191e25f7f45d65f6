"""Auto's posterior: its members' posteriors, each with a weight and an encoding of its own."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd
from scipy.special import ndtri

from credibly.auto.families import FamilyChoice
from credibly.model.families import Family
from credibly.posterior.base import Posterior
from credibly.posterior.blocks import tails
from credibly.posterior.fit import Fit
from credibly.posterior.guessed import unsure
from credibly.posterior.stacked import stacked
from credibly.storage.state import digest, stored
from credibly.tables.encode import OUTSIDE
from credibly.tables.encoded import Encoded
from credibly.tables.encoding import Encoding
from credibly.tables.frames import as_inputs
from credibly.tables.pairing import collected
from credibly.tables.training import Labelled, Training


@dataclass(frozen=True)
class EncodedForEach(Encoded):
    """Rows as the first member encodes them, and as each one does."""

    each: tuple[Encoded, ...] = ()

    @classmethod
    def of(cls, each: list[Encoded]) -> "EncodedForEach":
        first = {field.name: getattr(each[0], field.name) for field in fields(Encoded)}
        first["flags"] = np.any([rows.flags for rows in each], axis=0)
        return cls(**first, each=tuple(each))

    def as_in_training(self) -> "EncodedForEach":
        return self.of([rows.as_in_training() for rows in self.each])

    def take(self, rows: slice | np.ndarray) -> "EncodedForEach":
        """A scenario changes only the fields that are the first member's, and must not be lost."""
        each = tuple(encoded.take(rows) for encoded in self.each)
        return EncodedForEach(**vars(super().take(rows)), each=each)


@stored("member")
@dataclass(frozen=True)
class Member:
    name: str
    fit: Fit
    weight: float
    score: float = np.nan  # the mean log score of rows that it did not see
    score_error: float = np.nan


@stored("posterior/stacked")
@dataclass(frozen=True)
class Stacked(Posterior):
    members: tuple[Member, ...]
    guessed: bool = False  # type: ignore[misc]

    leave_one_out = None

    @property
    def family(self) -> Family:
        return self.members[0].fit.family

    @property
    def width(self) -> int:
        return sum(member.fit.posterior.width for member in self.members if member.weight)

    @cached_property
    def twins(self) -> list[int]:
        """For each member, the place of the first that has the same columns."""
        digests = [digest(member.fit.encoding.columns) for member in self.members]
        return list(map(digests.index, digests))

    def predictive(self, rows: Encoded) -> Any:
        used = self._used(rows)
        parts = [posterior.predictive(encoded) for posterior, _, encoded in used]
        mixture = stacked(parts, np.array([weight for _, weight, _ in used]))
        return unsure(mixture, self.family, self.members[0].fit.target) if self.guessed else mixture

    def mean(self, rows: Encoded, n_jobs: int | None) -> np.ndarray:
        used = self._used(rows)
        return np.sum([weight * part.mean(encoded, n_jobs) for part, weight, encoded in used], 0)

    def sample(
        self, rows: Encoded, size: int, noise: bool, rng: np.random.Generator, n_jobs: int | None
    ) -> np.ndarray:
        used = self._used(rows)
        counts = rng.multinomial(size, [weight for _, weight, _ in used]).tolist()
        parts = [
            posterior.sample(encoded, count, noise, rng, n_jobs)
            for (posterior, _, encoded), count in zip(used, counts, strict=True)
            if count
        ]
        return rng.permutation(np.concatenate(parts))

    def prior(self, size: int, rng: np.random.Generator) -> "Stacked":
        """The members that have one, in equal shares."""
        share = 1 / sum(not member.fit.posterior.is_stepwise for member in self.members)
        members = tuple(
            replace(member, weight=0.0 if member.fit.posterior.is_stepwise else share)
            for member in self.members
        )
        return Stacked(members).changed(lambda posterior: posterior.prior(size, rng))

    def with_few_draws(self, count: int) -> "Stacked":
        return self.changed(lambda posterior: posterior.with_few_draws(count))

    def drifting(self) -> set[str]:
        return set[str]().union(*(member.fit.posterior.drifting() for member in self.members))

    def summary(self, level: float) -> pd.DataFrame:
        rows = [(member.weight, member.score, member.score_error) for member in self.members]
        names = [member.name for member in self.members]
        table, (low, high) = pd.DataFrame(rows, names, ["weight", "mean", "sd"]), tails(level)
        table["lower"] = table["mean"] + table["sd"] * ndtri(low)
        table["upper"] = table["mean"] + table["sd"] * ndtri(high)
        table.attrs["verdict"] = "mean, sd, lower and upper are of the log score of a held-out row."
        return table.assign(method=[member.fit.outcome.method for member in self.members])

    def draws(self) -> NoReturn:
        raise ValueError("Auto's draws belong to its members: use models_[name].to_datatree().")

    def changed(self, change: Callable[[Posterior], Posterior]) -> "Stacked":
        """In the members that have a weight."""
        members = (
            replace(m, fit=m.fit.with_posterior(change(m.fit.posterior))) if m.weight else m
            for m in self.members
        )
        return Stacked(tuple(members))

    def _used(self, rows: Encoded) -> list[tuple[Posterior, float, Encoded]]:
        assert isinstance(rows, EncodedForEach)
        pairs = zip(self.members, rows.each, strict=True)
        return [(m.fit.posterior, m.weight, encoded) for m, encoded in pairs if m.weight]


@stored("fit/stacked")
@dataclass(frozen=True)
class StackedFit(Fit):
    """Its own encoding, target and fingerprint are those of its first member."""

    @property
    def posterior(self) -> Stacked:
        assert isinstance(self.outcome.posterior, Stacked)
        return self.outcome.posterior

    @property
    def members(self) -> tuple[Member, ...]:
        return self.posterior.members

    @property
    def leader(self) -> tuple[str, Fit]:
        summarised = (member for member in self.members if not member.fit.posterior.is_stepwise)
        heaviest = max(summarised, key=lambda member: member.weight)
        return heaviest.name, heaviest.fit

    @property
    def parts(self) -> list[tuple[float, Fit]]:
        return [(member.weight, member.fit) for member in self.members if member.weight]

    def with_parts(self, change: Callable[[Fit], Fit]) -> Fit:
        members = tuple(replace(member, fit=change(member.fit)) for member in self.members)
        return self.with_posterior(replace(self.posterior, members=members))

    @property
    def grouped(self) -> Fit:
        return max(self.members, key=lambda m: (bool(m.fit.posterior.groupings()), m.weight)).fit

    @property
    def for_effects(self) -> Fit:
        """The model with groups, if it was fitted to have effects of its own. The others then take
        the groups for a fixed set of levels, and don't know that they stand for more."""
        are_named = self.spec.groupings or self.spec.candidates  # type: ignore[attr-defined]
        has_effects = are_named or self.grouped.outcome.correction
        return self.grouped if has_effects and self.grouped.posterior.groupings() else self

    def encode(self, X: Any) -> Encoded:
        inputs = as_inputs(*collected(X))
        self.encoding.locate(inputs, self.spec.name)
        each: list[Encoded] = []
        for member, twin in zip(self.members, self.posterior.twins, strict=True):
            # Members with the same columns differ only in what they make of far-off values.
            is_shared = twin < len(each) and not each[twin].flags[:, OUTSIDE].any()
            each.append(each[twin] if is_shared else member.fit.encode(inputs))
        return EncodedForEach.of(each)

    def changed(self, rows: Encoded, change: Callable[[Encoding, Encoded], Encoded]) -> Encoded:
        assert isinstance(rows, EncodedForEach)
        pairs = zip(self.members, rows.each, strict=True)
        return EncodedForEach.of([change(member.fit.encoding, each) for member, each in pairs])

    def with_targets(self, labelled: Labelled) -> Training:
        return replace(super().with_targets(labelled), rows=self.encode(labelled.inputs))

    def on_fold(self, labelled: Labelled) -> Fit:
        """With the same family, so that the scores of all folds are on one scale."""
        spec: Any = self.spec
        if spec.chooses_family:
            first = self.members[0].fit.spec
            spec = replace(spec, guess=FamilyChoice(first.family, first.zeros))
        return Fit.on_fold(replace(self, spec=spec), labelled)
