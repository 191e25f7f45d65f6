"""The faults that users of other tools report, under a formula and its default priors."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import credibly as cr

FORMULAS = ["y ~ x*h + I(x^2) + z", "y ~ s(x, k=6) + z + h", "y ~ x*h + z + (x | g)"]
each_formula = pytest.mark.parametrize("formula", FORMULAS)


@pytest.fixture
def table(rng):
    x, z, g = rng.normal(size=120), rng.normal(size=120), np.arange(120) % 10
    h = rng.choice(["a", "b", "c"], 120)
    y = x * (1 + (h == "b") + np.cos(g)) + np.sin(g) + 2 * (h == "c") + z + rng.normal(size=120)
    return pd.DataFrame({"x": x, "z": z, "g": g, "h": h, "y": y})


def fitted(formula, table, **options):
    """Laplace's draws are a function of the seed, so two fits can be compared closely."""
    method = "auto" if formula == FORMULAS[0] else "laplace"
    return cr.fit(formula, table, method=method, random_state=0, **options)


@each_formula
@pytest.mark.parametrize(
    ("shift", "x_unit", "y_unit"), [(1e6, 1, 1), (0, 1e6, 1e-6), (0, 1e-6, 1e6)]
)
def test_units_and_origins_do_not_matter(table, formula, shift, x_unit, y_unit):
    moved = table.assign(x=table["x"] * x_unit + shift, y=table["y"] * y_unit)
    rows = [pd.concat([own[:8], own[:2].assign(g=-1)]) for own in (table, moved)]
    expected = fitted(formula, table).predict_interval(rows[0])
    found = fitted(formula, moved).predict_interval(rows[1]) / y_unit
    np.testing.assert_allclose(found, expected, atol=5e-3)


def test_the_sampler_does_not_mind_units_and_origins_either(table):
    moved = table.assign(x=table["x"] * 1e3 + 1e9, y=table["y"] * 1e-6)
    first, second = (cr.fit(FORMULAS[2], own, random_state=0) for own in (table, moved))
    errors = (second.predict(moved) * 1e6 - first.predict(table)) / first.predict_dist(
        table
    ).model_std()
    assert second.diagnostics_.ok
    assert np.abs(errors).max() < 4 * np.sqrt(2 / 400)


@each_formula
def test_a_weight_is_that_many_copies(table, formula):
    weights = np.tile([3, 0, 1, 1, 2, 1, 1], 18)[:120]
    copies = fitted(formula, table.loc[table.index.repeat(weights)])
    weighted = fitted(formula, table, sample_weight=weights)
    np.testing.assert_allclose(
        weighted.predict_interval(table), copies.predict_interval(table), atol=5e-3
    )


def test_directions_never_seen_keep_their_prior_variance(rng):
    table = pd.DataFrame(rng.normal(size=(10, 31))).add_prefix("x")
    X = table.iloc[:, 1:] - table.iloc[:, 1:].mean()
    sd = 2.5 * table["x0"].std(ddof=0) / X.std(ddof=0)
    expected = np.linalg.inv(X.T @ X / 0.25 + np.diag(sd**-2))
    np.testing.assert_allclose(cr.fit("x0 ~ .", table, noise=0.5).coef_cov_, expected, atol=1e-7)
    model = cr.fit("x0 ~ .", table)
    assert model.noise_scale_ > 0.1
    assert any("31 coefficients and 10 rows" in note for note in model.notes_)


@each_formula
@pytest.mark.filterwarnings("ignore::credibly.FitWarning")
@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda t: t.assign(y=3.0), "target is constant"),
        (lambda t: t.assign(z=3.0), "Constant"),
        (lambda t: t.assign(z=2 * t["x"], y=t["x"]), "aliased"),
    ],
    ids=["constant target", "constant column", "collinear without noise"],
)
def test_degenerate_tables_get_finite_answers_and_a_note(table, formula, change, said):
    model = cr.fit(formula, change(table), draws=50, random_state=0)
    assert np.isfinite(model.summary()[["mean", "sd", "lower", "upper"]]).all(axis=None)
    assert np.isfinite(model.predict_interval(change(table))).all()
    assert any(said in note for note in model.notes_)


@pytest.mark.filterwarnings("ignore::credibly.FitWarning")
@each_formula
def test_separated_classes_get_finite_weights(table, formula):
    model = cr.fit(formula, table.assign(y=table["z"] > 0), draws=100, warmup=45, random_state=0)
    assert 3 < model.summary().loc["z", "mean"] < 15
    chances = model.predict_proba(table)
    assert ((chances > 1e-14) & (chances < 1)).all()


@each_formula
def test_a_new_category_is_not_the_reference(table, formula):
    rows = pd.DataFrame({"x": 0.0, "z": 0.0, "g": 0, "h": ["a", "b", "c", "new"]})
    predicted = fitted(formula, table).predict_dist(rows)
    assert predicted.mean()[3] == pytest.approx(predicted.mean()[:3].mean(), abs=0.05)
    assert predicted.model_std()[3] > 1.3 * predicted.model_std()[:3].max()
    assert predicted.flags["new_category"].tolist() == [False, False, False, True]


@each_formula
def test_cells_may_go_missing_after_the_fit(table, formula):
    model, rows = fitted(formula, table), table[:5].astype({"g": float})
    for row, names in enumerate([["x"], ["z"], ["h"], ["x", "z", "g", "h"]]):
        rows.loc[row, names] = None
    found, known = model.predict_dist(rows), model.predict_dist(table[:5])
    assert (found.std()[:4] > known.std()[:4]).all()
    assert found.flags["missing_input"].tolist() == [True] * 4 + [False]
    np.testing.assert_allclose(model.predict(rows), found.mean())
    np.testing.assert_allclose([model.predict(rows[k : k + 1])[0] for k in range(5)], found.mean())


def test_memory_does_not_grow_with_rows_times_draws(table):
    model, rows = fitted(FORMULAS[2], table), table.iloc[np.arange(40_000) % 120]
    tracemalloc.start()
    model.predict(rows, return_std=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.1 * 8 * len(rows) * 1000


def test_an_improper_prior_has_no_evidence(table):
    with pytest.raises(ValueError, match="improper"):
        cr.evidence(fitted(FORMULAS[2], table, prior=cr.Flat()), table)
