"""With no hidden layer the posterior has a closed form, which the chains must find."""

import time
from dataclasses import replace

import numpy as np
import pytest

from credibly.errors import DataError
from credibly.inference.network import mcmc, program
from credibly.inference.network.problem import Effort, Problem
from credibly.model.network_density import Output, Rows, Structure
from credibly.model.network_priors import prior_constants
from credibly.model.priors import Normal
from credibly.posterior.convergence import ess_of_mean
from credibly.runtime import listening

STRUCTURE = Structure((8, 1), "silu", "gaussian")
NOISE = 0.2
SHORT = Effort(chains=2, warmup=300, draws=10, n_jobs=1)


@pytest.fixture
def problem(rng):
    x = rng.normal(size=(8, 60)) + 2 * rng.normal(size=60) + 1
    y = rng.normal(size=8) @ x + NOISE * rng.normal(size=60)
    names, used = list("abcdefgh"), np.ones(8, dtype=bool)
    output = Output(noise_unit=0.0, noise_floor=NOISE)
    constants = prior_constants(
        Normal(scale=1.0),
        STRUCTURE,
        output,
        names=names,
        sources=names,
        used=used,
        bias=True,
        rows=60,
    )
    return Problem(STRUCTURE, constants, Rows(x, y, np.ones(60), np.zeros(60)))


def errors_of(problem, positions):
    """In the exact posterior's whitened axes: means, in standard errors, and the variance."""
    design = np.vstack([problem.rows.x, np.ones(60)])
    precision = np.eye(9) + design @ design.T / NOISE**2
    mean = np.linalg.solve(precision, design @ problem.rows.y / NOISE**2)
    white = (positions[..., :9] - mean) @ np.linalg.cholesky(precision)
    return white.mean(axis=(0, 1)) * np.sqrt(ess_of_mean(white)), white.var(axis=(0, 1))


def test_draws_match_the_exact_posterior(problem, rng):
    means, variances = errors_of(problem, mcmc.sample(problem, Effort(draws=500), rng).positions)
    assert np.abs(means).max() < 4
    # Unadjusted steps inflate a Gaussian's variance by about (4 · energy variance)^(1/3) at most.
    error, bias = np.sqrt(2 / 2000), (4 * mcmc.ENERGY_VARIANCE) ** (1 / 3)
    assert np.all((variances > 1 - 4 * error) & (variances < 1 + bias + 4 * error))


def test_the_check_catches_a_wrong_posterior(problem, rng):
    doubled = problem._replace(rows=problem.rows._replace(weight=np.full(60, 2.0)))
    _, variances = errors_of(problem, mcmc.sample(doubled, Effort(), rng).positions)
    assert variances.max() < 1 - 4 * np.sqrt(2 / 2000)


def jammed(monkeypatch, is_jammed):
    """Make every step wild in the attempts that `is_jammed(attempt number)` picks."""
    real, attempts = mcmc.run_chain, iter(range(99))

    def run_chain(advance, *rest, **options):
        def never_moving(state, metric, tuning, *more):
            _, trace = result = advance(state, metric, tuning, *more)
            wild = trace._replace(energy_errors=np.full(program.BLOCK, np.nan))
            return (state, wild) if tuning.step_size > 0 else result

        return real(never_moving if is_jammed(next(attempts)) else advance, *rest, **options)

    monkeypatch.setattr(mcmc, "run_chain", run_chain)


def test_a_frozen_chain_starts_again(problem, rng, monkeypatch):
    jammed(monkeypatch, lambda attempt: attempt == 0)
    found = mcmc.sample(problem, SHORT, rng)
    assert found.notes == (
        "1 of 2 chains froze or ran away, and started again with shorter steps.",
    )
    assert not found.problems
    assert found.positions.std(axis=1).min() > 0


def test_a_chain_that_stays_frozen_is_left_out_and_reported(problem, rng, monkeypatch):
    jammed(monkeypatch, lambda attempt: attempt < 3)
    found = mcmc.sample(problem, SHORT, rng)
    assert len(found.positions) == 1
    assert "left out" in found.problems[0]


def test_no_sound_chain_is_an_error(problem, rng):
    overflowing = problem._replace(rows=problem.rows._replace(y=np.full(60, 1e30)))
    with pytest.raises(DataError, match="Every chain froze"):
        mcmc.sample(overflowing, SHORT, rng)


def test_other_rows_and_priors_share_the_program(problem):
    fewer = Rows._make(part[..., :17] for part in problem.rows)
    other = Problem(STRUCTURE, replace(problem.constants, layer_spread=np.ones(1)), fewer)
    assert program.compiled_advance(other).func is program.compiled_advance(problem).func


def test_only_a_few_programs_are_kept(problem, monkeypatch):
    monkeypatch.setattr(program, "_programs", type(program._programs)())
    monkeypatch.setattr(program, "_compile", lambda *_: print)
    for width in range(20):
        program.compiled_advance(problem._replace(structure=replace(STRUCTURE, widths=(width, 1))))
    assert len(program._programs) == 8


def test_an_interruption_stops_every_chain(problem, rng):
    fractions = []

    def listener(stage, fraction):
        fractions.append(fraction)
        if len(fractions) == 500:
            raise KeyboardInterrupt

    program.compiled_advance(problem)
    with listening(listener), pytest.raises(KeyboardInterrupt):
        mcmc.sample(problem, Effort(warmup=10**8, n_jobs=2), rng)
    time.sleep(0.5)
    reports = len(fractions)
    time.sleep(0.2)
    assert len(fractions) == reports
