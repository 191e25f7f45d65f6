import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import credibly as cr
from credibly.model.families import FAMILIES
from credibly.workflow import streaming


@pytest.fixture
def trial(tmp_path, rng):
    site = np.arange(160) % 8
    table = pd.DataFrame({"site": [f"1.{k}" for k in (1, 10, 2, 20, 3, 30, 4, 40)] * 20})
    table = table.assign(arm=rng.choice(["drug", "control"], 160), age=rng.normal(50, 9, 160))
    table["y"] = 2 * (table["arm"] == "drug") + np.sin(site) + rng.normal(size=160)
    table.assign(remark="n/a").to_csv(tmp_path / "trial.csv", index=False)
    return table


def effects_of(output):
    return {row["name"]: row for row in json.loads(output.out)["parameters"]}


def test_a_formula_is_fitted_saved_and_used(credibly, trial):
    formula = "y ~ arm + s(age, k=5) + (1 | site)"
    fitted = credibly("fit", "trial.csv", "--formula", formula, "--out", "m", "--report", "r.html")
    assert formula in fitted.out
    assert "effective degrees of freedom" in fitted.out
    assert "The family is gaussian" in fitted.err
    shown = effects_of(credibly("show", "m", "--json"))
    assert abs(shown["arm[drug]"]["mean"] - 2) < 3 * shown["arm[drug]"]["sd"]
    assert len(cr.load("m").group_effects("site")) == 8  # 1.1 and 1.10 are two sites

    trial.drop(columns="y").to_csv("new.csv", index=False)
    credibly("predict", "m", "new.csv", "--out", "p.csv")
    np.testing.assert_allclose(pd.read_csv("p.csv")["mean"], cr.load("m").predict(trial), atol=1e-4)
    assert "fitted on" in credibly("check", "m", "trial.csv").out
    assert "already learnt" in credibly("update", "m", "trial.csv", status=2).err


def test_formulas_are_compared(credibly, trial):
    flags = [part for own in ("y ~ 1", "y ~ arm", "y ~ age") for part in ("--formula", own)]
    found = json.loads(credibly("compare", "trial.csv", *flags, "--split-by", "site", "--json").out)
    assert found["models"][0]["model"] == "y ~ arm"
    assert "whole groups" in found["how"]


def test_the_prior_and_missing_flags_ask_for_the_linear_model(credibly, trial):
    gappy = trial.assign(age=trial["age"].mask(trial.index < 10)).drop(columns="site")
    gappy.to_csv("gappy.csv", index=False)
    flags = ("--target", "y", "--prior", "flat", "--missing", "drop", "--json")
    fitted = credibly("fit", "gappy.csv", *flags)
    assert "Left out 10 of 160 rows" in fitted.err
    expected = cr.fit("y ~ .", gappy.dropna(), prior=cr.Flat()).coef_[1]
    assert effects_of(fitted)["age"]["mean"] == pytest.approx(expected)


@pytest.mark.parametrize("gaps", [0, 10])
def test_a_large_file_streams_unless_it_must_be_imputed(credibly, trial, monkeypatch, gaps):
    trial.assign(age=trial["age"].mask(trial.index < gaps)).to_csv("t.csv", index=False)
    command = ("fit", "t.csv", "--formula", "y ~ arm*poly(age, 2)", "--json")
    held = effects_of(credibly(*command))
    monkeypatch.setattr(streaming, "STREAMED_BYTES", 0)
    streamed = credibly(*command)
    assert ("in batches" in streamed.err) == (not gaps)
    for name, row in effects_of(streamed).items():
        assert row == pytest.approx(held[name])


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--formula", "y ~ arm + aeg"], "Did you mean 'age'?\n  y ~ arm + aeg\n            ^^^"),
        (["--formula", "y ~ arm", "--target", "age"], "one target"),
        (["--formula", "y ~ arm", "--formula", "y ~ age"], "use compare"),
        (["--formula", "y ~ arm", "--model", "network"], "--model linear"),
        ([], "--target COL"),
    ],
)
def test_mistakes_are_named(credibly, trial, flags, said):
    assert said in credibly("fit", "trial.csv", *flags, status=2).err


def test_the_terminal_and_the_report_give_intervals_at_the_level_asked(credibly, houses, tmp_path):
    command = "fit", "houses.csv", "--formula", "price ~ town + area", "--level", 0.95
    found = json.loads(credibly(*command, "--json", "--report", "r.html").out)
    row = cr.effects(cr.fit("price ~ town + area", houses), houses, "town", level=0.95).iloc[0]
    assert found["average_effects"][0]["lower"] == pytest.approx(row["lower"])
    page = (tmp_path / "r.html").read_text("utf-8")
    assert f"95%: {row['lower']:.1f} to {row['upper']:.1f}" in page
    assert "90% interval  P" not in credibly(*command).out


@pytest.mark.parametrize(
    ("flags", "is_problem"),
    [
        (["--formula", "price ~ area"], False),
        (["--formula", "price ~ ."], True),
        (["--target", "price", "--model", "linear", "--drop", "Rooms"], False),
    ],
)
def test_a_bad_cell_is_a_problem_only_in_a_column_that_is_used(credibly, houses, flags, is_problem):
    houses.assign(rooms=[-9999, *np.arange(199) % 7]).to_csv("houses.csv", index=False)
    said = credibly("fit", "houses.csv", *flags, status=2 if is_problem else 0)
    assert ("holds -9999" in said.err) == is_problem


def test_a_column_cannot_be_both_used_and_dropped(credibly, houses):
    said = credibly("fit", "houses.csv", "--formula", "price ~ area", "--drop", "area", status=2)
    assert "which --drop leaves out" in said.err


def test_censored_rows_need_their_limits(credibly, houses):
    low = houses["price"] < 200
    houses.assign(price=houses["price"].mask(low), c=-1 * low).to_csv("t.csv", index=False)
    said = credibly("fit", "t.csv", "--formula", "price ~ area", "--censored", "c", status=2)
    assert "Give each its limit" in said.err


def test_the_help_names_every_family(credibly):
    assert set(FAMILIES) <= set(re.findall(r"\w+", credibly("fit", "--help").out))


def test_a_fresh_process_knows_every_call_of_a_formula():
    code = "from credibly.workflow.request import Formula; Formula.of('y ~ s(x) + gp(z)', None)"
    subprocess.run([sys.executable, "-c", code], check=True)
