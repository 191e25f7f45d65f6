import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import credibly as cr

FIT = ("fit", "houses.csv", "--target", "price", "--model", "linear")
FLAGS = ["outside_range", "new_category", "missing_input", "unusual"]


def parsed(result):
    return pd.read_csv(io.StringIO(result.out))


def effects(result):
    return pd.DataFrame(json.loads(result.out)["parameters"]).set_index("name")


def test_fit_says_what_a_person_wants_to_know(credibly, houses):
    houses.loc[:2, "price"] = np.nan
    houses.to_csv("houses.csv", index=False)
    result = credibly(*FIT)

    for expected in ("197 rows", "3 levels: Bern, Oslo, Rome", "town[Oslo] vs [Bern]", "held out"):
        assert expected in result.out
    for expected in ("3 rows without a value", "identifiers: 'house_id'", "Regression, since"):
        assert expected in result.err
    found = effects(credibly(*FIT, "--json"))
    for name, truth in (("area", 3), ("town[Oslo] vs [Bern]", 50), ("town[Rome] vs [Bern]", 0)):
        assert abs(found.loc[name, "mean"] - truth) < 4 * found.loc[name, "sd"] < 20
    assert credibly(*FIT).out == result.out


@pytest.mark.parametrize(
    "model",
    ["linear", "sparse", *(pytest.param(k, marks=pytest.mark.slow) for k in ("network", "auto"))],
)
def test_fit_then_predict_and_show(credibly, houses, model):
    fitted = json.loads(credibly(*FIT[:-1], model, "--out", "m", "--json").out)
    houses[["town", "built", "area"]].assign(town=["Lima", *houses.town[1:]]).to_csv("new.csv")
    table = parsed(credibly("predict", "m", "new.csv", "--level", 0.8))

    assert table.columns.tolist() == ["mean", "std", "lower", "upper", *FLAGS]
    np.testing.assert_allclose(
        table[["lower", "upper"]][1:], cr.load("m").predict_interval(houses[1:], 0.8)
    )
    assert table["new_category"].tolist() == [True] + [False] * 199
    assert fitted["held_out"]["scores"]["rmse"]["model"] == pytest.approx(20, rel=0.25)
    assert json.loads(credibly("show", "m", "--json").out) == fitted
    assert "Priors" in credibly("show", "m").out


def test_classes(credibly, houses):
    houses.assign(price=pd.qcut(houses.price, 3, ["cheap", "fair", "dear"])).to_csv(
        "houses.csv", index=False
    )
    assert "accuracy" in credibly(*FIT, "--out", "m").out
    table = parsed(credibly("predict", "m", "houses.csv", "--keep", "price"))

    assert table.columns.tolist() == ["price", "predicted", "p_cheap", "p_dear", "p_fair", *FLAGS]
    assert (table["predicted"] == table["price"]).mean() > 0.8
    np.testing.assert_allclose(table.filter(like="p_").sum(axis=1), 1)


def test_update_gives_the_model_of_one_fit(credibly, houses):
    houses = houses.assign(w=np.arange(200) % 3).sort_values("town")
    for name, rows in {"houses.csv": houses, "a.csv": houses[:120], "b.csv": houses[120:]}.items():
        rows.to_csv(name, index=False)
    whole = credibly(*FIT, "--weight", "w", "--json")
    credibly("fit", "a.csv", *FIT[2:], "--weight", "w", "--out", "m")
    updated = credibly("update", "m", "b.csv", "--json")

    pd.testing.assert_frame_equal(effects(updated), effects(whole), rtol=1e-7)
    assert cr.load("m").log_evidence_ == pytest.approx(json.loads(whole.out)["log_evidence"])


@pytest.mark.filterwarnings("ignore::credibly.FitWarning")
def test_update_of_a_network_says_which_models_can(credibly, houses):
    model = cr.NetworkRegressor(chains=2, warmup=300, draws=20, random_state=0)
    model.fit(houses[["area"]], houses.price).save("m")
    assert "Linear models can" in credibly("update", "m", "houses.csv", status=2).err


