"""Families × terms × weights and clusters × gaps × questions × saving × the command line."""

import itertools
import json
import re
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import credibly as cr
from credibly.cli.main import run
from tests.matrix.cells import (
    DESIGNS,
    GAPS,
    ROUTES,
    SAME,
    SAME_IMPUTED,
    TARGETS,
    TERMS,
    TRUTH,
    covering,
    effect_of_the_arm,
    of_the_top_class,
)

pytestmark = pytest.mark.filterwarnings("ignore::credibly.FitWarning")

CELLS = list(covering())
QUICK = (
    "gaussian-interaction-plain-whole-command_line",
    "hurdle-noise-survey-targets-other_units",
    "exposure-intercepts-survey-targets-other_order",
    "probit-noise-survey-whole-command_line",
    "censored-none-clusters-levels-other_units",
)
NO_NOISE = ("trials", "probit", "categorical", "ordinal", "inflated", "known_errors", "cox")


def refusal(cell):
    if cell.terms == "noise" and cell.target in NO_NOISE:
        return "noise"
    return None


def test_the_cells_cover_every_pair_of_features():
    axes = [TARGETS, TERMS, DESIGNS, GAPS, ROUTES]
    for first, second in itertools.combinations(range(len(axes)), 2):
        met = {(astuple(cell)[first], astuple(cell)[second]) for cell in CELLS}
        assert met == set(itertools.product(axes[first], axes[second]))


@pytest.mark.parametrize(
    "cell",
    [pytest.param(c, id=str(c), marks=[] if str(c) in QUICK else pytest.mark.slow) for c in CELLS],
)
def test_a_cell_is_right_or_refused(cell, tmp_path, capsys):
    table, truth = cell.study()
    if reason := refusal(cell):
        with pytest.raises(ValueError, match=reason):
            cell.fit(table)
        return
    model = cell.fit(table)
    effect = effect_of_the_arm(model, table, **cell.question)
    sign = 1 if effect["contrast"] == "new vs control" else -1
    assert abs(sign * effect["mean"] - truth) < TRUTH * effect["sd"]
    assert effect["sd"] < abs(truth) / 2

    questions_agree(cell, model, table, effect, sign)
    new_rows_get_answers(model, table)
    saving_changes_nothing(cell, model, table, effect, tmp_path)

    if cell.route == "command_line":
        again = on_the_command_line(cell, table, tmp_path, capsys)
    elif cell.route == "other_units":
        again = in_other_units(cell, table)
    else:
        shuffled = table.sample(frac=1, random_state=0)
        again = effect_of_the_arm(cell.fit(shuffled), shuffled, **cell.question)
    same = SAME_IMPUTED if cell.gaps in ("numbers", "levels") else SAME
    assert abs(again["mean"] - effect["mean"]) < same * effect["sd"]
    assert again["sd"] == pytest.approx(effect["sd"], rel=same / 2)


def questions_agree(cell, model, table, effect, sign):
    means = of_the_top_class(cr.means(model, table, "arm", **cell.question))
    control, new = (means.set_index("value").loc[arm, "mean"] for arm in ("control", "new"))
    assert new - control == pytest.approx(sign * effect["mean"], abs=0.1 * effect["sd"])
    if control > 0.05 and not TARGETS[cell.target].has_units:
        ratio = effect_of_the_arm(model, table, ratio=True)
        assert ratio["lower"] < (new / control) ** sign < ratio["upper"]
    if cell.terms == "interaction":
        assert set(cr.effects(model, table, "arm", by="sex", **cell.question)["by"]) >= {"f", "m"}
    assert np.isfinite(cr.explain(model, table[:40], rows=0)["mean"]).all()
    assert np.isfinite(model.summary()[["mean", "sd", "lower", "upper"]]).all(axis=None)


def new_rows_get_answers(model, table):
    odd = table[:3].assign(x=[np.nan, 0, 0], sex=["f", "x", "f"], site=["site 0", "site 0", "new"])
    odd["visit"] = odd["wave"] = [1, 1, 20]
    predictions = model.predict_dist(odd)
    assert np.isfinite(predictions.mean()).all()
    assert predictions.flags["missing_input"].iloc[0]
    assert predictions.flags["new_category"].iloc[1]


def saving_changes_nothing(cell, model, table, effect, folder):
    model.save(folder / "saved.credibly")
    loaded = cr.load(folder / "saved.credibly")
    pd.testing.assert_series_equal(effect_of_the_arm(loaded, table, **cell.question), effect)
    pd.testing.assert_frame_equal(loaded.summary(), model.summary())
    np.testing.assert_array_equal(loaded.predict(table[:20]), model.predict(table[:20]))


def on_the_command_line(cell, table, folder, capsys):
    data, saved, page = (str(folder / name) for name in ("t.csv", "m.credibly", "page.html"))
    table.to_csv(data, index=False)

    def command(*arguments):
        status, (out, err) = run(list(arguments)), capsys.readouterr()
        assert status == 0, err
        return out

    command("fit", data, *cell.flags(), "--out", saved, "--report", page)
    assert not re.search(
        r"\b(nan|inf|None)\b", re.sub("<[^>]*>", "", Path(page).read_text("utf-8"))
    )
    assert len(command("predict", saved, data).splitlines()) == 1 + len(table)
    command("check", saved, data)
    until = ["--until", str(cell.question["until"])] if cell.question else []
    rows = json.loads(command("effects", saved, data, "--of", "arm", *until, "--json"))["effects"]
    return of_the_top_class(pd.DataFrame(rows)).iloc[0]


def in_other_units(cell, table):
    unit = 1e-6 if TARGETS[cell.target].has_units else 1
    moved = table.assign(x=1e6 * table["x"] + 1e9, visit=table["visit"] + 10**6)
    moved["wave"] += 10**6
    for name in {"y", "se", "entered"} & {*table} if unit != 1 else ():
        moved[name] *= unit
    question = {name: value * unit for name, value in cell.question.items()}
    return effect_of_the_arm(cell.fit(moved), moved, **question)[["mean", "sd"]] / unit
