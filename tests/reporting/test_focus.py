"""The report answers the question that was asked."""

import re

import numpy as np
import pandas as pd
import pytest

import credibly as cr
from credibly.cli.main import run
from credibly.reporting.sentences import in_plain_words
from tests.reporting.test_page import read


def page(formula, table, folder, focus=None, **arguments):
    model = cr.fit(formula, table, random_state=0, **arguments)
    cr.report(model, table, path=folder / "r.html", focus=focus)
    return model, read(folder).partition("Methods")[0]


def figures(pattern, text):
    return np.array(re.search(pattern.replace("#", r"(-?\d+\.?\d*)"), text).groups(), float)


@pytest.fixture
def trial(rng):
    table = pd.DataFrame({"age": rng.normal(50, 9, 600), "arm": np.tile(list("ABC"), 200)})
    table["sex"] = rng.choice(["f", "m"], 600)
    gain = (table.arm == "C") * np.where(table.sex == "m", 12, 4) + 3 * (table.arm == "B")
    return table.assign(score=table.age + gain + rng.normal(0, 5, 600))


def test_a_focus_gets_its_means_pairs_and_subgroups(trial, tmp_path):
    model, text = page("score ~ age + arm * sex", trial, tmp_path, "arm")
    assert text.startswith("How arm goes with score")
    assert "highest with arm = C, with a probability of over 99%" in text
    assert "arm = C, rather than B" in text
    assert "age higher" not in text
    shown = ["mean", "lower", "upper"]
    means = cr.means(model, trial, "arm")[shown].iloc[-1]
    assert figures("C# # to #".replace("# #", r"(\d\d\.\d+?)(\d\d\.\d+)"), text) == pytest.approx(
        means.to_list(), abs=0.06
    )
    gap = cr.effects(model, trial, "arm", by="sex", differences=True)[shown].iloc[-1]
    said = figures("that is # higher where sex = m than where it is f; 90%: # to #", text)
    assert said == pytest.approx(gap.to_list(), abs=0.06)
    assert "Within each value of sex" in text


def test_the_command_takes_a_focus(trial, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    trial.assign(well=trial.score > 55).drop(columns="score").to_csv("t.csv", index=False)
    command = ["fit", "t.csv", "--target=well", "--model=linear", "--focus=arm"]
    assert run(command)
    assert "--report" in capsys.readouterr().err
    assert run([*command, "--report=r.html"]) == 0
    assert "highest with arm = C" in read(tmp_path)
    with pytest.raises(cr.DataError, match="arm"):
        page("score ~ arm", trial, tmp_path, "amr")


def test_a_survey_leads_with_its_prevalence(rng, tmp_path):
    table = pd.DataFrame({"w": rng.choice([1.5, 6.0], 800)})
    table["smokes"] = np.where(rng.random(800) < table.w / 15, "yes", "no")
    _, text = page("smokes ~ 1", table, tmp_path, sample_weight="w")
    mean, lower, upper = figures("The prevalence .* smokes = yes is #%; 90%: #% to #%", text)
    assert mean == pytest.approx(100 * np.average(table.smokes == "yes", weights=table.w), abs=0.3)
    assert lower < 34 < upper


def test_coarse_rows_are_not_held_out_as_copies(rng, tmp_path):
    table = pd.DataFrame({"town": rng.integers(0, 15, 2000), "yes": rng.random(2000) < 0.2})
    assert "The checks found no problems" in page("yes ~ 1", table, tmp_path)[1]


def test_a_meta_analysis_leads_with_the_pooled_effect(rng, tmp_path):
    table = pd.DataFrame({"study": list("abcdefghijkl"), "se": rng.uniform(1, 3, 12)})
    table["gain"] = rng.normal(5, np.hypot(1, table.se))
    model, text = page("gain ~ 1 + (1 | study)", table, tmp_path, se="se")
    pooled = cr.means(model, table).loc[0, ["mean", "lower", "upper"]].to_list()
    assert figures("Pooled, gain is #; 90%: # to #", text) == pytest.approx(pooled, abs=0.06)
    assert "and the pooled one" in text


def test_states_and_years_are_no_findings(rng, tmp_path):
    state, year = np.divmod(np.arange(100), 5)
    table = pd.DataFrame({"state": state, "year": 2010 + year, "law": (state < 9) & (year > 2)})
    table["y"] = state + year + 3 * table.law + rng.normal(size=100)
    _, text = page("y ~ factor(year) + factor(state) + law", table, tmp_path, cluster="state")
    assert set(re.findall(r"(\w+) = \w+, rather", text)) == {"law"}
    assert "also allows for" in text


def test_remedies_are_under_methods(rng, tmp_path):
    table = pd.DataFrame({"x": rng.normal(size=400)})
    table["t"] = rng.random(400) < 0.2 + 0.6 * (table.x**2 > 1)
    _, text = page("y ~ t + x", table.assign(y=table.x**2 + rng.normal(size=400)), tmp_path)
    assert "curves with 'x'" in text
    assert not re.search(r"s\(x\)|~", text)
    assert 'Add "s(x)"' in read(tmp_path)


def test_a_name_is_never_taken_for_code():
    kept = "It can't see 'St. Paul'. Check 'a_b' for slips."
    assert in_plain_words(f'{kept} Use family="cox".') == kept
