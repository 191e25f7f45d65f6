"""What an inference method gives back."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from credibly.posterior.base import Posterior
from credibly.posterior.blocks import tails
from credibly.posterior.correction import Correction
from credibly.posterior.diagnostics import (
    Diagnostics,
    Message,
    messages_of,
    texts_of,
    with_messages,
)
from credibly.storage.state import stored
from credibly.tables.training import Training


@stored("outcome", completed=None)
@dataclass(frozen=True)
class Outcome:
    posterior: Posterior
    method: str
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    priors: tuple[str, ...] = ()  # the priors in force, a line each
    log_evidence: float | None = None
    # Why the evidence can't be set against another model's: "improper" or "tuned" priors, or a
    # "rough" approximation. None if it can.
    evidence_caveat: str | None = None
    row_summary: Any = None  # what `partial_fit` goes on from
    distinct_rows: np.ndarray | None = None  # a key for each, while they are few: to tell copies
    # Each smooth's effective degrees of freedom.
    edf: dict[str, float] = field(default_factory=dict)
    shares: dict[str, np.ndarray] = field(default_factory=dict)  # draws: R², and of the variance
    digests: tuple[int, ...] = ()  # of the chunks that an updated model learnt: to tell one again
    # Where cells were imputed: some of the completed tables, until the effects have been checked.
    completed: tuple[Training, ...] = ()
    correction: Correction | None = None  # of the effects
    why_uncorrected: str = "an earlier release fitted it, or it has seen no rows"

    @property
    def notes(self) -> tuple[str, ...]:
        return texts_of("note", self.diagnostics.messages)

    def shares_at(self, level: float) -> dict[str, list[float]]:
        """The median and the interval of each."""
        return {k: np.quantile(v, [0.5, *tails(level)]).tolist() for k, v in self.shares.items()}

    def with_messages(self, messages: Iterable[Message]) -> "Outcome":
        return replace(self, diagnostics=with_messages(self.diagnostics, messages))

    def with_notes(self, *notes: str) -> "Outcome":
        return self.with_messages(messages_of("note", notes))

    def with_problems(self, *problems: str) -> "Outcome":
        return self.with_messages(messages_of("problem", problems))

    @property
    def uncorrected(self) -> str:
        """A sentence, for where there is no correction to use."""
        return (
            "The effects are the model's own figures and no findings, since "
            f"{self.why_uncorrected}. They trust its prior, its family and its noise."
        )