@pytest.mark.parametrize("as_array", [False, True])
def test_a_model_from_python_predicts_files(credibly, houses, as_array):
    X = houses[["area", "house_id"]] if as_array else houses[["area", "town", "built"]]
    model = cr.LinearRegressor().fit(X.to_numpy() if as_array else X, houses.price)
    model.save("m")
    X.to_csv("new.csv", index=False)
    np.testing.assert_allclose(
        parsed(credibly("predict", "m", "new.csv"))["mean"], model.predict(X)
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("fit", "houses.csv", "--target", "prise"), "Did you mean 'price'"),
        (("fit", "absent.csv", "--target", "price"), "absent.csv"),
        ((*FIT, "--out", "houses.csv"), "would be lost"),
        ((*FIT, "--out", "nowhere/m"), "no folder"),
        ((*FIT, "--family", "normal"), "family must be one of"),
        ((*FIT, "--family", "poisson"), "whole number"),
        ((*FIT, "--weight", "town"), "should hold numbers"),
        ((*FIT, "--drop", "price"), "one role"),
        (("predict", "houses.csv", "houses.csv"), "not a Credibly model"),
        (("show", "absent"), "absent"),
    ],
)
def test_bad_input_gets_one_message(credibly, houses, arguments, message):
    result = credibly(*arguments, status=2)
    assert message in result.err
    assert (result.out, result.err.count("\n")) == ("", 1)


def test_a_column_that_gives_the_target_away_is_a_problem(credibly, houses):
    houses.assign(tax=houses.price**2).to_csv("houses.csv", index=False)
    assert "'tax' alone all but gives 'price' away" in credibly(*FIT).out
    assert "No problems" in credibly(*FIT, "--drop", "tax").out


def test_text_is_never_markup_or_control_codes(credibly, houses):
    town = houses.town.replace({"Oslo": "[red]\x1b[2J:smile:"})
    houses.assign(town=town).rename(columns={"area": "[/bold]"}).to_csv("houses.csv", index=False)
    out = credibly(*FIT).out
    assert "[/bold]" in out
    assert r"[red]\x1b[2J:smile:" in out
    assert "\x1b" not in out


