"""The evidence p(y | X): how well a model, prior included, predicted the rows before seeing any."""

import math
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from credibly.assess.training_rows import training_rows
from credibly.estimators.base import Estimator
from credibly.estimators.fitted import Outcome
from credibly.estimators.linear.estimators import Linear
from credibly.estimators.linear.joint import MOST_SHRUNK, has_joint_density, joint_density
from credibly.inference.bridge import bridge
from credibly.model.priors import Horseshoe
from credibly.posterior.linear.draws import LinearDraws
from credibly.runtime import progress, single_threaded_blas
from credibly.tables.training import Labelled, Training

LARGEST_ERROR = 0.3  # beyond it, the standard error itself can't be trusted
FEWEST_DRAWS = 100
HELD_OUT = "Held-out scores, from loo or compare, need no evidence."


class NoEvidenceError(ValueError):
    """There is no evidence that could be trusted. The message says why."""


@dataclass(frozen=True)
class Evidence:
    """The log evidence of a model.

    Attributes:
        value: log p(y | X), as a density of the target in its own units.
        standard_error: That of the Monte Carlo estimate: 0 if it is exact, and NaN for an
            approximation whose error is not known.
        method: "exact", "bridge", "laplace (rough)" for a network, or "laplace (tuned scales)".
    """

    value: float
    standard_error: float
    method: str


def evidence(model: Estimator, X: Any, y: Any, sample_weight: Any = None) -> Evidence:
    """The log evidence of a fitted model: exact where possible, otherwise by bridge sampling.

    X, y and `sample_weight` are those of the fit. A linear model that was fitted by `map` or
    `laplace` is sampled first, unless that method tuned its scales. A network is fitted again by
    Laplace's approximation, which is rough.

    Raises:
        ValueError: A prior is improper, the fit or the estimate did not converge, or the rows
            are not those of the fit.
    """
    labelled = Labelled.of(X, y, sample_weight)
    return evidence_of(model, labelled, training_rows(model, labelled))


def evidence_of(model: Estimator, labelled: Labelled, data: Training) -> Evidence:
    def by_method(method: str) -> Outcome:
        if model.method_ == method:
            return model._outcome
        other = clone(model).set_params(method=method, chains=None, warmup=None, draws=None)
        other = other if isinstance(other, Linear) else other.set_params(device="cpu")
        return other._fitted_on(labelled, data.target.classes, data.encoding).outcome

    progress("Weighing the evidence")
    if "method" not in model.get_params(deep=False):
        raise NoEvidenceError("Auto has no evidence of its own: ask one of its models_.")
    if not isinstance(model, Linear):
        if isinstance(model.get_params()["prior"], Horseshoe):
            raise NoEvidenceError(f"Laplace can't serve a network under Horseshoe. {HELD_OUT}")
        return Evidence(_log_evidence(by_method("laplace")), math.nan, "laplace (rough)")
    if not model._posterior.priors.proper or model._posterior.priors.noise == 0:
        raise _improper()
    outcome = model._outcome
    if model.method_ in ("map", "laplace"):
        outcome = by_method("laplace")
        if outcome.evidence_caveat == "tuned":
            _require_converged(outcome)
            return Evidence(_log_evidence(outcome), math.nan, "laplace (tuned scales)")
        if isinstance(outcome.posterior, LinearDraws):
            outcome = by_method("mcmc")
    if outcome.log_evidence is not None:
        return Evidence(outcome.log_evidence, 0.0, "exact")
    _require_converged(outcome)
    assert isinstance(outcome.posterior, LinearDraws)
    return _bridged(outcome.posterior, data, model.n_jobs)


def _bridged(posterior: LinearDraws, data: Training, n_jobs: int | None) -> Evidence:
    if posterior.level.shape[1] < FEWEST_DRAWS:
        raise NoEvidenceError(f"The evidence needs {FEWEST_DRAWS} draws a chain. Raise draws.")
    if not has_joint_density(posterior):
        raise NoEvidenceError(
            f"Under Horseshoe or ARD, the evidence can be estimated for up to {MOST_SHRUNK} "
            f"columns and two classes. {HELD_OUT}"
        )
    draws, log_joint = joint_density(posterior, data, n_jobs)
    # Seeded by the draws, so that one fit always gets one answer, and other seeds get their own.
    rng = np.random.default_rng(zlib.crc32(posterior.weights.tobytes() + posterior.level.tobytes()))
    with single_threaded_blas:
        value, error = bridge(draws, log_joint, rng)
    if not error <= LARGEST_ERROR:
        raise NoEvidenceError(
            f"The estimate of the evidence did not converge (standard error {error:.2g}), as "
            f"happens with very many parameters. Raise draws. {HELD_OUT}"
        )
    return Evidence(value, error, "bridge")


def _log_evidence(outcome: Outcome) -> float:
    if outcome.log_evidence is None:
        raise _improper()
    return outcome.log_evidence


def _improper() -> NoEvidenceError:
    return NoEvidenceError(
        "There is no evidence under an improper prior (Flat, or Uniform without both bounds), or "
        f"without noise. Use proper priors. {HELD_OUT}"
    )


def _require_converged(outcome: Outcome) -> None:
    if problems := outcome.diagnostics.problems:
        raise NoEvidenceError(f"The evidence needs a fit that converged. {' '.join(problems)}")
