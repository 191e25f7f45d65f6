"""Gaussian linear models, fitted from a summary of their rows."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from credibly.estimators.fitted import Fitted, Outcome
from credibly.estimators.linear.model import LinearModel
from credibly.inference.exact.bounded import sample_bounded
from credibly.inference.exact.solve import solve
from credibly.inference.exact.sparse_rows import Summary, merged, reduced, summary_of_rows
from credibly.model.linear.prior import ImproperError, LinearPrior
from credibly.model.linear.weights import BoundedWeights, HierarchicalWeights
from credibly.model.priors import Flat, Hierarchical, Normal, NormalInverseGamma, Uniform
from credibly.posterior.diagnostics import Diagnostics
from credibly.posterior.gap_scores import MOST_CORRELATED
from credibly.posterior.linear.base import LinearPosterior
from credibly.posterior.linear.design import Design
from credibly.posterior.linear.exact import EXPORTED, ExactLinear
from credibly.posterior.linear.pending import PendingLinear
from credibly.posterior.linear.spectrum import Spectrum
from credibly.runtime import blas_threads_for
from credibly.tables.targets import Target
from credibly.tables.training import Training

SERVED = Normal | NormalInverseGamma | Flat | Uniform | Hierarchical | None


def serves(model: LinearModel) -> bool:
    return model.family == "gaussian" and not model.grouped and isinstance(model.prior, SERVED)


def check(model: LinearModel) -> None:
    if isinstance(model.intercept_prior, Uniform) and not isinstance(model.prior, Uniform | Flat):
        raise ValueError(
            "A Uniform intercept_prior needs prior=Flat() or Uniform(…). With other priors, use "
            "Normal for the intercept."
        )


def infer(model: LinearModel, data: Training, rng: np.random.Generator) -> Outcome:
    design = model.design(data.encoding, model.expansion(data))
    return from_summary(model, design, summary_of(model, design, data), data.target, rng)


def update(
    model: LinearModel,
    earlier: Fitted | None,
    data: Training,
    target: Target,
    rng: np.random.Generator,
) -> Outcome:
    """Go on from `earlier` with the rows `data`. `target` describes all the rows so far."""
    if earlier is None:
        design = model.design(data.encoding, model.expansion(data))
        summary = summary_of(model, design, data)
    else:
        before, posterior = earlier.outcome.carried, earlier.outcome.posterior
        if not isinstance(before, Summary) or not isinstance(posterior, LinearPosterior):
            raise ValueError("The model's arguments have changed since it was fitted: call fit.")
        design = model.design(data.encoding, posterior.design.expansion)
        terms_and_target = sparse.eye_array(len(before.mean) - len(earlier.encoding.features))
        carry = sparse.block_diag([data.encoding.carry(earlier.encoding), terms_and_target])
        summary = merged(before.mapped(sparse.csr_array(carry)), summary_of(model, design, data))
    try:
        return from_summary(model, design, summary, target, rng)
    except ImproperError as error:
        # The first chunks may be too short for a flat prior. They are kept for the next ones.
        pending = PendingLinear(design, _priors(model, design, summary, target), str(error))
        problem = f"The model can't predict yet. {error}"
        return Outcome(
            pending, "exact", Diagnostics((problem,)), evidence_caveat="improper", carried=summary
        )


def summary_of(model: LinearModel, design: Design, data: Training) -> Summary:
    return summary_of_rows(data.rows.values, data.y, data.weights, design.matrix, model.n_jobs)


def from_summary(
    model: LinearModel,
    design: Design,
    summary: Summary,
    target: Target,
    rng: np.random.Generator,
) -> Outcome:
    priors = _priors(model, design, summary, target)
    bounded = isinstance(priors.weights, BoundedWeights) and not priors.weights.flat
    if bounded or (priors.intercept and priors.intercept.bounded):
        outcome = _bounded(model, design, summary, priors, rng)
    else:
        outcome = _closed_form(model, design, summary, priors, rng)
    caveat = outcome.evidence_caveat if priors.proper else "improper"
    return replace(outcome, priors=priors.describe(), evidence_caveat=caveat, carried=summary)


def _priors(model: LinearModel, design: Design, summary: Summary, target: Target) -> LinearPrior:
    root = reduced(summary).root[:, :-1] if len(design.names) <= MOST_CORRELATED else None
    scatter = None if root is None else root.T @ root
    return model.priors(design, summary.mean[:-1], summary.sd[:-1], target, scatter)


def _closed_form(
    model: LinearModel,
    design: Design,
    summary: Summary,
    priors: LinearPrior,
    rng: np.random.Generator,
) -> Outcome:
    method = "exact" if model.method == "auto" else model.method
    with blas_threads_for(min(len(summary.mean), int(summary.weight))):
        spectrum, nodes, evidence = solve(summary, priors, at_mode=method in ("map", "laplace"))
    posterior = ExactLinear(design, priors, spectrum, nodes, mode_only=method == "map")
    notes, problems = [], []
    if _collinear(spectrum, priors, design):
        notes.append("Some columns are collinear, so only the prior tells their effects apart.")
    if priors.noise != 0 and 0 < 1e9 * posterior.noise_scale() < summary.sd[-1]:
        notes.append("The rows fit without any noise, to the precision of the arithmetic.")
    if nodes.df <= 2:
        problems.append(
            "There are too few rows to learn the noise, so predictions have no finite sd. "
            "Add rows, or give noise a value or a prior."
        )
    outcome = Outcome(posterior, method, Diagnostics(tuple(problems)), tuple(notes))
    if method == "mcmc":  # independent draws are the best that any chain could give
        chains, draws = model.chains or EXPORTED[0], model.draws or EXPORTED[1]
        outcome = replace(outcome, posterior=posterior.drawn(chains, draws, rng))
    if method == "map":
        return outcome
    tuned = method == "laplace" and (nodes.tau is not None or not isinstance(priors.noise, float))
    caveat = "improper" if evidence is None else "tuned" if tuned else None
    return replace(outcome, log_evidence=evidence, evidence_caveat=caveat)


def _collinear(spectrum: Spectrum, priors: LinearPrior, design: Design) -> bool:
    """Whether columns are collinear, beyond a category's levels adding up to one."""
    live, strength = priors.scales.unit > 0, spectrum.strength
    levels = {design.sources[j] for j in np.flatnonzero(live) if design.roles[j] == "level"}
    expected = min(live.sum() - len(levels), spectrum.weight - 1, len(strength))
    rank = np.count_nonzero(strength > 1e-9 * strength.max(initial=0))
    return isinstance(priors.weights, HierarchicalWeights) and bool(rank < expected)


def _bounded(
    model: LinearModel,
    design: Design,
    summary: Summary,
    priors: LinearPrior,
    rng: np.random.Generator,
) -> Outcome:
    if model.method not in ("auto", "mcmc"):
        raise ValueError(
            f"Bounded weights have no closed form, and their mode may lie on a bound, so "
            f'method={model.method!r} can\'t fit them. Use method="auto" or "mcmc".'
        )
    posterior, diagnostics = sample_bounded(
        design, reduced(summary), priors, model.chains, model.warmup, model.draws, rng
    )
    return Outcome(posterior, "mcmc", diagnostics)
