"""Run a method on a network that is set up, and keep what it found."""

import importlib
from dataclasses import replace

import numpy as np

from credibly.estimators.fitted import Outcome
from credibly.estimators.network.setup import Setup
from credibly.inference.network.laplace import draws_around
from credibly.inference.network.mode import find_modes
from credibly.inference.network.problem import Effort
from credibly.model.network.density import parameters
from credibly.posterior.diagnostics import Diagnostics
from credibly.posterior.network.diagnostics import diagnose
from credibly.posterior.network.draws import NetworkPosterior
from credibly.posterior.network.linearised import LinearisedPosterior
from credibly.runtime import single_threaded_blas

AT_MODE = ("map", "laplace")
# Each is a module with `sample(problem, effort, rng)`. It is imported, with JAX, when it runs.
SAMPLERS = ("mcmc", "nuts", "minibatch")
MINIBATCH_ROWS = 25_000  # distinct rows from which "auto" takes minibatches

_DIAGNOSED_ROWS = 128


def run_method(method: str, setup: Setup, effort: Effort, rng: np.random.Generator) -> Outcome:
    if method == "auto":
        method = "minibatch" if len(setup.y) >= MINIBATCH_ROWS else "mcmc"
    return (_at_mode if method in AT_MODE else _sampled)(method, setup, effort, rng)


def _sampled(method: str, setup: Setup, effort: Effort, rng: np.random.Generator) -> Outcome:
    sampler = importlib.import_module(f"credibly.inference.network.{method}")
    found = sampler.sample(setup.problem, effort, rng)
    posterior = NetworkPosterior.of_positions(setup.model, found.positions)
    checked = rng.permutation(len(setup.y))[:_DIAGNOSED_ROWS]
    with single_threaded_blas:
        diagnostics = diagnose(posterior, setup.rows.take(checked), setup.y[checked])
    diagnostics = replace(diagnostics, problems=(*diagnostics.problems, *found.problems))
    return Outcome(posterior, method, diagnostics, found.notes)


def _at_mode(method: str, setup: Setup, effort: Effort, rng: np.random.Generator) -> Outcome:
    model, modes = setup.model, find_modes(setup.problem, effort, rng)
    best = modes[0]
    layers = tuple(parameters(model.structure, model.constants, best.position, np).layers)
    problems: tuple[str, ...] = ()
    if not all(mode.converged for mode in (modes if method == "map" else [best])):
        problems += (
            "The search for the mode was still climbing when it stopped. Use a narrower prior or "
            'fewer hidden units, or method="mcmc".',
        )
    learns_noise = model.structure.family is not None and model.structure.family.has_scale
    learns_noise = learns_noise and model.constants.output.noise_unit > 0
    rows = setup.problem.rows.weight.sum()
    if learns_noise and best.curvature.full and best.curvature.determined().sum() > 0.9 * rows:
        problems += (
            "The mode passes through nearly every row, so it can't tell the noise from the signal. "
            'Use method="mcmc", or give noise.',
        )
    if method == "map":
        positions = np.array([mode.position for mode in modes])[:, None]
        ensemble = NetworkPosterior.of_positions(model, positions, float)
        diagnostics = Diagnostics(problems, chains=len(modes))
        return Outcome(replace(ensemble, mode=layers), method, diagnostics)

    with single_threaded_blas:
        positions = draws_around(best, effort.draws, rng)[None]
    notes = (
        "The network is too large for its whole curvature, so only the last layer is uncertain.",
    )
    jacobian = setup.problem.rows.weight @ model.warp.log_slope(setup.y)
    return Outcome(
        replace(LinearisedPosterior.of_positions(model, positions), mode=layers),
        method,
        Diagnostics(problems),
        () if best.curvature.full else notes,
        log_evidence=float(best.log_evidence + jacobian),
        evidence_caveat="rough",
    )
