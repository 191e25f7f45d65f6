"""A Pipeline as a fit of the table's own columns, so that questions can be about those."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from credibly.model.families import Family
from credibly.posterior.base import Draws, Sampled
from credibly.posterior.fit import Fit
from credibly.posterior.pipelines import PipelineFit, fit_through_steps
from credibly.tables.decode import Decoder
from credibly.tables.encoded import Encoded
from credibly.tables.encoding import Encoding
from credibly.tables.frames import Inputs


def fit_to_ask(model: Any, inputs: Inputs) -> Fit:
    """`fit_of`. For a Pipeline, its columns and their levels are those of `inputs`."""
    fit = fit_through_steps(model)
    if not isinstance(fit, PipelineFit):
        return fit
    return BeforeSteps.of(fit.last.for_effects, fit.steps, Decoder.of(inputs))


@dataclass(frozen=True)
class ThroughSteps(Sampled):
    """The posterior of the last step, for rows of the table, which `read` transforms."""

    last: Any
    read: Callable[[Encoded], Encoded]

    @property
    def family(self) -> Family:
        return self.last.family

    @property
    def width(self) -> int:
        return self.last.width

    @property
    def size(self) -> int:
        return self.last.size

    @property
    def work(self) -> float:
        return self.last.work

    def predictive(self, rows: Encoded) -> Any:
        return self.last.predictive(self.read(rows))

    def mean(self, rows: Encoded, n_jobs: int | None) -> np.ndarray:
        return self.last.mean(self.read(rows), n_jobs)

    def with_family(self, family: Family) -> "ThroughSteps":
        return replace(self, last=self.last.with_family(family))

    def for_scenarios(self) -> "ThroughSteps":
        return replace(self, last=self.last.for_scenarios())

    def with_few_draws(self, count: int) -> "ThroughSteps":
        return replace(self, last=self.last.with_few_draws(count))

    def some_draws(self, chosen: np.ndarray, joint_seed: int | None) -> "ThroughSteps":
        return replace(self, last=self.last.some_draws(chosen, None))

    def expected_at_once(self, rows: Encoded, shares: np.ndarray) -> np.ndarray | None:
        is_linear = self.family.mean_is_eta and self.last.has_coefficients
        return self.last.expected_at_once(self.read(rows), shares) if is_linear else None

    def in_other_groups(self, rng: np.random.Generator) -> list[Sampled]:
        return [replace(self, last=other) for other in self.last.in_other_groups(rng)]

    def grouping_columns(self) -> set[str]:
        return self.last.grouping_columns()

    def columns(self, encoding: Encoding) -> pd.DataFrame:
        return pd.DataFrame({"source": encoding.column_names, "importance": 1.0})

    def summary(self, level: float) -> pd.DataFrame:
        return self.last.summary(level)

    def draws(self) -> Draws:
        return self.last.draws()

    def prior(self, size: int, rng: np.random.Generator) -> "ThroughSteps":
        return replace(self, last=self.last.prior(size, rng))


@dataclass(frozen=True, kw_only=True)
class BeforeSteps(Fit):
    """Its encoding is of the table, and its other fields are those of `last`."""

    last: Fit
    steps: Any
    decoder: Decoder

    has_steps = True

    @classmethod
    def of(cls, last: Fit, steps: Any, decoder: Decoder) -> "BeforeSteps":
        posterior = ThroughSteps(last.posterior, partial(_transformed, last, steps, decoder))
        shared = {field.name: getattr(last, field.name) for field in fields(Fit)}
        shared["encoding"] = decoder.encoding
        shared["outcome"] = replace(last.outcome, posterior=posterior)
        return cls(**shared, last=last, steps=steps, decoder=decoder)

    @property
    def parts(self) -> list[tuple[float, Fit]]:
        return [
            (weight, self if part is self.last else self.of(part, self.steps, self.decoder))
            for weight, part in self.last.parts
        ]

    def with_family(self, family: Family) -> Fit:
        return self.of(self.last.with_family(family), self.steps, self.decoder)

    def as_fitted(self, rows: Encoded) -> Encoded:
        return _transformed(self.last, self.steps, self.decoder, rows)


def _transformed(last: Fit, steps: Any, decoder: Decoder, rows: Encoded) -> Encoded:
    return last.encode(steps.transform(decoder.table(rows)))
