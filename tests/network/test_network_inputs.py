import numpy as np
import pytest

import credibly as cr
from credibly.network.model.inputs import InputScaling


def scaling_of(values):
    return InputScaling.of(values, np.ones(len(values)))


def test_units_do_not_matter(rng):
    values = rng.lognormal(size=(100, 3))
    moved = values * [1e6, 1e-6, 1] + [0, 0, 1e6]
    expected = scaling_of(values).inputs(values)
    np.testing.assert_allclose(scaling_of(moved).inputs(moved), expected, atol=1e-8)


def test_a_wild_value_neither_squashes_the_rest_nor_stays_wild(rng):
    values = np.append(rng.normal(size=199), 1e6)[:, None]
    x = scaling_of(values).inputs(values)[0]
    assert 0.9 < x[:-1].std() < 1.15
    assert x[-1] < 20


def test_rare_levels_and_constants_stay_small():
    values = np.column_stack([np.arange(1000) == 0, np.full(1000, 0.1)])
    scaling = scaling_of(values)
    assert np.abs(scaling.inputs(values)).max(axis=1)[:2].round(2).tolist() == [2.0, 0.0]
    assert scaling.sd[1] == 0


def test_without_standardising_values_go_in_as_they_are(rng):
    values = 100 * rng.normal(size=(10, 2))
    np.testing.assert_array_equal(scaling_of(values).as_given().inputs(values)[:2], values.T)


def test_laplace_widens_a_missing_cell_by_its_ramps_too(rng):
    X = rng.lognormal(0, 0.6, (300, 2))
    y = 2 * np.log(X[:, 0]) + 0.2 * rng.normal(size=300)
    model = cr.NetworkRegressor(method="laplace", hidden=(), knots=3, random_state=0).fit(X, y)
    slope = np.polyfit(X[:, 0], y, 1)[0]  # an unknown cell moves along the line that fits best
    sd = model.predict_dist(np.array([[np.nan, 1.0]])).std()[0]
    assert sd == pytest.approx(np.hypot(slope * X[:, 0].std(), 0.2), rel=0.2)
