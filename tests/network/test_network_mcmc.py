"""With no hidden layer the posterior has a closed form, which the chains must find."""

import pickle
import time
from dataclasses import replace

import jax
import joblib
import numpy as np
import pytest

from credibly.errors import DataError
from credibly.inference.chains import Effort
from credibly.model.families import FAMILIES
from credibly.model.priors import Normal
from credibly.network.inference import kernel, mcmc, nuts, program, tuner
from credibly.network.inference.problem import LogPosterior
from credibly.network.model.density import Output, RowArrays, Structure
from credibly.network.model.priors import prior_constants
from credibly.posterior.convergence import ess_of_mean
from credibly.runtime import listening

STRUCTURE = Structure((8, 1), "silu", FAMILIES["gaussian"])
NOISE = 0.2
SHORT = Effort(chains=2, warmup=300, draws=10, n_jobs=1)


@pytest.fixture
def problem(rng):
    return linear_problem(60, rng)


@pytest.fixture
def batched(monkeypatch):
    """The GPU's way of working, on the CPU."""
    monkeypatch.setattr(program, "gpu_for", lambda *_: jax.devices("cpu")[0])


def linear_problem(size, rng):
    x = rng.normal(size=(8, size)) + 2 * rng.normal(size=size) + 1
    y = rng.normal(size=8) @ x + NOISE * rng.normal(size=size)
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
        rows=size,
    )
    return LogPosterior(STRUCTURE, constants, RowArrays(x, y, np.ones(size), np.zeros(size)))


def errors_of(problem, positions):
    """In the exact posterior's whitened axes: means, in standard errors, and the variance."""
    design = np.vstack([problem.rows.x, problem.rows.weight > 0])
    precision = np.eye(9) + design @ design.T / NOISE**2
    mean = np.linalg.solve(precision, design @ problem.rows.y / NOISE**2)
    white = (positions[..., :9] - mean) @ np.linalg.cholesky(precision)
    return white.mean(axis=(0, 1)) * np.sqrt(ess_of_mean(white)), white.var(axis=(0, 1))


def assert_right(problem, positions, bias):
    """Means and variances are within 4 standard errors, beyond a share `bias` of the variance."""
    means, variances = errors_of(problem, positions)
    squares = (positions[..., :9] - positions[..., :9].mean(axis=(0, 1))) ** 2
    error = np.sqrt(2 / min(ess_of_mean(squares).min(), squares[..., 0].size))
    assert error < 0.1
    assert np.abs(means).max() < 4
    assert np.all((variances > 1 - 4 * error) & (variances < 1 + bias + 4 * error))


# Unadjusted steps inflate a Gaussian's variance by about this share at most.
BIAS = (4 * tuner.ENERGY_VARIANCE) ** (1 / 3)


def test_draws_match_the_exact_posterior(problem, rng):
    assert_right(problem, mcmc.sample(problem, Effort(draws=500), rng).positions, BIAS)


@pytest.mark.usefixtures("batched")
def test_so_do_batched_chains_on_untiled_rows(rng):
    problem = linear_problem(700, rng)
    assert_right(problem, mcmc.sample(problem, Effort(draws=300), rng).positions, BIAS)


def test_so_do_minibatches_of_sorted_rows(rng):
    problem = linear_problem(10_000, rng)
    order = np.argsort(problem.rows.y)
    problem = problem.take(order)
    found = mcmc.sample_minibatches(problem, Effort(chains=2, draws=600), rng)
    assert_right(problem, found.positions, BIAS)


@pytest.mark.slow
@pytest.mark.usefixtures("batched")
def test_so_do_batched_minibatches(rng):
    problem = linear_problem(10_000, rng)
    assert_right(problem, mcmc.sample_minibatches(problem, Effort(draws=400), rng).positions, BIAS)


@pytest.mark.slow
def test_nuts_has_no_bias(problem, rng):
    found = nuts.sample(problem, Effort(chains=2, draws=1000), rng)
    assert not found.problems
    assert_right(problem, found.positions, 0)


