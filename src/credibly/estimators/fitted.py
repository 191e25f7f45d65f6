"""Everything that a fit leaves behind, as plain frozen values."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from credibly.posterior.base import Posterior
from credibly.posterior.diagnostics import Diagnostics
from credibly.storage.state import stored
from credibly.tables.encoding import Encoding
from credibly.tables.targets import Target


@stored("outcome")
@dataclass(frozen=True)
class Outcome:
    """What an inference method found."""

    posterior: Posterior
    method: str
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    notes: tuple[str, ...] = ()
    priors: tuple[str, ...] = ()  # the priors in force, a line each
    log_evidence: float | None = None
    # Why the evidence can't be set against another model's: "improper" or "tuned" priors, or a
    # "rough" approximation. None if it can.
    evidence_caveat: str | None = None
    carried: Any = None  # what `partial_fit` goes on from


@stored("fitted")
@dataclass(frozen=True)
class Fitted:
    encoding: Encoding
    target: Target
    fingerprint: np.ndarray
    outcome: Outcome
    job: Any = None  # how the command line read the file, and the scores that it found


@stored("estimator")
@dataclass(frozen=True)
class SavedEstimator:
    kind: str
    parameters: dict[str, Any]
    fitted: Fitted | None
