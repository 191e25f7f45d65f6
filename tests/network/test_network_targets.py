import numpy as np
import pytest

from credibly.network.targets import choose_warp, resolution, spike


def test_resolution(rng):
    whole = rng.integers(3, 9, size=500) * 1.0
    assert resolution(whole) == pytest.approx(1)
    assert resolution(np.append(whole, 5.01)) == pytest.approx(1, abs=0.02)
    assert resolution(np.round(rng.normal(size=500), 2)) == pytest.approx(0.01, rel=1e-4)
    assert resolution(rng.normal(size=500)) < 1e-3
    assert resolution(np.append(rng.normal(size=500), 1e9)) < 1e-3
    assert resolution(np.ones(5)) == 0


def test_spike(rng):
    y, ones = rng.lognormal(size=400), np.ones(400)
    assert spike(y * (np.arange(400) < 100), ones) == (0, 0.75)
    assert spike(y, ones) is None
    assert spike(rng.binomial(5, 0.5, size=400) * 1.0, ones) is None


def test_the_warp_bends_for_skewed_noise_and_not_for_skewed_inputs(rng):
    x, noise, ones = rng.normal(size=(400, 2)), rng.normal(size=400), np.ones(400)
    y = np.exp(x[:, 0] + 0.7 * noise)
    assert choose_warp(x, y, ones, rng).knots[1] > np.quantile(y, 0.8)
    assert choose_warp(x, y - 5, ones, rng).knots
    assert not choose_warp(x, x[:, 0] ** 2 + noise, ones, rng).knots
    assert not choose_warp(x, 100 + x[:, 0] + noise, ones, rng).knots
