"""`missing=`: imputation, dropping and indicators."""

import numpy as np
import pandas as pd
import pytest

import credibly as cr


def confounded(rng, rows=2000, kind="number"):
    """b has no effect, and goes with a, which has. Where y is high, a is more often missing."""
    a = rng.normal(size=rows) if kind == "number" else rng.integers(0, 3, rows) * 1.0
    b = a + 0.7 * rng.normal(size=rows)
    y = 2 * a + rng.normal(size=rows)
    lost = (y - y.mean()) / y.std() + rng.logistic(size=rows) > 1.6
    a = pd.Series(a).map("level {:g}".format) if kind == "category" else pd.Series(a)
    return pd.DataFrame({"a": a.mask(lost), "b": b, "y": y})


@pytest.mark.parametrize("kind", ["number", "few values", "category"])
def test_imputation_removes_the_bias_of_an_indicator(kind, rng):
    table = confounded(rng, kind=kind)
    model = cr.fit("y ~ a + b", table, random_state=0)
    mean, sd = model.summary().loc["b", ["mean", "sd"]]
    assert abs(mean) < 3 * sd
    assert any(f"'a' in {table['a'].isna().sum()} of 2,000 rows" in note for note in model.notes_)
    indicated = cr.fit("y ~ a + b", table, missing="indicator").summary()
    assert indicated.loc["b", "mean"] > 5 * sd
    assert "a[missing]" in indicated.index


def test_it_needs_no_formula(rng, tmp_path):
    table = confounded(rng)
    X, y = table[["a", "b"]], table["y"]
    cr.LinearRegressor(missing="impute", random_state=0).fit(X, y).save(tmp_path / "m")
    model = cr.load(tmp_path / "m")
    assert model.coef_names_ == ["a", "b"]
    assert (np.abs(model.coef_ - [2, 0]) < 3 * model.coef_std_).all()
    dropped = cr.LinearRegressor(missing="drop").fit(X, y)
    complete = cr.LinearRegressor().fit(X.dropna(), y[X["a"].notna()])
    np.testing.assert_allclose(dropped.coef_, complete.coef_)


def test_the_doubt_about_the_cells_widens_the_intervals(rng):
    a = rng.normal(size=400)
    table = pd.DataFrame({"a": a, "y": 0.3 * a + rng.normal(size=400)})
    gappy = table.assign(a=table["a"].mask(table.index >= 200))
    sds = [cr.fit("y ~ a", own, random_state=0).coef_std_[0] for own in (table, gappy, table[:200])]
    assert sds[1] > 1.15 * sds[0]
    assert sds[1] == pytest.approx(sds[2], rel=0.25)


def test_predictions_are_imputed_from_the_other_columns_alone(rng):
    table = confounded(rng)
    model, b = cr.fit("y ~ a + b", table, random_state=0), np.array([-2.0, 0, 2])
    predicted = model.predict_dist(pd.DataFrame({"a": np.nan, "b": b, "y": 100.0}))
    np.testing.assert_allclose(predicted.mean(), 2 * b / 1.49, atol=0.2)
    np.testing.assert_allclose(predicted.std(), np.sqrt(1 + 4 * 0.49 / 1.49), rtol=0.08)
    scores, lost = cr.loo(model, table, cv=2).pointwise, table["a"].isna()
    assert scores[lost].mean() < scores[~lost].mean() - 0.2
    with pytest.raises(ValueError, match="imputes"):
        cr.evidence(model, table)


@pytest.mark.parametrize("method", ["map", "laplace"])
def test_functions_of_an_imputed_column_have_values(method, rng):
    u, v, g = rng.lognormal(size=300), rng.exponential(size=300), np.arange(300) % 10
    y = rng.poisson(np.exp(0.5 * np.log(u) + 0.3 * np.sqrt(v) + np.sin(g) / 2))
    table = pd.DataFrame({"u": u, "v": v}).mask(rng.random((300, 2)) < 0.2).assign(g=g, y=y)
    model = cr.fit(
        "y ~ log(u) + sqrt(v) + (1 | g)", table, family="poisson", method=method, random_state=0
    )
    assert model.coef_[0] == pytest.approx(0.5, abs=0.15)
    assert np.isfinite(model.predict(table)).all()


def test_models_that_drop_are_compared_on_the_same_rows(rng):
    table = confounded(rng, 200)
    formulas, complete = ("y ~ a + b", "y ~ b"), table.dropna()
    models = {own: cr.fit(own, table, missing="drop") for own in formulas}
    assert (
        f"Left out {200 - len(complete)} of 200 rows for missing cells."
        in models[formulas[0]].notes_
    )
    found = cr.compare(models, table)
    expected = cr.compare({own: cr.fit(own, complete) for own in formulas}, complete)
    np.testing.assert_allclose(found, expected)
    assert f"on the {len(complete)} rows" in found.attrs["verdict"]


def test_dask_rows_with_gaps_are_imputed_too(rng):
    import dask.dataframe as dd

    table = confounded(rng, 200)
    lazy, held = (cr.fit("y ~ .", own, random_state=0) for own in (dd.from_pandas(table, 3), table))
    np.testing.assert_allclose(lazy.coef_, held.coef_)


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "~ t + (1 | g)"},
        {"formula": "~ t + (1 | t:g)", "missing": "indicator"},
        {"formula": "~ t + g + (1 | g)"},
        {"group_by": "g"},
    ],
    ids=str,
)
def test_a_row_without_its_group_is_left_out(options, rng):
    g = np.arange(200) // 10
    y = pd.Series(g % 2 + 2 * rng.normal(size=20)[g] + 0.5 * rng.normal(size=200))
    X = pd.DataFrame({"t": g % 2, "g": np.where(np.arange(200) % 5, g, np.nan)})
    kept, options = X["g"].notna(), options | {"method": "laplace", "random_state": 0}
    for method in ("fit", "partial_fit"):
        model, expected = (
            getattr(cr.LinearRegressor(**options), method)(*own)
            for own in ((X, y), (X[kept], y[kept]))
        )
        pd.testing.assert_frame_equal(model.summary(), expected.summary())
        assert "Left out 40 of 200 rows without a value for 'g'" in " ".join(model.notes_)
    assert len(cr.loo(model, X, y, cv=2).pointwise) == 160
    assert np.isfinite(model.predict(X)).all()


def test_a_mixture_keeps_the_rows_that_one_member_leaves_out(rng):
    X = pd.DataFrame({"x": rng.normal(size=60), "g": np.resize(["a", "b", "c", None], 60)})
    y = X["x"] + rng.normal(size=60)
    grouped = cr.LinearRegressor(group_by="g", method="laplace")
    candidates = {"grouped": grouped, "plain": cr.LinearRegressor()}
    model = cr.AutoRegressor(candidates=candidates, random_state=0).fit(X, y)
    assert len(cr.loo(model, X, y).pointwise) == 60
