"""The evidence of a linear model: exact, from tuned scales, or by bridge sampling."""

import math
import zlib

import numpy as np

from credibly.fitting.engines import AT_MODE
from credibly.fitting.pipeline import SingleSpec
from credibly.fitting.rows import observations
from credibly.inference.bridge import bridge
from credibly.inference.joint import MOST_SHRUNK, has_joint_density, joint_density
from credibly.posterior.evidence import HELD_OUT, IMPROPER, Evidence, NoEvidenceError
from credibly.posterior.fit import Fit
from credibly.posterior.linear.base import LinearPosterior
from credibly.posterior.linear.draws import LinearDraws
from credibly.runtime import single_threaded_blas
from credibly.tables.training import Labelled, Training

LARGEST_ERROR = 0.3  # of the log evidence. Beyond it, the standard error itself can't be trusted.
FEWEST_DRAWS = 100


def linear_evidence(spec: SingleSpec, fit: Fit, labelled: Labelled, data: Training) -> Evidence:
    """A fit at the mode is sampled first, unless its scales were tuned."""
    assert isinstance(fit.posterior, LinearPosterior)
    if not fit.posterior.model.proper or fit.posterior.noiseless:
        raise NoEvidenceError(IMPROPER)
    outcome = fit.outcome
    if spec.model.missing_rule == "impute" and data.rows.unknowns:
        raise NoEvidenceError(f"A fit that imputes missing cells has no evidence. {HELD_OUT}")
    if outcome.method in AT_MODE:
        outcome = spec.outcome_by("laplace", fit, labelled)
        if outcome.evidence_caveat != "tuned" and isinstance(outcome.posterior, LinearDraws):
            outcome = spec.outcome_by("mcmc", fit, labelled)
    tuned, value = outcome.evidence_caveat == "tuned", outcome.log_evidence
    if (tuned or value is None) and (problems := outcome.diagnostics.problems):
        raise NoEvidenceError(f"The evidence needs a fit that converged. {' '.join(problems)}")
    if value is None:
        assert isinstance(outcome.posterior, LinearDraws)
        return _bridged(outcome.posterior, data, spec.n_jobs)
    if tuned:
        return Evidence(value, math.nan, "laplace (tuned scales)")
    return Evidence(value, 0.0, "exact")


def _bridged(posterior: LinearDraws, data: Training, n_jobs: int | None) -> Evidence:
    if posterior.shape[1] < FEWEST_DRAWS:
        raise NoEvidenceError(f"The evidence needs {FEWEST_DRAWS} draws a chain. Raise draws.")
    if not has_joint_density(posterior):
        raise NoEvidenceError(
            f"Under Horseshoe, the evidence can be estimated for up to {MOST_SHRUNK} "
            f"columns and two classes. {HELD_OUT}"
        )
    draws, log_joint = joint_density(posterior, observations(posterior.model, data), n_jobs)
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
