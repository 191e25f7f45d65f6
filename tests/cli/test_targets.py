import json

import numpy as np
import pandas as pd
import pytest

from credibly.workflow import streaming
from tests.targets.kinds import KINDS, table_of


def flags_of(kind):
    options = KINDS[kind] | ({"ordered": "0,1,2,3"} if kind == "ordinal" else {})
    return [part for name, value in options.items() for part in (f"--{name}", value)]


def slope(output):
    return next(row for row in json.loads(output.out)["parameters"] if row["name"] == "x")


@pytest.mark.parametrize(
    "kind", ["beta", "binomial", "ordinal", "amount hurdle", "tobit", "survival", "meta-analysis"]
)
def test_from_a_file_to_predictions(kind, credibly):
    table = table_of(kind, 120)
    table.to_csv("rows.csv", index=False)
    table.drop(columns=["y", "c"], errors="ignore").to_csv("new.csv", index=False)
    given = ["--formula", "y ~ x", *flags_of(kind), "--json", "--out", "m", "--report", "r.html"]
    row = slope(credibly("fit", "rows.csv", *given))
    assert abs(row["mean"] - 0.5) < 3.5 * row["sd"]
    credibly("predict", "m", "new.csv", "--out", "p.csv")
    predicted = pd.read_csv("p.csv")
    assert np.corrcoef(predicted["p_3" if kind == "ordinal" else "mean"], table["x"])[0, 1] > 0.2
    assert "fitted on" in credibly("check", "m", "rows.csv").out
    table_of(kind, 120, seed=1).to_csv("more.csv", index=False)
    credibly("update", "m", "more.csv")
    assert "240 rows" in credibly("show", "m").out


@pytest.mark.parametrize(
    "kind",
    [
        "binomial",
        "ordinal",
        pytest.param("inflated", marks=pytest.mark.slow),
        "survival",
        "meta-analysis",
    ],
)
def test_without_a_formula_and_in_batches(kind, credibly, monkeypatch):
    table_of(kind, 600).to_csv("rows.csv", index=False)
    given = ["fit", "rows.csv", "--target", "y", *flags_of(kind), "--json"]
    whole = slope(credibly(*given))
    monkeypatch.setattr(streaming, "STREAMED_BYTES", 0)
    output = credibly(*given, "--model", "linear")
    assert "in batches" in output.out
    assert abs(slope(output)["mean"] - whole["mean"]) < 0.3 * whole["sd"]


@pytest.mark.slow
def test_compare_and_what_a_network_refuses(credibly):
    table_of("inflated", 200).to_csv("rows.csv", index=False)
    formulas = ["--formula", "y ~ x", "--formula", "y ~ x; zero ~ x"]
    assert "zero ~ x" in credibly("compare", "rows.csv", *formulas, "--zeros", "inflated").out
    given = ["rows.csv", "--target", "y", "--zeros", "inflated", "--model", "network"]
    for command in ("fit", "compare"):
        assert "--zeros inflated is for" in credibly(command, *given, status=2).err


@pytest.mark.parametrize("model", [["--model=linear", "--target=y"], ["--formula=y ~ x"]])
def test_the_task_has_one_rule_with_and_without_a_formula(credibly, rng, model):
    table = pd.DataFrame({"x": rng.normal(size=12), "y": [1, 2] * 6, "t": 2.0})
    table.to_csv("t.csv", index=False)

    def task(*flags):
        return json.loads(credibly("fit", "t.csv", *model, "--json", *flags).out)["task"]

    assert task() == "classification"
    assert task("--task=regression") == task("--exposure=t") == "regression"
    for flag, family in (("--exposure=t", "negative_binomial"), ("--family=gamma", "gamma")):
        refused = credibly("fit", "t.csv", *model, "--task=classification", flag, status=2)
        assert f"The family {family} is not for --task classification" in refused.err
