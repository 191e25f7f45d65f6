"""What the checks are given: a reference fit, the effects that a reader gets, and some rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from credibly.assess.cautions.reference import Reference
from credibly.model.linear import LinearModel
from credibly.tables.columns import NumberColumn
from credibly.tables.frames import Inputs
from credibly.tables.training import Training
from credibly.words import listed, written

FALSE_ALARM = 0.01  # of each check, on a table that suits its model
# Of a check on a fault that would matter so much that a hint of it should be told.
LIKELY_FALSE_ALARM = 0.04
HARMFUL_RATIO = 1.25  # of an effect's true variance to the stated: 90% intervals then cover 86%
HARMFUL_SHIFT = 0.6  # in sds: they then cover 84%
INTERVAL = 1.645  # sds either side of a 90% interval's middle
MOST_NAMED = 4


class Caution(NamedTuple):
    kind: str
    text: str
    columns: tuple[str, ...]  # of the table, whose effects it concerns
    harm: float  # about how many times too narrow the worst interval is


class Effects(NamedTuple):
    """The coefficients as they are reported, with a category's levels set against one of them."""

    names: list[str]
    sources: list[frozenset[str]]
    matrix: np.ndarray  # (effects, columns): from the regression's coefficients
    mean: np.ndarray
    sd: np.ndarray  # NaN at a mode

    def variance(self, covariance: np.ndarray) -> np.ndarray:
        """Of each effect, were this the covariance of the regression's coefficients."""
        return np.vecdot(self.matrix @ covariance, self.matrix)


@dataclass(frozen=True)
class Case:
    model: LinearModel
    formula: str | None  # in whose terms a remedy is given
    reference: Reference
    effects: Effects
    data: Training
    inputs: Inputs  # the same rows, as they were given
    places: np.ndarray  # theirs in the table
    sampled: float  # the share of the table's rows that they are
    looks: int = 1  # how many such cases the fit has

    def take(self, rows: np.ndarray) -> "Case":
        own = self.reference
        reference = own.regression.take(rows).refitted(own.weights[rows], own.copies[rows])
        taken = {"data": self.data.take(rows), "inputs": self.inputs.take(rows)}
        return replace(self, reference=reference, places=self.places[rows], **taken)  # type: ignore[arg-type]

    def threshold(self, looks: float, chance: float = FALSE_ALARM) -> float:
        """That a standard normal passes upwards by chance, at any of so many looks."""
        return -float(ndtri(chance / max(looks, 1) / self.looks))

    @cached_property
    def variance(self) -> np.ndarray:
        """Of each effect, in the reference fit."""
        return self.effects.variance(self.reference.covariance).clip(1e-300)

    @cached_property
    def sd(self) -> np.ndarray:
        """Of each effect, as the reader gets it."""
        return np.where(self.effects.sd > 0, self.effects.sd, np.sqrt(self.variance))

    @cached_property
    def loadings(self) -> np.ndarray:
        """(rows, effects): an effect's error, in sds, sums these times the residuals."""
        own = self.reference
        size = own.weights / own.copies * np.sqrt(own.information * self.sampled)
        return own.influence @ (self.effects.matrix.T / np.sqrt(self.variance)) * size[:, None]

    @cached_property
    def features(self) -> dict[str, np.ndarray]:
        """The encoded columns of each column of the table."""
        features, values = self.data.encoding.features, np.asfortranarray(self.data.rows.dense())
        places = dict[str, list[int]]()
        for place, feature in enumerate(features):
            if feature.role != "missing":
                places.setdefault(feature.source, []).append(place)
        return {name: values[:, own[0] : own[-1] + 1] for name, own in places.items()}

    @cached_property
    def numbers(self) -> dict[str, np.ndarray]:
        """The table's numeric inputs that vary."""
        columns = (c for c in self.data.encoding.columns if isinstance(c, NumberColumn))
        return {c.name: self.features[c.name][:, 0] for c in columns if c.low < c.high}

    def worst(self, harms: np.ndarray, least: float) -> list[int]:
        """The effects whose harm is above `least`, the worst first."""
        return [j for j in np.argsort(-harms, kind="stable").tolist() if harms[j] > least]

    def named(self, effects: Sequence[int], most: int = MOST_NAMED) -> str:
        return listed([self.effects.names[j] for j in effects], most)

    def caution(self, kind: str, text: str, effects: Sequence[int], harm: float) -> Caution:
        columns = dict.fromkeys(name for j in effects for name in sorted(self.effects.sources[j]))
        return Caution(kind, text, tuple(columns), harm)

    def too_narrow(self, kind: str, cause: str, ratios: np.ndarray, remedy: str) -> Caution | None:
        """`ratios` are of each effect's true variance to the stated."""
        if not (effects := self.worst(ratios, HARMFUL_RATIO)):
            return None
        factor, several = float(ratios[effects[0]]) ** 0.5, len(effects) > 1
        text = (
            f"{cause}, so the interval{'s' * several} of {self.named(effects)} should be "
            f"{'up to' if several else 'about'} {factor:,.1f} times as wide. {remedy}"
        )
        return self.caution(kind, text, effects, factor)

    def adding(self, term: str) -> str:
        """A remedy: what to write, with or without a formula so far."""
        if self.formula:
            return f'Add "{term}" to the formula.'
        joined = term if term.startswith(";") else f" + {term}"
        return f'Fit the formula "{written(self.data.target.name)} ~ .{joined}".'
