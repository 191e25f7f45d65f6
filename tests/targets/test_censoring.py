"""Censoring as people mark it, mistakes included."""

import numpy as np
import pandas as pd
import pytest

import credibly as cr


@pytest.fixture
def assay(rng):
    arm = np.arange(400) % 2
    amount = np.exp(rng.normal(0.7 * arm))
    return pd.DataFrame({"arm": arm, "conc": amount.clip(0.6), "below": amount < 0.6})


def trial(rng, effect=0.5):
    x = rng.normal(size=600)
    life, end = 10 * rng.weibull(1.3, 600) * np.exp(effect * x), rng.uniform(2, 15, 600)
    return pd.DataFrame({"x": x, "months": np.minimum(life, end), "seen": life < end})


def test_a_limit_of_detection_marked_yes_is_caught_and_the_remedy_mends_it(assay):
    options = {"family": "lognormal", "censored": "below", "random_state": 0}
    model = cr.fit("conc ~ arm", assay, **options)
    assert f"{assay['below'].sum()} of 400 rows are right-censored" in " ".join(model.notes_)
    (caution,) = model.diagnostics_.cautions
    assert 'mark them "left"' in caution

    model = cr.fit(
        "conc ~ arm", assay.assign(below=np.where(assay.below, "left", "none")), **options
    )
    assert not model.diagnostics_.cautions
    row = model.summary().loc["arm"]
    assert abs(row["mean"] - 0.7) < 3.5 * row["sd"]


def test_censored_rows_without_their_limit_are_not_left_out(assay):
    blank = assay.assign(conc=assay.conc.mask(assay.below), below=-1 * assay.below)
    with pytest.raises(cr.DataError, match="censored rows have no 'conc'"):
        cr.fit("conc ~ arm", blank, censored="below")
    few = blank.assign(conc=assay.conc.mask(assay.index < 9))
    assert "Left out 9 rows" in " ".join(cr.fit("conc ~ arm", few, censored="below").notes_)


def test_a_limit_in_a_cell_is_not_taken_for_a_gap(assay, tmp_path):
    typed = assay.assign(conc=assay.conc.astype(str).mask(assay.below, "<0.6"))
    for family in ("lognormal", None):
        with pytest.raises(cr.DataError, match=r"'<0\.6'.*write the limit alone"):
            cr.fit("conc ~ arm", typed, family=family)
    typed.to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(cr.DataError, match="write the limit alone"):
        cr.read_table(tmp_path / "t.csv")


def test_gaussian_times_are_cautioned(rng):
    table = trial(rng)
    model = cr.fit("months ~ x", table, event="seen", family="gaussian", random_state=0)
    assert 'family="cox"' in model.diagnostics_.cautions[0]
    late = table.assign(months=table.months + 100)
    model = cr.fit("months ~ x", late, event="seen", family="gaussian", random_state=0)
    assert "below 0" not in " ".join(model.diagnostics_.cautions)


def test_a_right_survival_model_is_not_found_worse_than_none(rng):
    """Those with the best outlook are predicted a long life, and seen only if it is short."""
    model = cr.fit("months ~ x", trial(rng, 1.5), family="weibull", event="seen", random_state=0)
    assert cr.check(model, trial(rng, 1.5)).problems == ()