def test_nuts_reports_divergences(problem, rng, monkeypatch):
    monkeypatch.setattr(nuts, "FIRST_STEP", 10.0)
    found = nuts.sample(problem, Effort(chains=1, warmup=0, draws=10), rng)
    assert "10 of 10 steps of NUTS diverged" in found.problems[0]


def test_the_check_catches_a_wrong_posterior(problem, rng):
    doubled = problem._replace(rows=problem.rows._replace(weight=np.full(60, 2.0)))
    _, variances = errors_of(problem, mcmc.sample(doubled, Effort(), rng).positions)
    assert variances.max() < 1 - 4 * np.sqrt(2 / 2000)


def jammed(monkeypatch, is_jammed):
    """Make every step wild in the attempts that `is_jammed(attempt number)` picks."""
    real, attempts = tuner.Tuner.__init__, iter(range(99))

    def jam(self, *arguments):
        real(self, *arguments)
        if is_jammed(next(attempts)):
            self.most_error = 1e-30

    monkeypatch.setattr(tuner.Tuner, "__init__", jam)


@pytest.mark.parametrize("together", [False, True])
def test_a_frozen_chain_starts_again(problem, rng, monkeypatch, request, together):
    if together:
        request.getfixturevalue("batched")
    jammed(monkeypatch, lambda attempt: attempt == 0)
    found = mcmc.sample(problem, SHORT, rng)
    assert found.notes == ["1 of 2 chains froze or ran away, and started again with shorter steps."]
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


def test_other_rows_priors_and_minibatches_share_the_program(problem, rng, monkeypatch):
    mcmc.sample(problem, SHORT, rng)
    monkeypatch.setattr(program, "_compile", lambda *_: pytest.fail("It compiled again."))
    other = linear_problem(20_000, rng)
    other = other._replace(constants=replace(other.constants, layer_log_sd=np.ones(1)))
    assert mcmc.sample_minibatches(other, SHORT, rng).positions.shape[:2] == (2, 10)


def test_only_a_few_programs_are_kept(monkeypatch):
    monkeypatch.setattr(program, "_programs", type(program._programs)())
    for key in range(20):
        program._shared(key, object)
    assert list(program._programs) == list(range(12, 20))


def test_a_program_pickles_without_its_compiled_code(problem):
    copy = pickle.loads(pickle.dumps(program.Program(kernel.advance, problem, "cpu", 512)))
    assert copy._arguments[0] is kernel.advance
    assert not copy._compiled


@pytest.mark.slow
@pytest.mark.parametrize("sampler", [mcmc, nuts])
def test_chains_in_other_processes_give_the_same_draws(problem, sampler):
    distributed = pytest.importorskip("distributed")
    here = sampler.sample(problem, SHORT, np.random.default_rng(0))
    with (
        distributed.Client(n_workers=2, host="127.0.0.1", dashboard_address=None) as client,
        joblib.parallel_config(backend="dask"),
    ):
        there = sampler.sample(problem, SHORT, np.random.default_rng(0))
        assert any(client.run(lambda: len(program._programs)).values())
    np.testing.assert_array_equal(here.positions, there.positions)


def test_the_users_float64_setting_changes_nothing(problem):
    usual = mcmc.sample(problem, SHORT, np.random.default_rng(0))
    with jax.enable_x64():
        wide = mcmc.sample(problem, SHORT, np.random.default_rng(0))
    np.testing.assert_array_equal(usual.positions, wide.positions)


def test_an_interruption_stops_every_chain(problem, rng):
    fractions = []

    def listener(stage, fraction):
        fractions.append(fraction)
        if len(fractions) == 500:
            raise KeyboardInterrupt

    mcmc.sample(problem, SHORT, rng)
    with listening(listener), pytest.raises(KeyboardInterrupt):
        mcmc.sample(problem, Effort(warmup=10**8, n_jobs=2), rng)
    time.sleep(0.5)
    reports = len(fractions)
    time.sleep(0.2)
    assert len(fractions) == reports
