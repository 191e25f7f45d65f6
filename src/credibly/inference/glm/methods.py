"""The three methods, which all start from the mode: `map`, `laplace` and `mcmc`."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from credibly.inference.chains import Effort, sample
from credibly.inference.glm.coordinates import Coordinates
from credibly.inference.glm.earlier_rows import EarlierRows
from credibly.inference.glm.independent import Independent
from credibly.inference.glm.laplace import by_laplace
from credibly.inference.glm.mode import MOST_PASSES, Mode, find_mode
from credibly.inference.glm.problem import Problem
from credibly.inference.glm.quadratic import Quadratic
from credibly.inference.glm.rows import Rows
from credibly.inference.glm.split_hmc import SplitHMC
from credibly.inference.kernel import Schedule
from credibly.model.moments import Moments
from credibly.posterior.linear.approximate import LinearMode
from credibly.posterior.linear.draws import LinearDraws
from credibly.posterior.outcome import Outcome
from credibly.runtime import single_threaded_blas

# The chains move as one matrix, so more of them cost less than longer ones.
SCHEDULE = Schedule(chains=8, warmup=150, draws=500)
MANY_PARAMETERS = 1000  # beyond which half as many draws are kept
NOT_FOUND = (
    f'The mode was not found in {MOST_PASSES} steps. Use a narrower prior, or method="mcmc".'
)


def fit(
    problem: Problem,
    moments: Moments,
    rows_in: Callable[[Coordinates], Any],
    method: str,
    effort: Effort,
    rng: np.random.Generator,
    before: Quadratic | None = None,
) -> Outcome:
    """`rows_in` gives the `Rows` in any coordinates. `before` stands for earlier rows."""
    if method == "mcmc":
        problem.require_rows_for_noise(1 + 1e-6)  # the intercept takes one
    with single_threaded_blas:
        rows = rows_in(problem.coordinates)
        latent, one_pass, values = problem.latent, rows.expand, rows.values
        if before is not None:
            earlier = before.in_terms_of(*problem.coordinates.embedding(), dense=not latent.lead)
            latent = latent.started_at(earlier.auxiliary)

            def one_pass(theta: np.ndarray, auxiliary: np.ndarray) -> Quadratic:
                return rows.expand(theta, auxiliary) + earlier.moved(theta, auxiliary)

            def values(theta: np.ndarray, auxiliary: np.ndarray) -> np.ndarray:
                return rows.values(theta, auxiliary) + earlier.at(theta, auxiliary)[0]

        mode = find_mode(latent, one_pass, rough=method == "mcmc")
        if method == "mcmc":
            outcome = _sampled(problem, mode, rows, effort, rng)
        elif method == "laplace":
            outcome = by_laplace(problem, mode, values, effort.draws, rng)
        else:
            point = np.concatenate([mode.theta, mode.hyper])[None, None]
            outcome = Outcome(problem.posterior(point, None, LinearMode), "map")
        summary = EarlierRows.of(problem, moments, mode, rows_in, before)
    outcome = outcome if mode.converged or method == "mcmc" else outcome.with_problems(NOT_FOUND)
    return replace(outcome, row_summary=summary, notes=_notes(problem, mode))


def _sampled(
    problem: Problem, mode: Mode, rows: Rows, effort: Effort, rng: np.random.Generator
) -> Outcome:
    """By split HMC; but where the transport leaves little to correct, by independent proposals."""
    halved = 1 + (problem.reported > MANY_PARAMETERS)
    hmc = SplitHMC.about(mode, rows, SCHEDULE._replace(draws=SCHEDULE.draws // halved), rng)

    def posterior_of(z: np.ndarray) -> LinearDraws:
        return problem.posterior(np.stack([hmc.transport.points(chain) for chain in z]), rng)

    if effort.warmup is None and (independent := Independent.in_place_of(hmc, rng)):
        posterior, diagnostics = sample(independent, posterior_of, problem.reported, effort, rng)
        if independent.covers and (diagnostics.ok or effort.draws):
            return Outcome(posterior, "mcmc", diagnostics)
    posterior, diagnostics = sample(hmc, posterior_of, problem.reported, effort, rng)
    return Outcome(posterior, "mcmc", diagnostics)


def _notes(problem: Problem, mode: Mode) -> tuple[str, ...]:
    model, notes = problem.model, []
    if model.learns_noise and np.exp(mode.hyper[0]) < 10 * problem.noise_floor:
        notes.append(
            "The rows, or most of them, are fitted without any noise, so the noise scale is held "
            f"near {problem.noise_floor:.1g}."
        )
    if model.family.outputs > 1 and model.fixed.prior.mean.any():
        notes.append("The prior's mean is the same for every class, and so has no effect.")
    return tuple(notes)
