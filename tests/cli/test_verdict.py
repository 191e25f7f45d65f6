"""The terminal, JSON and the report give one verdict; and files that have drifted are told."""

import html
import json
import re

import numpy as np
import pandas as pd
import pytest

import credibly as cr
from benchmarks import designs

FIT = ("fit", "houses.csv", "--target", "price", "--model", "linear", "--out", "m")


def test_every_output_has_the_same_cautions(credibly, rng, tmp_path):
    designs.curved_confounding(rng, 400).table.to_csv("trial.csv", index=False)
    command = ("fit", "trial.csv", "--formula", "y ~ t + u + z", "--out", "m")
    printed = credibly(*command, "--report", "page.html").out
    (caution,) = json.loads(credibly(*command, "--json").out)["cautions"]
    assert "s(z)" in caution
    assert cr.load("m").diagnostics_.cautions == (caution,)
    assert caution in " ".join(printed.split())
    assert caution in html.unescape((tmp_path / "page.html").read_text("utf-8"))
    assert "No problems" not in printed + (tmp_path / "page.html").read_text("utf-8")


def test_clusters_and_survey_weights_give_one_answer_everywhere(credibly, rng):
    table = designs.clusters(rng, 400).table.assign(w=rng.uniform(500, 3000, 400).round())
    table.loc[:9, "u"] = np.nan
    table.to_csv("survey.csv", index=False)
    flags = ("--formula", "y ~ t * u", "--cluster", "clinic", "--weight", "w", "--missing", "drop")
    fitted = json.loads(credibly("fit", "survey.csv", *flags, "--out", "m", "--json").out)
    table.dropna().to_csv("complete.csv", index=False)
    asked = json.loads(credibly("effects", "m", "complete.csv", "--of", "t", "--json").out)
    model = cr.fit("y ~ t * u", table, sample_weight="w", cluster="clinic", missing="drop")
    expected = cr.effects(model, table.dropna(), "t").iloc[0]
    for found in (fitted["average_effects"][0], asked["effects"][0]):
        assert [found["mean"], found["lower"]] == pytest.approx(
            [expected["mean"], expected["lower"]]
        )
    assert fitted["parameters"][1]["sd"] == pytest.approx(model.summary()["sd"]["t"])
    assert fitted["rows"] == 390
    assert asked["corrected"]
    assert "cluster-robust" in asked["notes"][0]
    assert "no findings" in credibly("effects", "m", "complete.csv", "--no-corrected").out


def test_a_fits_own_weights_do_not_make_its_rows_a_census(credibly, rng):
    table = pd.DataFrame({"g": np.arange(160) % 8, "w": rng.uniform(0.5, 3, 160).round(2)})
    table["y"] = rng.normal(table["g"]).round(2)
    table.loc[:4, "y"] = np.nan
    table.to_csv("t.csv", index=False)
    credibly("fit", "t.csv", "--formula", "y ~ 1 + (1 | g)", "--weight", "w", "--out", "m")
    (printed,) = json.loads(credibly("means", "m", "t.csv", "--json").out)["means"]
    expected = cr.means(cr.load("m"), table, sample_weight="w", groups="population").iloc[0]
    assert printed["sd"] > 0.7 * table.groupby("g")["y"].mean().sem()
    for row in (printed, cr.means(cr.load("m"), table).iloc[0]):
        assert [row["mean"], row["sd"]] == pytest.approx([expected["mean"], expected["sd"]])


def test_pythons_report_holds_out_the_rows_that_the_command_does(credibly, rng, tmp_path):
    table = pd.DataFrame({"patient": np.arange(120) // 4, "x": rng.normal(size=120).round(2)})
    table["y"] = (table["x"] + rng.normal(size=30)[table["patient"]]).round(2)
    table.to_csv("t.csv", index=False)
    credibly("fit", "t.csv", "--formula", "y ~ x", "--report", "command.html")
    cr.report(cr.fit("y ~ x", table), table, path="python.html")
    pages = [(tmp_path / name).read_text("utf-8") for name in ("command.html", "python.html")]
    command, python = (re.search("Cross-validated.*", page)[0] for page in pages)
    assert "patient" in python
    assert python == command


def test_a_check_repeats_the_models_cautions(credibly, rng):
    table = designs.curved_confounding(rng, 1000).table
    table[:500].to_csv("first.csv", index=False)
    table[500:].to_csv("later.csv", index=False)
    credibly("fit", "first.csv", "--target", "y", "--model", "linear", "--out", "m")
    cautions = json.loads(credibly("check", "m", "later.csv", "--json").out)["cautions"]
    printed = " ".join(credibly("check", "m", "later.csv").out.split())
    assert "curves with 'z'" in cautions[0]
    assert tuple(cautions) == cr.load("m").diagnostics_.cautions
    assert all(caution in printed for caution in cautions)
    assert "No problems" not in printed


def test_every_output_says_that_rows_were_too_few(credibly, rng, tmp_path):
    designs.numbers(rng, 50).table.to_csv("few.csv", index=False)
    command = ("fit", "few.csv", "--target", "y", "--model", "linear", "--report", "page.html")
    assert "too few rows to tell" in " ".join(credibly(*command).out.split())
    assert "too few rows to tell" in (tmp_path / "page.html").read_text("utf-8")


def test_no_problems_needs_all_to_be_checked(credibly, houses):
    assert "No problems found" in credibly(*FIT).out
    houses.assign(area=houses["area"] + 0.5).to_csv("more.csv", index=False)
    updated = credibly("update", "m", "more.csv").out
    assert "Unchecked" in updated
    assert "No problems found" not in updated


def test_a_row_is_named_as_the_file_has_it(credibly, houses):
    houses.loc[4, "area"] = 12345
    houses.loc[1, "price"] = np.nan
    houses.to_csv("houses.csv", index=False)
    assert "row 5 has 'area' very high" in json.loads(credibly(*FIT, "--json").out)["cautions"][0]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"area": lambda t: t["area"] * 10.76}, "another unit"),
        ({"area": lambda t: t["area"] + 45}, "'area' averages"),
        ({"area": lambda t: t["area"].where(t.index % 2 == 0)}, "gaps in 'area'"),
        ({"town": lambda t: t["town"].replace("Bern", "Basel")}, "new levels in 'town'"),
        ({"built": lambda t: t["built"] + pd.Timedelta(days=9000)}, None),
        ({"area": lambda t: t["area"][::-1].to_numpy()}, None),
    ],
)
@pytest.mark.parametrize("command", ["predict", "check", "update"])
def test_drift(change, words, command, credibly, houses):
    credibly(*FIT)
    houses.assign(**change).to_csv("new.csv", index=False)
    done = credibly(command, "m", "new.csv", *(["--out", "later"] if command == "update" else []))
    said = " ".join((done.out + done.err).split())
    assert words in said if words else "drifted" not in said
