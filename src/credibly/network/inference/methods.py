"""The methods for a network: at a mode, or by one of the samplers."""

import importlib
from dataclasses import replace

import numpy as np

from credibly.inference.chains import Effort
from credibly.network.inference.laplace import draws_around
from credibly.network.inference.mode import find_modes
from credibly.network.inference.problem import Found, Problem
from credibly.network.model.density import parameters
from credibly.network.model.model import NetworkModel
from credibly.network.posterior.draws import NetworkPosterior
from credibly.network.posterior.linearised import LinearisedPosterior
from credibly.posterior.diagnostics import Diagnostics
from credibly.posterior.outcome import Outcome
from credibly.runtime import forked_from_jax, single_threaded_blas

AT_MODE = ("map", "laplace")
# Each is a module with `sample(problem, effort, rng)`. It is imported, with JAX, when it runs.
SAMPLERS = ("mcmc", "nuts", "minibatch")


def sampled(method: str, problem: Problem, effort: Effort, rng: np.random.Generator) -> Found:
    if forked_from_jax():
        raise ValueError(
            "A network can't be sampled in a fork of a process that has already run JAX: it would "
            'hang. Start workers with multiprocessing.get_context("spawn"), or through joblib.'
        )
    sampler = importlib.import_module(f"credibly.network.inference.{method}")
    return sampler.sample(problem, effort, rng)


def at_mode(
    method: str,
    model: NetworkModel,
    problem: Problem,
    effort: Effort,
    rng: np.random.Generator,
    log_jacobian: float,
) -> Outcome:
    """`log_jacobian` takes the evidence from the network's scale to the target's."""
    modes = find_modes(problem, effort, rng)
    best, problems = modes[0], list[str]()
    layers = tuple(parameters(model.structure, model.constants, best.position, np).layers)
    if not all(mode.converged for mode in (modes if method == "map" else [best])):
        problems.append(
            "The search for the mode was still climbing when it stopped. Use a narrower prior or "
            'fewer hidden units, or method="mcmc".'
        )
    learns_noise = model.family.has_noise and model.constants.output.noise_unit > 0
    rows = problem.rows.weight.sum()
    if learns_noise and best.hessian.full and best.hessian.determined().sum() > 0.9 * rows:
        problems.append(
            "The mode passes through nearly every row, so it can't tell the noise from the signal. "
            'Use method="mcmc", or give noise.'
        )
    if method == "map":
        positions = np.array([mode.position for mode in modes])[:, None]
        ensemble = replace(NetworkPosterior.of_positions(model, positions, float), mode=layers)
        return Outcome(ensemble, method, Diagnostics.of(problems, chains=len(modes)))
    with single_threaded_blas:
        positions = draws_around(best, effort.draws, rng)[None]
    note = "The network is too large for its whole Hessian, so only the last layer is uncertain."
    outcome = Outcome(
        replace(LinearisedPosterior.of_positions(model, positions), mode=layers),
        method,
        Diagnostics.of(problems),
        log_evidence=float(best.log_evidence + log_jacobian),
        evidence_caveat="rough",
    )
    return outcome if best.hessian.full else outcome.with_notes(note)
