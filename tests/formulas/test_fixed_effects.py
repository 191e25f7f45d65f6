"""Formulas with fixed effects alone, against least squares and closed forms."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import credibly as cr


@pytest.fixture
def table(rng):
    table = pd.DataFrame({"x": rng.uniform(1, 4, 90), "z": rng.normal(size=90)})
    table["g"] = rng.choice(["a", "b", "c"], 90)
    return table.assign(y=table["x"] * (table["g"] == "b") + table["z"] ** 2 + rng.normal(size=90))


def by_hand(rows):
    x, z, b, c = rows["x"], rows["z"], rows["g"] == "b", rows["g"] == "c"
    return np.column_stack([x**0, b, c, np.log(x), z, z**2 / x, b * np.log(x), c * np.log(x)])


FORMULA = "y ~ g*log(x) + z + I(z^2 / x)"


@pytest.mark.parametrize("prior", [cr.Flat(), cr.Weak(scale=1e4)], ids=repr)
def test_a_wide_prior_gives_least_squares(table, prior):
    model, X = cr.fit(FORMULA, table, prior=prior, intercept_prior=cr.Flat()), by_hand(table)
    coef, squares = np.linalg.lstsq(X, table["y"])[:2]
    errors = np.sqrt(squares / 82 * np.linalg.inv(X.T @ X).diagonal())
    summary = model.summary().iloc[:8]
    assert model.method_ == "exact"
    np.testing.assert_allclose(summary["mean"], coef, atol=1e-5)
    np.testing.assert_allclose(summary["upper"], coef + stats.t.ppf(0.95, 82) * errors, atol=1e-3)
    np.testing.assert_allclose(model.predict(table), X @ coef, atol=1e-5)


def test_weak_is_a_normal_in_units_of_the_two_sds(table):
    X = np.column_stack([table["x"], table["g"] == "b", table["g"] == "c"])
    centred, rows = X - X.mean(axis=0), len(X)
    left = 1 / np.linalg.inv(centred.T @ centred).diagonal()  # sums of squares, given the others
    step = np.minimum(np.sqrt(left / rows * (rows - 1) / (rows - 3)), X.std(axis=0))
    sd = 0.1 * table["y"].std(ddof=0) / step
    expected = np.linalg.solve(centred.T @ centred + np.diag(sd**-2), centred.T @ table["y"])
    options = {"prior": cr.Weak(0.1), "noise": 1.0}
    np.testing.assert_allclose(cr.fit("y ~ x + g", table, **options).coef_, expected, rtol=1e-5)
    plain = cr.LinearRegressor(**options).fit(table[["x", "g"]], table["y"])
    np.testing.assert_allclose(plain.coef_, expected, rtol=1e-5)


def test_poly_and_scale_are_those_of_r(table):
    model = cr.fit("y ~ poly(x, 3) + scale(z)", table, prior=cr.Flat())
    q, r = np.linalg.qr(np.vander(table["x"], 4, increasing=True))
    z = (table["z"] - table["z"].mean()) / table["z"].std(ddof=1)
    X = np.column_stack([q * np.sign(r.diagonal()), z])
    np.testing.assert_allclose(model.coef_, np.linalg.lstsq(X, table["y"])[0][1:])


def test_what_was_learnt_is_saved_and_reused(table, tmp_path):
    model = cr.fit("y ~ poly(x, 2) + I(scale(z)^2) + g + s(z, k=6)", table, method="laplace")
    model.save(tmp_path / "m")
    one = table.iloc[[7]][["g", "z", "x"]]
    assert cr.load(tmp_path / "m").predict(one) == pytest.approx(model.predict(table)[7])


def test_a_function_without_a_value_is_named(table):
    with pytest.raises(cr.DataError, match=r"log\(z\) has no finite value where 'z' is -"):
        cr.fit("y ~ log(z)", table)


def test_aliased_columns_are_named(table):
    table["total"] = table["x"] + table["z"]
    model = cr.fit("y ~ x + g + z + total", table)
    assert any(note.startswith("'x', 'z' and 'total' are aliased") for note in model.notes_)
    assert model.summary().loc["x", "sd"] > table["y"].std()
    with pytest.raises(ValueError, match="'total' are aliased"):
        cr.fit("y ~ x + z + total", table, prior=cr.Flat())


@pytest.mark.parametrize("cell", [("a", "low"), ("c", "low"), ("b", "high")])
def test_an_empty_cell_is_named_and_predicted_widely(table, cell):
    table["h"] = np.where(table["z"] > 0, "high", "low")
    is_cell = (table["g"] == cell[0]) & (table["h"] == cell[1])
    model = cr.fit("y ~ g*h", table[~is_cell])
    assert any(f"No row has 'g[{cell[0]}]:h[{cell[1]}]'" in note for note in model.notes_)
    doubt = model.predict_dist(table).model_std()
    assert doubt[is_cell].min() > 5 * doubt[~is_cell].max()


@pytest.mark.parametrize(
    ("target", "options", "family"),
    [
        (lambda y: y, {}, "gaussian"),
        (lambda y: (y > 1) * 1, {}, "bernoulli"),
        (lambda y: y > 1, {}, "bernoulli"),
        (lambda y: np.where(y > 1, "yes", "no"), {}, "bernoulli"),
        (lambda y: np.array(["p", "q", "r"])[np.digitize(y, [0, 2])], {}, "categorical"),
        (lambda y: np.abs(y).round(), {"exposure": "x"}, "negative_binomial"),
    ],
)
def test_a_family_that_was_left_out_is_chosen_and_said(table, target, options, family):
    model = cr.fit("y ~ z", table.assign(y=target(table["y"])), method="laplace", **options)
    assert any(note.startswith(f"The family is {family}") for note in model.notes_)
    assert str(model).startswith(f"Formula: y ~ z\nFamily: {family}\nPriors:")


def test_rows_without_a_target_are_counted(table):
    gappy = table.assign(y=table["y"].mask(table.index < 5))
    model = cr.fit(FORMULA, gappy)
    assert "Left out 5 rows without a value for 'y'." in model.notes_
    assert cr.loo(model, gappy).elpd == pytest.approx(
        cr.loo(cr.fit(FORMULA, table[5:]), table[5:]).elpd
    )


def test_chunks_and_dask_give_the_fit_of_all_rows(table):
    import dask.dataframe as dd

    whole = cr.fit(FORMULA, table, prior=cr.Flat()).summary()
    chunked = cr.LinearRegressor(formula=FORMULA, prior=cr.Flat())
    for start in (0, 30, 60):
        chunked.partial_fit(table[start : start + 30])
    np.testing.assert_allclose(chunked.summary(), whole, atol=1e-8)
    lazy = cr.fit(FORMULA, dd.from_pandas(table, 4))
    np.testing.assert_allclose(lazy.summary(), cr.fit(FORMULA, table).summary(), atol=1e-8)


def test_an_update_that_cannot_work_says_why(table):
    model = cr.fit("y ~ x + g", table)
    with pytest.raises(cr.DataError, match=r"'g\[d\]' is new"):
        model.partial_fit(table.assign(g="d"))
    with pytest.raises(cr.DataError, match="can't impute"):
        model.partial_fit(table.assign(x=table["x"].mask(table.index < 5)))
    with pytest.raises(ValueError, match="all the rows"):
        cr.fit("y ~ gp(x, k=5)", table[:40], method="map").partial_fit(table[40:])


def test_no_linear_model_imports_jax():
    code = (
        "import sys, numpy as np, credibly as cr; r = np.random.default_rng(0);"
        "t = {'y': r.poisson(3, 80), 'x': r.normal(size=80), 'g': np.arange(80) % 8};"
        "m = cr.fit('y ~ s(x) + (x | g)', t, family='poisson', draws=20, warmup=10);"
        "m.summary(); m.predict_interval(t); assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-W", "ignore", "-c", code], check=True)
