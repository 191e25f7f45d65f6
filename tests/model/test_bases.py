import numpy as np
import pandas as pd
import pytest

import credibly as cr


def test_polynomial_coefficients_are_those_of_the_plain_powers(rng):
    X = pd.DataFrame(
        {"a": rng.normal(5, 1, 200), "b": rng.normal(-3, 2, 200), "c": ["u", "v"] * 100}
    )
    y = 1 + 2 * X.a - X.b + 0.5 * X.a**2 + 3 * X.a * X.b + 1e-6 * rng.normal(size=200)
    model = cr.LinearRegressor(basis=cr.Polynomial(2)).fit(X, y)

    assert model.coef_names_ == ["a", "b", "c[u]", "c[v]", "a^2", "a*b", "b^2"]
    np.testing.assert_allclose(model.coef_[[0, 1, 4, 5, 6]], [2, -1, 0.5, 3, 0], atol=1e-4)
    assert model.intercept_ + model.coef_[2] == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("basis", "last"),
    [
        (cr.Polynomial(7), "x^7"),
        (cr.Spline(10), "spline(x)[10]"),
        (cr.Spline([1, 2, 3, 4, 5]), "spline(x)[5]"),
        (cr.RBF(12), "rbf[12]"),
        (cr.ReLU(15), "relu(x - 5.6"),
    ],
)
def test_each_basis_bends_and_is_saved(rng, tmp_path, basis, last):
    X = pd.DataFrame({"x": np.linspace(0, 6, 300)})
    model = cr.LinearRegressor(basis=basis).fit(X, np.sin(X.x) + 0.1 * rng.normal(size=300))
    model.save(tmp_path / "m")

    assert model.coef_names_[-1].startswith(last)
    assert np.sqrt(np.mean((model.predict(X) - np.sin(X.x)) ** 2)) < 0.04
    np.testing.assert_array_equal(
        cr.load(tmp_path / "m").predict_interval(X), model.predict_interval(X)
    )


def test_a_spline_is_straight_beyond_its_range(rng):
    x = rng.uniform(0, 1, (80, 1))
    model = cr.LinearRegressor(basis=cr.Spline()).fit(x, x[:, 0] ** 2 + 0.05 * rng.normal(size=80))
    assert np.diff(model.predict([[2], [3], [4]]), 2) == pytest.approx(0, abs=1e-9)


def test_priors_go_by_coefficient_or_source_column(rng):
    X = pd.DataFrame(
        {"x": rng.normal(size=30), "z": rng.normal(size=30), "city": ["a", "b", "c"] * 10}
    )
    prior = cr.Normal(mean={"city": 7, "city[b]": -7, "x": 2}, scale={"city": 1e-6, "x": 1e-6})
    model = cr.LinearRegressor(prior=prior).fit(X, 50 * X.z + 2 * X.x + [7, -7, 7] * 10)

    np.testing.assert_allclose(model.coef_, [2, 50, 7, -7, 7], atol=1e-4)
    assert "city[b] ~ Normal(mean -7, sd 1e-06)" in repr(model.summary())
    with pytest.raises(ValueError, match="Did you mean 'city'"):
        cr.LinearRegressor(prior=cr.Normal(scale={"citi": 1})).fit(X, X.z)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: cr.Polynomial(0), "degree must be a whole number"),
        (lambda: cr.Normal(scale=-1), "can't be below 0"),
        (lambda: cr.Normal(scale=1, covariance=1), "not both"),
        (lambda: cr.Uniform(1, 0), "above its high"),
        (lambda: cr.HalfCauchy(0), "positive"),
        (lambda: cr.LinearRegressor(basis=cr.Polynomial(6)).fit(np.eye(40), range(40)), "limit"),
        (
            lambda: cr.LinearRegressor(prior=cr.Normal([1, 2])).fit(np.eye(3), range(3)),
            "has 3 coef",
        ),
        (
            lambda: cr.LinearRegressor(prior="ridge").fit(np.eye(3), range(3)),
            "prior must be one of",
        ),
        (lambda: cr.LinearRegressor(noise=-1).fit(np.eye(3), range(3)), "noise must be"),
    ],
)
def test_bad_values_are_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_values_compare_by_content():
    assert cr.Normal([1, 2], {"a": 1}) == cr.Normal(np.array([1.0, 2.0]), {"a": 1.0})
    assert len({cr.Flat(), cr.Flat(), cr.Hierarchical(), cr.Normal(), cr.Normal(0)}) == 3
    assert repr(cr.Normal.from_penalty(2)) == "Normal(scale=0.5)"
