"""All that a linear estimator can do."""

import math
import zlib
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from credibly.batches.base import Batches
from credibly.batches.census import Census
from credibly.estimators.linear import streamed, updating
from credibly.estimators.linear.arguments import AT_MODE, LinearArguments, observations
from credibly.estimators.spec import Fit
from credibly.inference.bridge import bridge
from credibly.inference.joint import MOST_SHRUNK, has_joint_density, joint_density
from credibly.posterior.evidence import HELD_OUT, IMPROPER, Evidence, NoEvidenceError
from credibly.posterior.linear.base import LinearPosterior
from credibly.posterior.linear.draws import LinearDraws
from credibly.runtime import single_threaded_blas
from credibly.storage.state import stored
from credibly.tables.columns import NumberColumn, UnusedColumn, is_empty
from credibly.tables.training import Labelled, Training

FOLD_DRAWS = 125  # predictions settle long before each of thousands of local scales does
LARGEST_ERROR = 0.3  # of the log evidence. Beyond it, the standard error itself can't be trusted.
FEWEST_DRAWS = 100


@stored("spec/linear", is_fold=None, effort_share=None, damps=None, zeros_vary=None)
@dataclass(frozen=True, kw_only=True)
class LinearSpec(LinearArguments):
    updates = True

    @property
    def streams(self) -> bool:
        return self.solves_exactly or not (
            self.shortlists or self.has_others or self.method == "mcmc"
        )

    def streams_rows(self, census: Census) -> bool:
        """Not if cells must be dropped or imputed, or the levels of a number found."""
        columns = [c for c in census.encoding.columns if not isinstance(c, UnusedColumn)]
        if self.missing_rule != "indicator" and any(c.missing and not is_empty(c) for c in columns):
            return False
        factors = (
            {v.inner.value for v in self.written.variables if v.is_factor} if self.written else ()
        )
        return not any(isinstance(c, NumberColumn) and c.name in factors for c in columns)

    def fit_batches(self, batches: Batches, census: Census) -> Fit:
        return streamed.fit_batches(self, batches, census)

    def update(self, earlier: Fit | None, labelled: Labelled, classes: Any = None) -> Fit:
        return updating.update(self, earlier, labelled, classes)

    def for_a_fold(self) -> Self:
        slow = self.shortlists and self.method not in AT_MODE
        return replace(self, is_fold=True, draws=self.draws or (FOLD_DRAWS if slow else None))

    def evidence(self, fit: Fit, labelled: Labelled, data: Training) -> Evidence:
        """A fit at the mode is sampled first, unless its scales were tuned."""
        assert isinstance(fit.posterior, LinearPosterior)
        if not fit.posterior.model.proper or fit.posterior.noiseless:
            raise NoEvidenceError(IMPROPER)
        outcome = fit.outcome
        if self.missing_rule == "impute" and data.rows.unknowns:
            raise NoEvidenceError(f"A fit that imputes missing cells has no evidence. {HELD_OUT}")
        if outcome.method in AT_MODE:
            outcome = self.outcome_by("laplace", fit, labelled)
            if outcome.evidence_caveat != "tuned" and isinstance(outcome.posterior, LinearDraws):
                outcome = self.outcome_by("mcmc", fit, labelled)
        tuned, value = outcome.evidence_caveat == "tuned", outcome.log_evidence
        if (tuned or value is None) and (problems := outcome.diagnostics.problems):
            raise NoEvidenceError(f"The evidence needs a fit that converged. {' '.join(problems)}")
        if value is None:
            assert isinstance(outcome.posterior, LinearDraws)
            return self._bridged(outcome.posterior, data)
        if tuned:
            return Evidence(value, math.nan, "laplace (tuned scales)")
        return Evidence(value, 0.0, "exact")

    def _bridged(self, posterior: LinearDraws, data: Training) -> Evidence:
        if posterior.shape[1] < FEWEST_DRAWS:
            raise NoEvidenceError(f"The evidence needs {FEWEST_DRAWS} draws a chain. Raise draws.")
        if not has_joint_density(posterior):
            raise NoEvidenceError(
                f"Under Horseshoe or ARD, the evidence can be estimated for up to {MOST_SHRUNK} "
                f"columns and two classes. {HELD_OUT}"
            )
        draws, log_joint = joint_density(
            posterior, observations(posterior.model, data), self.n_jobs
        )
        # Seeded by the draws, so that one fit always gets one answer, and each seed its own.
        rng = np.random.default_rng(zlib.crc32(posterior.parameters()[0].tobytes()))
        with single_threaded_blas:
            value, error = bridge(draws, log_joint, rng)
        if not error <= LARGEST_ERROR:
            raise NoEvidenceError(
                f"The estimate of the evidence did not converge (standard error {error:.2g}), as "
                f"happens with very many parameters. Raise draws. {HELD_OUT}"
            )
        return Evidence(value, error, "bridge")
