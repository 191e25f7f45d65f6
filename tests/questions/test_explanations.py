from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest

import credibly as cr
from credibly.questions import shapley
from tests.saved_models.answers import FOLDER, new_rows

pytestmark = pytest.mark.filterwarnings("ignore::credibly.FitWarning")


def table_of(rng, rows=80):
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=list("abc"))
    table["k"] = rng.choice(["u", "v", "w"], rows)
    signal = table.a * (1 + table.b * table.c) + table.b + (table.k == "v")
    return table.assign(spare=rng.normal(size=rows), y=signal + 0.5 * rng.normal(size=rows))


def by_definition(predict, X, row, columns):
    def worth(coalition):
        return predict(X.assign(**X.iloc[row][list(coalition)])).mean()

    size = len(columns)
    worths = {
        frozenset(own): worth(own) for k in range(size + 1) for own in combinations(columns, k)
    }
    return [
        sum(
            (worths[own | {column}] - worths[own]) / (size * comb(size - 1, len(own)))
            for own in worths
            if column not in own
        )
        for column in columns
    ]


def test_an_additive_model_gives_each_coefficient_times_the_distance_from_the_mean(rng):
    table = table_of(rng)
    model = cr.fit("y ~ a + b + k", table)
    found, a = cr.explain(model, table), model.summary().loc["a"]
    own, distance = found[found["column"] == "a"], (table.a - table.a.mean()).to_numpy()

    assert list(found) == ["row", "column", "value", "mean", "lower", "upper"]
    assert own["value"].tolist() == table.a.tolist()
    np.testing.assert_allclose(own["mean"], a["mean"] * distance, atol=1e-10)
    width = (a["upper"] - a["lower"]) * np.abs(distance)
    np.testing.assert_allclose(own["upper"] - own["lower"], width, rtol=0.03)
    assert not found[found["column"].isin(["c", "spare"])][["mean", "lower", "upper"]].any(
        axis=None
    )
    assert found.attrs["baseline"] == pytest.approx(model.predict(table).mean())


@pytest.mark.parametrize(
    "formula", ["y ~ a * b * c + k", "y ~ s(a) + b:k + c", "y ~ a * b + c + (a | k)"]
)
def test_few_columns_match_the_definition(formula, rng):
    table = table_of(rng, 60)  # too few to be dealt out
    model = cr.fit(formula, table, random_state=0)
    found = cr.explain(model, table, 3).set_index("column")["mean"]
    exact = by_definition(model.predict, table, 3, list("abck"))
    np.testing.assert_allclose(found[list("abck")], exact, atol=1e-8)


def test_sampled_contributions_are_within_their_error_of_the_definition(rng, monkeypatch):
    table = table_of(rng)
    model = cr.fit(
        "y ~ a * b * c + k", table.assign(y=table.y > 0), method="laplace", random_state=0
    )
    monkeypatch.setattr(shapley, "MOST_ENUMERATED", 1)
    found = cr.explain(model, table, 3)
    exact = by_definition(lambda X: model.predict_proba(X)[:, 1], table, 3, list("abck"))
    width = (found["upper"] - found["lower"])[:4].mean()

    assert 0 < found.attrs["sampling_error"] < width / 15
    np.testing.assert_allclose(found["mean"][:4], exact, atol=width / 15)
    assert found["mean"][4] == 0


@pytest.mark.parametrize("cells", [{"k": "new"}, {"b": np.nan}])
def test_what_is_unknown_of_other_columns_does_not_widen_a_contribution(cells, rng):
    table = table_of(rng)
    X = table[list("abk")]
    model = cr.LinearRegressor(group_by="k", random_state=0).fit(X, table.y)
    known, unknown = (cr.explain(model, own, 1).iloc[0] for own in (X, X.assign(**cells)))
    assert unknown["upper"] - unknown["lower"] == pytest.approx(known["upper"] - known["lower"])


def test_a_missing_cell_gets_what_the_others_say_of_it(rng):
    table = table_of(rng, 150)
    table["b"] = (table.a + 0.3 * table.b).mask(np.arange(150) < 20)
    for formula in ("y ~ a + b", "y ~ a * b"):
        model = cr.fit(formula, table.assign(y=table.y + 3 * table.a), random_state=0)
        row = int(table.a[:20].abs().argmax())
        filled = table.assign(b=table.b.fillna(table.a))
        found, like = (cr.explain(model, own, row)[:2] for own in (table, filled))
        np.testing.assert_allclose(found["mean"], like["mean"], atol=0.1 * like["mean"].abs().sum())


@pytest.mark.parametrize(
    "name",
    [
        "auto",
        "auto-classes",
        "grouped-counts",
        "logistic-mode",
        "network-classes",
        "network-laplace",
        "polynomial",
        "softmax-grouped",
    ],
)
def test_contributions_sum_to_the_prediction(name):
    model = cr.load(FOLDER / f"v1-{name}.credibly")
    X = new_rows(model)
    found = cr.explain(model, X, [2, 0])
    baseline = found.attrs["baseline"]
    if "class" in found:
        totals = found.groupby(["row", "class"], sort=False)["mean"].sum().to_numpy().reshape(2, -1)
        totals, expected = totals + list(baseline.values()), model.predict_proba(X)
    else:
        totals = found.groupby("row", sort=False)["mean"].sum() + baseline
        expected = model.predict_proba(X)[:, 1] if hasattr(model, "classes_") else model.predict(X)
    np.testing.assert_allclose(totals, expected[[2, 0]], atol=1e-9)


def test_a_network_matches_the_definition(rng):
    table = table_of(rng)
    X = table[list("abk")]
    model = cr.NetworkRegressor(method="laplace", random_state=0).fit(X, table.y)
    found = cr.explain(model, X, 0)
    error = np.abs(found["mean"] - by_definition(model.predict, X, 0, list("abk")))
    assert (error < 0.02 * (found["upper"] - found["lower"])).all()


@pytest.mark.parametrize(
    ("rows", "message"), [(80, "0 to 79"), ([0, -1], "Row -1"), ("a", "positions")]
)
def test_a_row_that_is_not_there_is_refused(rows, message, rng):
    table = table_of(rng)
    with pytest.raises(cr.DataError, match=message):
        cr.explain(cr.fit("y ~ a", table), table, rows)
