"""Inputs on which other tools' users come to grief, under each kind of target and of model."""

import numpy as np
import pandas as pd
import pytest

import credibly as cr
from tests.matrix.cells import SAME, TARGETS, TRUTH, Cell, effect_of_the_arm

pytestmark = pytest.mark.filterwarnings("ignore::credibly.FitWarning")

CLASSES = ("probit", "categorical", "ordinal")


@pytest.fixture(
    params=[pytest.param(t, marks=[] if t == "cox" else pytest.mark.slow) for t in TARGETS]
)
def cell(request):
    return Cell(request.param, "interaction", "plain", "whole", "")


def fitted(cell, table, terms="arm + x", **more):
    return cr.fit(f"y ~ {terms}", table, random_state=0, **cell.arguments, **more)


def assert_alike(cell, first, second, table):
    ours, theirs = (effect_of_the_arm(model, table, **cell.question) for model in (first, second))
    assert abs(ours["mean"] - theirs["mean"]) < SAME * theirs["sd"]
    assert ours["sd"] == pytest.approx(theirs["sd"], rel=SAME / 2)


def test_a_weight_counts_as_copies_and_none_as_no_row(cell):
    # Neither the sites nor the order of the rows may show which rows are alike.
    table = cell.study()[0].drop(columns=["site", "visit", "wave"]).sample(frac=1, random_state=0)
    table["w"] = np.resize([3, 1, 0, 1, 1], len(table))
    copied = table.loc[table.index.repeat(table["w"])].assign(w=1)
    copied = copied.sample(frac=1, random_state=0, ignore_index=True)
    assert_alike(cell, fitted(cell, table, sample_weight="w"), fitted(cell, copied), copied)


def test_the_order_of_the_levels_changes_nothing(cell):
    table = cell.study()[0]
    reordered = table.assign(sex=pd.Categorical(table["sex"], ["m", "f"]))
    assert_alike(cell, *(fitted(cell, t, "arm * sex + x") for t in (reordered, table)), table)


def test_a_constant_and_a_collinear_column_get_a_note(cell):
    table = cell.study()[0].eval("twice = 2 * x").assign(one=1.0)
    model = fitted(cell, table, "arm + x + twice + one")
    assert all(name in " ".join(model.notes_) for name in ("twice", "one"))
    assert_alike(cell, model, fitted(cell, table), table)


def test_a_level_that_holds_the_extreme_targets_has_a_finite_answer(cell):
    """For classes and counts that is separation, and for times a level without an event."""
    table = cell.study()[0]
    is_chosen = table["y"].rank(method="first", ascending=not cell.question) <= 15
    model = fitted(cell, table.assign(odd=is_chosen), "arm + x + odd")
    effects = cr.effects(model, table.assign(odd=is_chosen), "odd", **cell.question)
    assert np.isfinite(effects[["mean", "lower", "upper"]]).all(axis=None)
    assert np.isfinite(model.summary()[["mean", "sd"]]).all(axis=None)


def test_directions_that_no_row_shows_keep_their_prior(cell, rng):
    table = cell.study()[0][:40]
    wide = pd.DataFrame(rng.normal(size=(len(table), 60))).add_prefix("z")
    model = fitted(
        cell, table.join(wide), " + ".join(wide), prior=cr.Normal(0, 0.2), method="laplace"
    )
    unseen = np.linalg.svd(wide - wide.mean())[2][-1]
    covariance = model.coef_cov_[:60, :60]
    share = 2 / 3 if cell.target == "categorical" else 1  # the classes' coefficients sum to 0
    assert unseen @ covariance @ unseen == pytest.approx(0.2**2 * share, rel=0.15)


def test_a_constant_target_has_a_finite_answer_or_a_refusal(cell):
    table = cell.study()[0].assign(died=1, entered=0.0, side="none")
    table["y"] = {"beta": 0.5, "categorical": "low", "ordinal": "low"}.get(cell.target, 1)
    if cell.target in CLASSES or cell.target == "cox":
        with pytest.raises(ValueError, match=r"one class|link|at different times"):
            fitted(cell, table)
        return
    model = fitted(cell, table)
    assert np.isfinite(model.predict_interval(table[:5])).all()
    assert "constant" in " ".join(model.notes_)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "target", "design", "gaps"),
    [
        ("sparse", "cox", "survey", "levels"),
        ("sparse", "ordinal", "clusters", "numbers"),
        ("sparse", "hurdle", "counts", "whole"),
        ("network", "hurdle", "survey_clusters", "numbers"),
        ("network", "trials", "counts", "levels"),
        ("network", "categorical", "survey", "whole"),
        ("auto", "exposure", "survey_clusters", "levels"),
        ("auto", "categorical", "counts", "numbers"),
        ("auto", "lognormal", "clusters", "whole"),
    ],
)
def test_the_models_that_predict_meet_the_same_features(kind, target, design, gaps, tmp_path):
    cell = Cell(target, "none", design, gaps, kind)
    table, truth = cell.study()
    model = cell.estimator(kind).fit(
        table.drop(columns="y"), table["y"], cell.arguments.get("sample_weight")
    )
    effect = effect_of_the_arm(model, table, **cell.question)
    sign = 1 if effect["contrast"] == "new vs control" else -1
    assert abs(sign * effect["mean"] - truth) < TRUTH * effect["sd"] < 3 * abs(truth)
    model.save(tmp_path / "m")
    again = effect_of_the_arm(cr.load(tmp_path / "m"), table, **cell.question)
    pd.testing.assert_series_equal(again, effect)
