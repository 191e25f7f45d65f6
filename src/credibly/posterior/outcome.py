"""What an inference method gives back."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from credibly.posterior.base import Posterior
from credibly.posterior.diagnostics import Diagnostics, with_cautions, with_problems
from credibly.storage.state import stored
from credibly.tables.training import Training


@stored("outcome", completed=None)
@dataclass(frozen=True)
class Outcome:
    posterior: Posterior
    method: str
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    notes: tuple[str, ...] = ()
    priors: tuple[str, ...] = ()  # the priors in force, a line each
    log_evidence: float | None = None
    # Why the evidence can't be set against another model's: "improper" or "tuned" priors, or a
    # "rough" approximation. None if it can.
    evidence_caveat: str | None = None
    row_summary: Any = None  # what `partial_fit` goes on from
    distinct_rows: np.ndarray | None = None  # a key for each, while they are few: to tell copies
    # Each smooth's effective degrees of freedom.
    edf: dict[str, float] = field(default_factory=dict)
    digests: tuple[int, ...] = ()  # of the chunks that an updated model learnt: to tell one again
    # Where cells were imputed: some of the completed tables, until the effects have been checked.
    completed: tuple[Training, ...] = ()

    def with_notes(self, *notes: str) -> "Outcome":
        return replace(self, notes=(*self.notes, *notes))

    def with_cautions(self, cautions: Any = (), unchecked: Any = ()) -> "Outcome":
        return replace(self, diagnostics=with_cautions(self.diagnostics, cautions, unchecked))

    def with_problems(self, *problems: str) -> "Outcome":
        return replace(self, diagnostics=with_problems(self.diagnostics, *problems))
