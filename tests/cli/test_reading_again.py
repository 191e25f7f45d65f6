"""How a file was read is saved with the model, and serves the next file."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import credibly as cr
from credibly.tables.reading import ReadOptions, read, read_chunks

TOWNS = ["Łódź", "Gdańsk", "Wrocław"]
FIT = ("fit", "t.csv", "--target", "y", "--model", "linear", "--out", "m")


def save(names, path="t.csv", column="town", index=False, **options):
    k = np.arange(60) % len(names)
    y = 10 * k + np.random.default_rng(len(path)).normal(size=60).round(2)
    table = pd.DataFrame({column: np.array(names)[k], "y": y}).sample(frac=1, random_state=0)
    table.to_csv(path, index=index, **options)


def levels():
    return set(cr.load("m")._fitted.encoding.columns[0].levels)


@pytest.mark.parametrize("later", ["cp1250", "utf-8", "utf-8-sig", "utf-16"])
def test_the_encoding_serves_later_files_unless_they_are_plainly_another(credibly, later):
    save(TOWNS, encoding="cp1250")
    assert "cp1250" in "".join(vars(credibly(*FIT, "--encoding", "cp1250")).values())
    save(TOWNS, "later.csv", encoding=later)
    predicted = pd.read_csv(io.StringIO(credibly("predict", "m", "later.csv").out))
    assert not predicted["new_category"].any()
    credibly("update", "m", "later.csv")
    assert levels() == set(TOWNS)


def test_an_update_does_not_save_garbled_levels(credibly):
    save(TOWNS)
    credibly(*FIT)
    save(TOWNS, "later.csv", encoding="cp1250")
    before = Path("m").read_bytes()
    assert "--encoding" in credibly("update", "m", "later.csv", status=2).err
    assert Path("m").read_bytes() == before
    credibly("update", "m", "later.csv", "--encoding", "cp1250")
    assert levels() == set(TOWNS)


def test_new_levels_are_not_learnt_on_a_guess(credibly):
    save(["Oslo", "Bern"])
    save(TOWNS, "later.csv", encoding="cp1250")
    like = read("t.csv").format
    with pytest.raises(cr.DataError, match="--encoding"):
        list(read_chunks("later.csv", like=like, learning=True))
    (table,) = read_chunks("later.csv", ReadOptions(encoding="cp1250"), like=like, learning=True)
    assert set(table.frame["town"]) == set(TOWNS)
    credibly(*FIT)
    assert "--encoding" in credibly("update", "m", "later.csv", status=2).err


def test_a_model_from_python_knows_its_levels_garbled(credibly):
    save(TOWNS)
    table = pd.read_csv("t.csv")
    cr.LinearRegressor().fit(table[["town"]], table["y"]).save("m")
    save(TOWNS, "later.csv", encoding="cp1250")
    assert "--encoding" in credibly("predict", "m", "later.csv", status=2).err


def test_japanese(credibly):
    cities = ["東京", "大阪", "名古屋", "札幌"]
    save(cities, column="都市", encoding="cp932")
    assert "cp932" in "".join(vars(credibly(*FIT, "--group", "都市")).values())
    assert levels() == set(cities)


def test_a_column_lost_to_the_encoding(credibly):
    save(TOWNS, column="miejscowość", encoding="cp1250")
    assert "--encoding" in credibly(*FIT, "--group", "miejscowość", status=2).err


def test_a_separator_that_was_given(credibly):
    save(TOWNS, sep=":")
    credibly(*FIT, "--separator", ":")
    assert len(credibly("predict", "m", "t.csv").out.splitlines()) == 61


@pytest.mark.parametrize(
    "codes", [["1.10", "1.2", "1.20"], ["1200000000000000001", "7", "1200000000000000002"]]
)
def test_groups_that_would_be_one_float(credibly, codes):
    save(codes)
    credibly(*FIT, "--group", "town")
    assert levels() == set(codes)


def test_saved_row_numbers_are_no_input_though_shuffled(credibly):
    save(TOWNS, index=True)
    credibly(*FIT)
    assert list(cr.load("m").feature_names_in_) == ["town"]


def test_a_doubt_stops_only_a_model_that_uses_the_column(credibly, houses):
    doubts = {
        "rooms": [-999, *[2, 3, 4] * 66, 2],
        "lead": ["<0.5", *np.arange(199) / 7],
        "dob": "25/03/55",
        "sold": "03/04/2020",
    }
    for name, cells in doubts.items():
        houses[["area", "price"]].assign(**{name: cells}).to_csv("t.csv", index=False)
        fit = ("fit", "t.csv", "--target", "price", "--model", "linear")
        assert name in credibly(*fit, status=2).err
        credibly(
            *fit,
            *(("--drop", name) if name == "dob" else ("--formula", "price ~ area")),
            "--out",
            "m",
        )
        credibly("predict", "m", "t.csv")


def test_later_spellings_of_a_truth_value(credibly, houses):
    houses[["area", "price"]].assign(new=houses.town == "Oslo").to_parquet("t.parquet")
    table = pd.read_parquet("t.parquet")
    cr.fit("price ~ area + new", table).save("m")
    Path("new.csv").write_text("area,new\n80,T\n80,true\n80,N\n")
    means = pd.read_csv(io.StringIO(credibly("predict", "m", "new.csv").out))["mean"]
    assert means[0] == means[1] > means[2] + 30


def test_a_declared_order_reaches_the_model(credibly):
    rng, levels = np.random.default_rng(0), ["placebo", "low", "high"]
    arm = pd.Categorical(rng.choice(levels, 90), levels)
    pd.DataFrame({"arm": arm, "y": arm.codes + rng.normal(size=90)}).to_parquet("t.parquet")
    credibly("fit", "t.parquet", "--formula", "y ~ arm", "--out", "m")
    assert cr.load("m").coef_names_ == ["arm[low]", "arm[high]"]


def test_flags_that_settle_a_doubt_are_remembered(credibly, houses):
    table = houses[["area", "price"]].assign(rooms=[999, *[2, 3, 4] * 66, 2])
    pd.concat([table, table.sum().to_frame().T]).to_csv("t.csv", index=False)
    fit = ("fit", "t.csv", "--formula", "price ~ area + rooms", "--out", "m", "--not-na", "999")
    for flags, rows in [((), 200), (("--totals", "keep"), 201)]:
        credibly(*fit, *flags)
        assert len(credibly("predict", "m", "t.csv").out.splitlines()) == 1 + rows


@pytest.mark.parametrize("model", [("--formula", "y ~ weekday(d)"), FIT[2:6]])
def test_weekdays_follow_the_clock_of_each_row(credibly, model, rng):
    def save_sales(path, offsets):
        days = pd.date_range("2024-01-01", periods=140)
        times = days + pd.to_timedelta(rng.choice([0.5, 23.5], 140), "h")
        texts = [time.isoformat() + rng.choice(offsets) for time in times]
        truth = 50 * (days.day_of_week == 6)
        pd.DataFrame({"d": texts, "y": rng.normal(truth, 0.5)}).to_csv(path, index=False)
        return truth

    save_sales("t.csv", ["+09:00", "-08:00", "+00:00"])
    credibly("fit", "t.csv", *model, "--split-by", "d", "--out", "m")
    for offsets in (["+01:00", "+02:00"], ["-05:00"]):
        truth = save_sales("later.csv", offsets)
        predicted = pd.read_csv(io.StringIO(credibly("predict", "m", "later.csv").out))
        np.testing.assert_allclose(predicted["mean"], truth, atol=1)


def test_a_column_that_a_formula_subtracts_stops_nothing(credibly, rng):
    table = pd.DataFrame(rng.normal(size=(60, 3)), columns=["x", "z", "y"])
    table.assign(z=table["z"].mask(table.index < 5, -999)).to_csv("t.csv", index=False)
    credibly("fit", "t.csv", "--formula", "y ~ . - z")
    both = ("--formula", "y ~ . - z", "--formula", "y ~ .")
    assert "--not-na" in credibly("compare", "t.csv", *both, status=2).err


@pytest.mark.parametrize("row", ["-999,0.5", "0.5,999"])
def test_an_update_of_one_row_is_searched_for_codes_by_the_fit(credibly, row, rng):
    pd.DataFrame(rng.normal(size=(60, 2)), columns=["x", "y"]).to_csv("t.csv", index=False)
    credibly(*FIT)
    Path("more.csv").write_text(f"x,y\n{row}\n")
    assert "--not-na" in credibly("update", "m", "more.csv", status=2).err
    credibly("update", "m", "more.csv", "--not-na=-999", "--not-na=999", "--out", "later")
