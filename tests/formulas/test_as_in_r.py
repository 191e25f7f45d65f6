"""A formula means what it means in R, or is refused. `r/spans.R` made R's results."""

from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import credibly as cr
from credibly.errors import FormulaError
from credibly.model.formula.algebra import Formula
from credibly.model.formula.coding import coded_terms, products_of
from credibly.model.formula.frame import ModelFrame
from credibly.posterior.fit import fit_of
from credibly.tables.training import Labelled

FROM_R = Path(__file__).parent / "r"
# R's reading of these is one that nobody means: x^2 is x, (1 + x):g is x:g, and (a - a)*b is empty.
REFUSALS = ("For a power of a column", "A 1 can't be crossed", "This holds no term to cross")


@pytest.fixture(scope="module")
def table():
    return pd.read_csv(FROM_R / "table.csv")


def span_of(matrix, y):
    """Its rank, and the sum of squares that it leaves of y."""
    matrix = matrix / np.linalg.norm(matrix, axis=0).clip(1e-300)
    slopes, _, rank, _ = np.linalg.lstsq(matrix, y, rcond=1e-10)
    return rank, np.sum((y - matrix @ slopes) ** 2)


def test_generated_formulas_span_what_they_do_in_r(table):
    X, y = table.drop(columns="y"), table["y"]
    frame = ModelFrame(fit_of(cr.fit("y ~ .", table)).with_targets(Labelled.of(X, y, None)))
    spans, refused, wrong = pd.read_csv(FROM_R / "spans.csv"), Counter(), []
    for right, columns, rank, squares in spans.itertuples(index=False):
        try:
            formula = Formula.of(f"y ~ {right}", list(table), list(X))
        except FormulaError as error:
            refused[next((own for own in REFUSALS if own in str(error)), str(error))] += 1
            continue
        products = products_of(coded_terms(formula.fixed, frame), formula.right)
        matrix = products.matrix(frame.values)
        if span_of(matrix, y) != pytest.approx((rank, squares), rel=1e-7):
            wrong.append(right)
        assert matrix.shape[1] <= columns, right  # so it has full rank wherever R's has
    assert not wrong
    assert set(refused) <= set(REFUSALS)
    assert refused.total() < 0.15 * len(spans)


def rows_of(formula, table):
    rows = cr.fit(formula, table, method="map").summary().index
    assert rows.is_unique
    return "|".join(rows.drop("noise_scale", errors="ignore"))


@pytest.mark.parametrize(
    ("right", "rows"),
    [
        ("f*x", "intercept|f|x|f:x"),
        ("0 + f", "f[False]|f[True]"),
        ("f/x", "intercept|f|f[False]:x|f[True]:x"),
        ("f + x %in% f", "intercept|f|f[False]:x|f[True]:x"),
        ("0 + I(f * 1)", "I(f * 1)"),
        ("x + (x*z - x)", "intercept|x|z|x:z"),
        ("x:b + x:f", "intercept|x:b[u]|x:b[v]|x:f"),
        ("0 + x + x:b", "x|x:b[v]"),
        ("factor(a, ref='q') + x + a:x", "intercept|a[p]|a[r]|x|x:a[p]|x:a[r]"),
        ("a + factor(a, ref='q'):x", "intercept|a[p]|a[r]|a[q]:x|a[p]:x|a[r]:x"),
        ("factor(f, ref='True') + x:f", "intercept|f[False]|x:f[True]|x:f[False]"),
        ("(. - a - b - f - k - z + z)^2", "intercept|x|z|x:z"),
        ("z + a:x - .:x", "intercept|z"),
        ("x; noise ~ x", "intercept|x|noise~intercept|noise~x"),
        ("x; noise ~ 0 + f", "intercept|x|noise~f[False]|noise~f[True]"),
        ("(0 + f || a)", "intercept|group_scale[a, f[False]]|group_scale[a, f[True]]"),
        ("(f || a)", "intercept|group_scale[a]|group_scale[a, f]"),
    ],
)
def test_rows_of_the_summary(table, right, rows):
    assert rows_of(f"y ~ {right}", table) == rows


def test_zeros_take_a_boolean_as_a_category_too(table):
    table = table.assign(y=table["y"] * (table.index % np.where(table["f"], 4, 2) > 0))
    model = cr.fit("y ~ 1; zero ~ 0 + f", table, family="gamma", zeros="hurdle", method="map")
    shares = (table["y"] == 0).groupby(table["f"]).mean()
    found = model.summary().loc[["zero~f[False]", "zero~f[True]"], "mean"]
    np.testing.assert_allclose(found, np.log(shares / (1 - shares)), atol=0.02)


