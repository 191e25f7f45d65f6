"""The fast path for Gaussian noise and fixed effects: it needs only a summary of the rows."""

from dataclasses import replace

import numpy as np

from credibly.inference.chains import Effort
from credibly.inference.exact.bounded import sample_bounded
from credibly.inference.exact.solve import solve
from credibly.inference.exact.sparse_rows import Summary, reduced
from credibly.inference.exact.spectrum import spectrum_of
from credibly.model.linear import LinearModel
from credibly.model.moments import Moments
from credibly.model.unknown_cells import MOST_CORRELATED
from credibly.posterior.linear.exact import EXPORTED, ExactLinear
from credibly.posterior.linear.spectrum import Spectrum
from credibly.posterior.outcome import Outcome
from credibly.runtime import blas_threads_for


def moments_of(summary: Summary) -> Moments:
    root = reduced(summary).root[:, :-1] if len(summary.mean) <= MOST_CORRELATED + 1 else None
    covariance = None if root is None else root.T @ root / summary.weight
    return Moments(summary.weight, summary.mean[:-1], summary.sd[:-1] ** 2, covariance)


def fit(
    model: LinearModel, summary: Summary, method: str, effort: Effort, rng: np.random.Generator
) -> Outcome:
    assert not model.others, "The summary holds the fixed effects alone."
    if not model.bounded:
        outcome = _closed_form(model, summary, "exact" if method == "auto" else method, effort, rng)
    elif method in ("auto", "mcmc"):
        outcome = sample_bounded(model, reduced(summary), effort, rng)
    else:
        raise ValueError(
            f"Bounded weights have no closed form, and their mode may lie on a bound, so "
            f'method={method!r} can\'t fit them. Use method="auto" or "mcmc".'
        )
    return replace(outcome, row_summary=summary)


def _closed_form(
    model: LinearModel, summary: Summary, method: str, effort: Effort, rng: np.random.Generator
) -> Outcome:
    with blas_threads_for(min(len(summary.mean), int(summary.weight))):
        spectrum, size = spectrum_of(summary, model), np.hypot(summary.mean[-1], summary.sd[-1])
        nodes, evidence = solve(spectrum, model, size, at_mode=method in ("map", "laplace"))
    posterior = ExactLinear(model, spectrum, nodes, mode_only=method == "map")
    outcome = Outcome(posterior, method)
    if _collinear(spectrum, model):
        outcome = outcome.with_notes(
            "Some columns are collinear, so only the prior tells their effects apart."
        )
    if model.noise != 0 and 0 < 1e9 * posterior.noise_scale() < summary.sd[-1]:
        outcome = outcome.with_notes(
            "The rows fit without any noise, to the precision of the arithmetic."
        )
    if nodes.df <= 2:
        outcome = outcome.with_problems(
            "There are too few rows to learn the noise, so predictions have no finite sd. "
            "Add rows, or give noise a value or a prior."
        )
    if method == "mcmc":  # independent draws are the best that any chain could give
        chains, draws = effort.chains or EXPORTED[0], effort.draws or EXPORTED[1]
        outcome = replace(outcome, posterior=posterior.drawn(chains, draws, rng))
    if method == "map":
        return outcome
    tuned = method == "laplace" and (nodes.tau is not None or model.learns_noise)
    caveat = "improper" if evidence is None else "tuned" if tuned else None
    return replace(outcome, log_evidence=evidence, evidence_caveat=caveat)


def _collinear(spectrum: Spectrum, model: LinearModel) -> bool:
    """Whether columns are collinear, beyond a category's levels adding up to one."""
    design, live, values = model.fixed.design, model.fixed.unit > 0, spectrum.singular_values
    levels = {design.sources[j] for j in np.flatnonzero(live) if design.roles[j] == "level"}
    expected = min(live.sum() - len(levels), spectrum.weight - 1, len(values))
    rank = np.count_nonzero(values > 1e-9 * values.max(initial=0))
    return model.fixed.prior.scale is not None and bool(rank < expected)
