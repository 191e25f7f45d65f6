"""Which columns a formula takes, and what their rows of the summary are called."""

import numpy as np
import pandas as pd
import pytest

import credibly as cr
from credibly.posterior.fit import fit_of

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def table(rng):
    table = pd.DataFrame({"x": rng.normal(size=60), "g": np.tile(list("abc"), 20)})
    return table.assign(y=5 + 2 * table["x"] + rng.normal(0, 0.1, 60))


@pytest.mark.parametrize("name", ["id", "patient_id", "Unnamed: 0", "rowID"])
def test_a_dot_leaves_out_row_numbers(table, name):
    table[name] = np.arange(60)[::-1]
    model = cr.fit("y ~ .", table)
    assert model.coef_names_ == ["x", "g[b]", "g[c]"]
    assert any("identifiers" in note and name in note for note in model.notes_)
    assert len(model.predict(table[["x", "g"]])) == 60
    assert name in cr.fit(f"y ~ . + `{name}`", table).coef_names_


def test_a_dot_keeps_numbers_that_only_resemble_them(table):
    table = table.assign(day=range(60), site_id=np.arange(60) % 4, price_index=table["y"] ** 2)
    assert cr.fit("y ~ . - g", table).coef_names_ == ["x", "day", "site_id", "price_index"]


@pytest.mark.parametrize(
    ("name", "rest", "options"),
    [
        ("intercept", "", {}),
        ("noise_scale", "", {}),
        ("shape", "", {"family": "weibull"}),
        ("global_scale", "", {"prior": cr.Hierarchical(), "family": "student_t"}),
        ("group_scale[g]", "+ (1 | g)", {}),
        ("intercept", "+ (intercept | g); noise ~ intercept", {}),
        ("g[b]", "+ g", {}),
        ("log(z)", "+ log(z)", {}),
    ],
)
def test_no_two_rows_have_one_label(table, name, rest, options):
    table = table.rename(columns={"x": name}).assign(z=1 + table.index % 7)
    if options.get("family") == "weibull":
        table["y"] = np.exp(table["y"])
    model = cr.fit(f"y ~ `{name}` {rest}", table, method="map", **options)
    means = model.summary()["mean"]
    assert means.index.is_unique
    assert means[model.coef_names_[0]] == pytest.approx(2, abs=0.1)


def test_nor_without_a_formula(table):
    X = table[["x"]].set_axis(["intercept"], axis=1).assign(shape=table.index % 2)
    model = cr.LinearRegressor(basis=cr.Polynomial(2)).fit(X[:30], table["y"][:30])
    model.partial_fit(X[30:], table["y"][30:])
    assert model.coef_names_[:2] == ["`intercept`", "shape"]
    means = model.summary().loc[["intercept", "`intercept`"], "mean"]
    np.testing.assert_allclose(means, [5, 2], atol=0.1)


@pytest.mark.parametrize("target", ["y", "g"])
def test_an_intercept_alone_is_fitted_quietly(table, target):
    table["y"] = table["y"] > 5
    model = cr.fit(f"{target} ~ 1", table[:45], method="laplace")
    assert model.partial_fit(table[45:]).coef_names_ == []


def test_an_identifier_alone_gives_the_mean(table):
    X = pd.DataFrame({"remark": [f"remark{row}" for row in range(60)]})
    model = cr.AutoRegressor(family="gaussian", random_state=0).fit(X, table["y"])
    np.testing.assert_allclose(model.predict(X), table["y"].mean(), rtol=1e-3)
    with pytest.raises(cr.DataError, match=r"no column to learn from.*'remark'"):
        cr.NetworkRegressor().fit(X, table["y"])


@pytest.mark.parametrize("formula", ["y ~ 0 + g", "y ~ g"])
@pytest.mark.parametrize("means", [[100, 100, 100], [0, 1000, 2000]])
def test_rows_that_share_only_their_inputs_are_no_copies(table, rng, formula, means):
    table["y"] = np.tile(means, 20) + rng.normal(size=60)
    assert cr.fit(formula, table).diagnostics_.ok


def test_copies_are_told_across_updates_by_digests_alone(rng):
    X, y = rng.normal(size=(8, 12)), rng.normal(size=8)
    model = cr.LinearRegressor().fit(X, y)
    assert fit_of(model).outcome.distinct_rows.dtype == np.uint32
    with pytest.warns(cr.FitWarning, match="8 different rows"):
        model.partial_fit(X[:3], y[:3])


def test_columns_may_share_a_name_unless_one_of_them_is_needed(rng):
    table = pd.DataFrame(rng.normal(size=(30, 4)), columns=["y", "note", "x", "note"])
    model = cr.fit("y ~ x", table)
    clean = table[["y", "x"]]
    np.testing.assert_array_equal(model.predict(table), cr.fit("y ~ x", clean).predict(clean))
    assert list(cr.effects(model, table)["column"]) == ["x"]
    assert np.isfinite(cr.loo(model, table).elpd)
    for refused in (
        lambda: cr.fit("y ~ x + note", table),
        lambda: cr.fit("y ~ .", table),
        lambda: cr.fit("note ~ x", table),
        lambda: cr.fit("y ~ x", table, se="note"),
        lambda: cr.LinearRegressor().fit(table[["x", "note"]], table["y"]),
        lambda: model.predict(table.set_axis(["y", "x", "z", "x"], axis=1)),
    ):
        with pytest.raises(cr.DataError, match="More than one column is named"):
            refused()


def test_a_category_with_too_many_levels_for_the_noise_is_refused_at_once(rng):
    table = pd.DataFrame({"y": rng.normal(size=3000), "a": np.arange(3000) % 400})
    with pytest.raises(ValueError, match=r"399 columns, and for the .* is 300.*\(1 \| g\)"):
        cr.fit("y ~ 1; noise ~ factor(a)", table)