@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("uci/concrete.csv", "strength"),
        ("messy/auto_mpg.csv", "mpg"),
        ("classification/titanic.csv", "survived"),
        pytest.param("classification/vehicle.csv", "Class", marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("model", ["linear", pytest.param("network", marks=pytest.mark.slow)])
def test_real_tables(credibly, reference_data, name, target, model):
    path = reference_data / name
    fitted = json.loads(
        credibly("fit", path, "--target", target, "--model", model, "--out", "m", "--json").out
    )
    score = next(iter(fitted["held_out"]["scores"].values()))
    assert abs(score["model"]) < abs(score["baseline"]) - 0.1
    assert len(parsed(credibly("predict", "m", path))) == fitted["rows"]


def test_auto_is_the_default_and_writes_a_report(credibly, houses, tmp_path):
    houses[:30].to_csv("houses.csv", index=False)
    result = credibly(*FIT[:4], "--split-by", "built", "--report", "r.html")
    assert "Left out the network model, since it needs 40 rows" in result.err
    for expected in ("Candidates", "sparse", "held out in order of 'built'"):
        assert expected in result.out
    assert "<b>area higher by" in (tmp_path / "r.html").read_text()


def test_a_sparse_model_has_a_shortlist(credibly, houses):
    found = json.loads(credibly(*FIT[:-1], "sparse", "--json").out)["shortlist"]
    assert "area" in found
    assert "built" not in found


def test_compare(credibly, houses):
    arguments = ("compare", *FIT[1:], "--model", "sparse")
    found = json.loads(credibly(*arguments, "--json").out)
    assert {row["model"] for row in found["models"]} == {"linear", "sparse"}
    assert "too close to call" in found["verdict"]
    assert "held-out log score" in credibly(*arguments).out


def test_check(credibly, houses):
    houses[:100].to_csv("houses.csv", index=False)
    houses[100:].to_csv("new.csv", index=False)
    houses[100:].assign(price=houses.price + 60).to_csv("dearer.csv", index=False)
    credibly(*FIT, "--out", "m")

    found = json.loads(credibly("check", "m", "new.csv", "--json").out)
    assert (found["rows"], found["problems"]) == (100, [])
    assert "too narrow" in credibly("check", "m", "dearer.csv").out
    assert "fitted on" in credibly("check", "m", "houses.csv").out


@pytest.mark.parametrize(
    ("name", "target", "shape"),
    [
        pytest.param("air_quality.csv", "C6H6(GT)", (9357, 15), marks=pytest.mark.slow),
        ("montreal_bikes.csv", "Berri 1", (310, 10)),
        ("imf_gdp_per_capita.csv", "2015", (189, 7)),
        ("oecd_better_life.csv", "Value", (3292, 17)),
        ("world_data_2023.csv", "Life expectancy", (195, 35)),
        ("world_bank_gdp.csv", "2015", (264, 60)),
        ("auto_mpg.csv", "mpg", (397, 9)),
        ("primate_milk.csv", "kcal.per.g", (29, 8)),
        ("un_energy_indicators.xls", "Energy Supply per capita", (227, 5)),
        ("gdp_2022.xlsx", "GDP per capita", (177, 8)),
    ],
)
@pytest.mark.filterwarnings("ignore::credibly.FitWarning")
def test_messy_files_fit_and_predict(credibly, reference_data, name, target, shape):
    path = reference_data / "messy" / name
    assert cr.read_table(path, na=[-200]).shape == shape
    credibly("fit", path, "--na=-200", "--target", target, "--model", "linear", "--out", "m")
    assert parsed(credibly("predict", "m", path))["mean"].notna().sum() == shape[0]


def test_an_empty_cell_of_a_lone_column_keeps_its_row(credibly, houses):
    credibly(*FIT, "--drop", "town", "--drop", "built", "--out", "m")
    pd.DataFrame({"area": [50, np.nan, 70]}).to_csv("new.csv", index=False)
    assert parsed(credibly("predict", "m", "new.csv"))["missing_input"].tolist() == [0, 1, 0]


def test_columns_that_the_model_does_not_use_may_hold_anything(credibly, houses):
    credibly(*FIT, "--drop", "built", "--out", "m")
    houses.assign(house_id="A" + houses.house_id.astype(str), built="soon", price="TBD").to_csv(
        "new.csv", index=False
    )
    assert credibly("predict", "m", "new.csv").out == credibly("predict", "m", "houses.csv").out


def test_python_types_survive_a_file(credibly, rng):
    X = pd.DataFrame(
        {
            "wait": pd.to_timedelta(rng.integers(1, 500, 60), "h"),
            "code": rng.choice(["NA", "Oslo"], 60),
            "dose": pd.Categorical(rng.choice([0.5, 1.0], 60)),
        }
    )
    model = cr.LinearRegressor().fit(X, X["wait"].dt.days + (X["code"] == "NA") + (X["dose"] == 1))
    model.save("m")
    X.assign(dose=X["dose"].astype(str)).to_parquet("new.parquet")
    found = parsed(credibly("predict", "m", "new.parquet"))
    np.testing.assert_allclose(found["mean"], model.predict(X))


def test_update_warns_of_rows_that_are_not_more_of_the_same(credibly, houses):
    houses.assign(shop=[f"s{k}" for k in range(200)]).to_csv("houses.csv", index=False)
    houses.assign(shop="s1", price=1000 * houses.price).to_csv("new.csv", index=False)
    credibly(*FIT, "--out", "m")
    houses.assign(shop=houses.house_id, price=houses.price + 1).to_csv("more.csv", index=False)
    assert not json.loads(credibly("update", "m", "more.csv", "--json").out)["problems"]
    before = Path("m").read_bytes()
    assert "give --out" in credibly("update", "m", "new.csv", status=2).err
    assert Path("m").read_bytes() == before
    problems = json.loads(credibly("update", "m", "new.csv", "--out", "m", "--json").out)[
        "problems"
    ]
    assert "predicted the new rows badly" in problems[0]
    assert "'shop' looked like an identifier" in problems[1]


def test_a_few_new_rows_stop_an_update_only_if_they_are_wild(credibly, rng):
    table = pd.DataFrame(rng.normal(size=(140, 3)), columns=["x", "z", "y"])
    cr.fit("y ~ x + z", table[:100]).save("m")
    for start in range(100, 140, 2):
        table[start : start + 2].to_csv("new.csv", index=False)
        credibly("update", "m", "new.csv")
    table[:1].assign(y=12.5).to_csv("new.csv", index=False)
    assert "predicted the new rows badly" in credibly("update", "m", "new.csv", status=2).err


def test_classes_that_are_coded_the_other_way_stop_an_update(credibly, rng):
    table = pd.DataFrame({"x": rng.normal(size=600)})
    table["y"] = (table["x"] + rng.normal(size=600) > 0).astype(int)
    cr.fit("y ~ x", table[:200], method="laplace").save("m")
    table[200:400].to_csv("same.csv", index=False)
    table.assign(y=1 - table["y"])[400:].to_csv("other.csv", index=False)
    credibly("update", "m", "same.csv")
    assert "differ too much" in credibly("update", "m", "other.csv", status=2).err


def test_show_says_that_given_weights_have_no_effects(credibly):
    cr.NetworkRegressor.from_weights([[[2.0]]], noise=1).save("m")
    assert "from_weights" in credibly("show", "m", status=2).err
