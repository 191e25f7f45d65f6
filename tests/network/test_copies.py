import numpy as np
import pytest

from credibly.network.copies import copy_discount, distinct_rows, near_copy_discount


def discount(X, y, weights=None):
    return copy_discount(distinct_rows(X, y, np.ones(len(y)) if weights is None else weights))


def test_copies_and_weights_are_discounted_alike(rng):
    X, y = rng.normal(size=(50, 2)), rng.normal(size=50)
    assert discount(X, y) == 1
    assert discount(np.tile(X, (3, 1)), np.tile(y, 3)) == pytest.approx(1 / 3)
    assert discount(X, y, np.full(50, 3.0)) == pytest.approx(1 / 3)
    assert discount(X, y, np.full(50, 0.5)) == 1


def test_repeats_on_a_coarse_design_are_real(rng):
    X = rng.integers(6, size=(2000, 2)) * 1.0
    assert discount(X, np.round(X[:, 0] + rng.normal(size=2000))) == 1
    assert discount(X, (rng.random(2000) < 0.02) * 1.0) == 1


@pytest.mark.parametrize("columns", [1, 2, 8])
def test_near_copies_are_counted_and_ordinary_rows_are_not(columns, rng):
    X = rng.normal(size=(200, columns))
    y = X[:, 0] + 0.3 * rng.normal(size=200)
    assert near_copy_discount(X, y) == near_copy_discount(X, X[:, 0]) == 1
    near = np.repeat(X, 4, axis=0) + 0.002 * rng.normal(size=(800, columns))
    assert near_copy_discount(near, np.repeat(y, 4)) == pytest.approx(0.25, abs=0.1)


def test_replicates_with_little_noise_are_not_near_copies(rng):
    X = np.repeat(rng.normal(size=(60, 3)), 4, axis=0)
    assert near_copy_discount(X, X[:, 0] + 0.001 * rng.normal(size=240)) == 1
