"""Published fits, and tables whose truth is known."""

import json

import numpy as np
import pandas as pd
import pytest

import credibly as cr

slow = pytest.mark.slow
# The formula, the arguments, and the summary's names for the source's scales.
CASES = {
    "sleepstudy": (
        "Reaction ~ Days + (Days | Subject)",
        {},
        ["group_scale[Subject]", "group_scale[Subject, Days]", "noise_scale"],
    ),
    "penicillin": (
        "diameter ~ 1 + (1 | plate) + (1 | sample)",
        {},
        ["group_scale[plate]", "group_scale[sample]", "noise_scale"],
    ),
    "pastes": (
        "strength ~ 1 + (1 | batch/cask)",
        {},
        ["group_scale[batch:cask]", "group_scale[batch]", "noise_scale"],
    ),
    "mcycle": ("accel ~ s(times, k=20)", {}, []),
    "verbagg": (
        "r2 ~ Anger + Gender + btype + situ + (1 | id) + (1 | item)",
        {},
        ["group_scale[id]", "group_scale[item]"],
    ),
    "epil2_negbin": (
        "y ~ Base*trt + Age + Visit + (Visit | subject)",
        {"family": "negative_binomial"},
        ["group_scale[subject]"],
    ),
    "insteval": (
        "y ~ service*factor(dept) + (1 | s) + (1 | d)",
        {},
        ["group_scale[s]", "group_scale[d]", "noise_scale"],
    ),
}
LONG = ("verbagg", "epil2_negbin", "insteval")


@pytest.mark.parametrize("prior", [None, pytest.param(cr.Flat(), marks=slow)], ids=repr)
@pytest.mark.parametrize("name", [pytest.param(n, marks=[slow] * (n in LONG)) for n in CASES])
def test_published_fits(name, prior, reference_data):
    formula, options, scales = CASES[name]
    source = json.loads((reference_data / f"formulas/{name}.json").read_text())["references"][0]
    table = pd.read_csv(reference_data / f"formulas/{name}.csv")
    model = cr.fit(formula, table, prior=prior, random_state=0, **options)
    summary = model.summary()
    assert model.diagnostics_.ok
    # These are ML or REML fits, whose standard errors leave out the doubt about the scales.
    for (_, ours), theirs in zip(summary.iterrows(), source["estimates"].values(), strict=False):
        assert abs(ours["mean"] - theirs["estimate"]) < 0.25 * theirs["se"], ours.name
        assert 0.9 < ours["sd"] / theirs["se"] < 1.35, ours.name
    for label, theirs in zip(scales, source.get("scales", {}).values(), strict=False):
        assert summary.loc[label, "lower"] < theirs < summary.loc[label, "upper"]
    if "edf" in source:
        assert summary.attrs["edf"]["s(times)"] == pytest.approx(source["edf"], abs=0.5)
        assert model.noise_scale_**2 == pytest.approx(source["residual_variance"], rel=0.05)


@pytest.mark.parametrize(
    ("name", "truth"), [("gaps", {"a": 2, "b": 0}), ("rare", {"rare": 5}), ("one_big", {"": 3})]
)
def test_tables_that_the_defaults_for_prediction_get_wrong(name, truth, reference_data):
    path = reference_data.parent / f"faults/{name}.csv"
    if not path.exists():
        pytest.skip("The folder of faults is not beside the reference tables")
    summary = cr.fit("y ~ .", pd.read_csv(path), random_state=0).summary(0.95)
    effects = summary.drop(["intercept", "noise_scale"])
    for label, value in truth.items():
        row = label if label in effects.index else np.abs(effects["mean"]).idxmax()
        assert label in row
        assert effects.loc[row, "lower"] < value < effects.loc[row, "upper"]
