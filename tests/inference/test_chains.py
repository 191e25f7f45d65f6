import numpy as np
import pytest
from scipy.signal import lfilter

from credibly.inference.chains import run_chains
from credibly.inference.diagnose import diagnose
from credibly.inference.kernel import DOUBLINGS


def autoregression(rng, rho, chains=4):
    state, calls = rng.normal(size=(chains, 1)), []

    def advance(count, thin):
        nonlocal state
        calls.append((count, thin))
        draws, kept = [], rho**thin
        for _ in range(count):
            state = kept * state + np.sqrt(1 - kept**2) * rng.normal(size=state.shape)
            draws.append(state)
        return np.stack(draws, axis=1)

    return advance, calls


def watch(draws):
    return draws, ["x"]


def test_a_slow_chain_goes_on_in_the_same_memory_until_it_has_converged(rng):
    advance, calls = autoregression(rng, 0.9)
    draws, found = run_chains(advance, watch, None)
    assert found.ok
    assert found.r_hat < 1.01
    assert min(found.ess_bulk, found.ess_tail) > 400
    assert len(calls) > 1
    assert draws.shape == (4, 500, 1)


def test_fixed_draws_are_kept_to_and_the_problem_is_named(rng):
    advance, calls = autoregression(rng, 0.95)
    _, found = run_chains(advance, watch, 100)
    assert calls == [(100, 1)]
    assert "'x'" in found.problems[0]
    assert "Raise draws" in found.problems[0]


def test_sampling_stops_at_the_cap(rng):
    advance, calls = autoregression(rng, 0.99999)
    _, found = run_chains(advance, watch, None)
    assert sum(count * thin for count, thin in calls) == 500 * 2**DOUBLINGS
    assert "not converged" in found.problems[0]


@pytest.mark.parametrize(("shift", "spread"), [(0, 1), (1, 1), (0, 2)])
def test_among_many_parameters_chance_passes_and_one_chain_apart_does_not(rng, shift, spread):
    values = lfilter([0.75**0.5], [1, -0.5], rng.normal(size=(4, 700, 1000)), axis=1)[:, 20:]
    values[0, :, 7] = shift + spread * values[0, :, 7]
    found = diagnose(values, [f"x{j}" for j in range(1000)])
    assert found.r_hat > 1.01
    assert found.ok if (shift, spread) == (0, 1) else "'x7'" in found.problems[0]


def test_a_frozen_chain_is_reported(rng):
    values = rng.normal(size=(4, 500, 2))
    values[2, 100:300] = values[2, 100]
    assert "1 of the 4 chains stood still" in diagnose(values, ["a", "b"]).problems[0]


def test_a_run_may_keep_more_draws_before_it_thins_them(rng):
    advance, calls = autoregression(rng, 0.99999)
    draws, _ = run_chains(advance, watch, None, 100, doublings=2, most_draws=200)
    assert calls == [(100, 1), (100, 1), (100, 2)]
    assert draws.shape == (4, 200, 1)