def test_an_empty_cell_of_a_boolean_is_not_known_to_have_no_effect(table):
    is_cell = table["f"] & (table["a"] == "r")
    model = cr.fit("y ~ a*f", table[~is_cell])
    assert any("No row has 'a[r]:f[True]'" in note for note in model.notes_)
    doubt = model.predict_dist(table).model_std()
    assert doubt[is_cell].min() > 5 * doubt[~is_cell].max()


def test_a_boolean_may_have_gaps_and_be_saved(table, tmp_path):
    table = table.assign(y=table["y"] + 10 * table["f"], f=table["f"].astype("boolean"))
    means = table.groupby("f")["y"].mean()
    table.loc[::15, "f"] = None
    cr.fit("y ~ 0 + f", table, random_state=0).save(tmp_path / "m")
    np.testing.assert_allclose(cr.load(tmp_path / "m").coef_, means, atol=0.05)


@pytest.mark.parametrize(
    ("right", "said"),
    [
        ("factor(a, ref='q') + factor(a, ref='r'):x", "two references"),
        ("(1 + x):a", "can't be crossed"),
        ("x + (z | 1)", "Groups are given by a column"),
        ("s(x, by=k)", r"by=factor\(k\).*by=I\(k\)"),
        ("s(x) - s(x)", "can only be added"),
    ],
)
def test_what_can_be_meant_in_two_ways_is_refused(table, right, said):
    with pytest.raises(FormulaError, match=said):
        cr.fit(f"y ~ {right}", table)


@pytest.mark.parametrize(
    ("right", "lines"),
    [
        ("s(x)", "x"),
        ("0 + s(x)", "0 + scale(x)"),
        ("0 + s(x) + x:z", "0 + scale(x) + x:z"),
        ("s(x) + x:a", "x:a"),
        ("s(x, by=a)", "a*x"),
        ("s(x, by=f)", "f*x"),
        ("0 + b + s(x, by=a)", "b + a*x"),
        ("x + s(x, by=a)", "a*x"),
        ("s(x) + s(x, by=a) + a:x", "a*x"),
        ("s(x, by=a) + x:b", "a*x + x:b"),
        ("s(x, by=a) + s(z, by=a)", "a*(x + z)"),
        ("k + s(x, by=factor(k))", "k*x"),
        ("s(x, by=a) + (0 + z | a)", "a*x"),
        ("s(x, by=a) + (1 | a)", "scale(x):a"),
        ("x + s(x, by=a) + (1 | a)", "scale(x):a"),
        ("x:a + s(x, by=a) + (1 | a)", "a*x"),
        ("s(x, by=z)", "z + x:z"),
        ("z + s(x) + s(x, by=z)", "x*z"),
    ],
)
def test_a_smooth_brings_the_lines_that_its_penalty_leaves_free(table, right, lines):
    def fixed_span(right):
        fit = fit_of(cr.fit(f"y ~ {right}", table, method="map"))
        terms, rows = fit.posterior.model.terms, fit.encode(table)
        matrix = np.hstack([t.matrix(rows) for t in terms if t.kind in ("intercept", "coef")])
        return span_of(matrix, table["y"]), matrix.shape[1]

    (span, width), (expected, _) = fixed_span(right), fixed_span(lines)
    assert span == pytest.approx(expected)
    assert width == span[0] + ("factor(k)" in right)  # k beside factor(k) is aliased in R too


@pytest.mark.parametrize("unit", [1.0, 1e-5])
def test_a_smooth_by_a_number_is_that_number_times_one_curve(rng, unit, tmp_path):
    x, v = rng.uniform(-2, 2, 300), rng.uniform(-1, 3, 300)
    table = pd.DataFrame({"x": x, "v": v * unit, "y": v * np.sin(2 * x) + rng.normal(0, 0.1, 300)})
    cr.fit("y ~ s(x, by=v)", table, method="laplace", random_state=0).save(tmp_path / "m")
    new = pd.DataFrame({"x": [0.8, 0.8, -1.0], "v": np.array([0, 2.4, 1.5]) * unit})
    expected = new["v"] / unit * np.sin(2 * new["x"])
    np.testing.assert_allclose(cr.load(tmp_path / "m").predict(new), expected, atol=0.08)


@pytest.mark.parametrize("fitted", [np.arange(1, 4) * 0.1, np.float32([0.1, 0.2, 0.3])])
@pytest.mark.parametrize("asked", [np.array([0.1, 0.2, 0.3]), np.float32([0.1, 0.2, 0.3])])
def test_a_number_that_is_also_a_category_has_the_levels_that_it_prints_as(table, fitted, asked):
    step = table.index % 3
    table = table.assign(dose=fitted[step], y=5 * step + table["y"] / 100)
    model = cr.fit("y ~ factor(dose) + dose:x", table)
    assert model.coef_names_[:2] == ["dose[0.2]", "dose[0.3]"]
    np.testing.assert_allclose(model.predict({"dose": asked, "x": [2] * 3}), [0, 5, 10], atol=0.05)
