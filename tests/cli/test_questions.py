import io
import json

import numpy as np
import pandas as pd
import pytest

import credibly as cr

FIGURES = ["before", "after", "mean", "sd", "lower", "upper", "p_positive"]


@pytest.fixture
def model(credibly, houses):
    credibly("fit", "houses.csv", "--formula", "price ~ area * town + built", "--out", "m")
    return cr.load("m")


@pytest.fixture
def classifier(credibly, houses):
    houses.assign(price=np.where(houses.price > 350, "high", "low")).to_csv("c.csv", index=False)
    credibly("fit", "c.csv", "--formula", "price ~ area", "--out", "c")
    return cr.load("c")


@pytest.mark.parametrize(
    ("flags", "arguments"),
    [
        ("", {}),
        ("--of area --by town --step 10", {"of": "area", "by": "town", "step": 10}),
        ("--of town --at area=90 --ratio", {"of": "town", "at": {"area": 90}, "ratio": True}),
        ("--of town --between Rome Oslo", {"of": "town", "between": ("Rome", "Oslo")}),
        ("--of area --at built=2000-01-01", {"of": "area", "at": {"built": "2000-01-01"}}),
    ],
)
def test_effects_are_those_of_python(credibly, houses, model, flags, arguments):
    printed = json.loads(credibly("effects", "m", "houses.csv", *flags.split(), "--json").out)
    expected = pd.DataFrame(cr.effects(model, houses, **arguments))
    pd.testing.assert_frame_equal(pd.DataFrame(printed["effects"]), expected, check_dtype=False)


def test_a_saved_model_shows_the_effects_of_its_fit_until_it_is_updated(credibly, houses, model):
    def shown():
        return json.loads(credibly("show", "m", "--json").out)["average_effects"]

    np.testing.assert_allclose(pd.DataFrame(shown())[FIGURES], cr.effects(model, houses)[FIGURES])
    table = credibly("effects", "m", "houses.csv").out.split("\n\n")[0].strip()
    assert "Oslo vs Bern" in table
    assert table in credibly("show", "m").out
    houses[:50].to_csv("more.csv", index=False)
    credibly("update", "m", "more.csv")
    assert shown() is None


def test_rows_are_explained_counting_from_one(credibly, houses, model, classifier):
    printed = json.loads(credibly("explain", "m", "houses.csv", "--row", 3, "--json").out)
    found = pd.DataFrame(printed["contributions"])
    assert set(found["row"]) == {3}
    assert found["mean"].sum() + printed["baseline"] == pytest.approx(model.predict(houses)[2])
    assert (
        "Row 1: the probability of price = low" in credibly("explain", "c", "c.csv", "--row", 1).out
    )


def test_predict_adds_what_a_decision_needs(credibly, houses, model, classifier):
    def predicted(*arguments):
        return pd.read_csv(io.StringIO(credibly("predict", *arguments).out))

    found = predicted("m", "houses.csv", "--above", "350", "--above", "-1.5", "--quantile", "0.8")
    chances = model.predict_dist(houses)
    np.testing.assert_allclose(found["p_above_350"], 1 - chances.cdf(350), atol=1e-6)
    np.testing.assert_allclose(found["q0.8"], chances.ppf(0.8), rtol=1e-5)
    assert found["p_above_-1.5"].min() > 0.99

    found = predicted("c", "c.csv", "--cost", "high=9")
    assert (found["decision"] == np.where(found["p_high"] > 0.1, "high", "low")).all()
    assert (found["decision"] != found["predicted"]).any()


def test_questions_that_make_no_sense_are_refused(credibly, model, classifier):
    for command, message in {
        "effects m houses.csv --of size": "no column 'size'",
        "effects m houses.csv --by region": "no column 'region'",
        "effects m houses.csv --at town": "COL=VALUE",
        "effects m houses.csv --at town=Paris": "no level of 'town'",
        "explain m houses.csv --row 0": "rows 1 to 200",
        "explain m houses.csv --row 201": "rows 1 to 200",
        "predict m houses.csv --cost high=2": "--cost is for classes",
        "predict m houses.csv --quantile 95": "between 0 and 1",
        "predict m houses.csv --above much": "needs a number",
        "predict c c.csv --above 1": "has classes",
        "predict c c.csv --cost dear=2": "no class",
        "predict c c.csv --cost 2": "CLASS=COST",
    }.items():
        assert message in credibly(*command.split(), status=2).err
