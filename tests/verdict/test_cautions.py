"""A caution is for what only the user can judge. It names its column, and a remedy that works."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import credibly as cr
from benchmarks import designs
from credibly.assess.cautions import curvature


def cautions(model):
    return model.diagnostics_.cautions


def at_least(share, found):
    """Whether these independent trials are consistent with such a share."""
    return sum(found) >= stats.binom(len(found), share).ppf(0.001)


def following(simulated, caution):
    """As a user would be, who did what the sentence says."""
    if found := re.search(r'Add "(.*?)" to the formula', caution):
        return simulated._replace(formula=f"{simulated.formula} + {found[1]}")
    table = simulated.table.copy()
    table.loc[int(re.search(r"row (\d+) has 't' very high", caution)[1]), "t"] /= 10
    return simulated._replace(table=table)


FAULTS = [
    (designs.straight_model, "curves with 'z'"),
    (designs.mistyped, "decides the effect of 't'"),
]


@pytest.mark.parametrize("rows", [500, 60_000])
@pytest.mark.parametrize(("design", "words"), FAULTS)
def test_a_fault_is_named_and_its_remedy_ends_it(design, words, rows, rng):
    simulated = design(rng, rows)
    (caution,) = cautions(simulated.fit())
    assert words in caution
    mended = following(simulated, caution)
    effect = mended.effect(model := mended.fit())
    assert not cautions(model)
    assert abs(effect["mean"] - simulated.truth) < 3.5 * effect["sd"]


@pytest.mark.slow
@pytest.mark.parametrize("design", [design for design, _ in FAULTS])
def test_after_the_remedy_the_interval_covers(design):
    def covers(simulated):
        for caution in cautions(simulated.fit()):
            simulated = following(simulated, caution)
        return simulated.covers(simulated.effect(simulated.fit()))

    assert at_least(0.88, [covers(design(rng, 400)) for rng in designs.generators(200)])


@pytest.mark.parametrize(
    "design",
    [designs.mixed, designs.growing_noise, designs.clusters, designs.overdispersion],
)
def test_a_clean_table_or_a_cured_fault_seldom_gets_one(design):
    assert at_least(0.92, [not cautions(design(rng, 200).fit()) for rng in designs.generators(25)])


def test_rows_in_another_unit_are_named_by_their_labels(rng):
    table = pd.DataFrame({"height": rng.normal(1.7, 0.1, 300)}, index=range(1000, 1300))
    table["y"] = 5 * table["height"] + rng.normal(size=300)
    table.loc[[1007, 1200], "height"] *= 100
    (caution,) = cautions(cr.fit("y ~ height", table))
    assert all(words in caution for words in ("2 rows", "row 1007 has 'height'", "row 1200 has"))
    slope = np.polyfit(*table.drop([1007, 1200]).to_numpy().T, 1)[0]
    assert f"without them {slope:+.3g}" in caution
    assert "drop" not in caution


def test_a_far_row_on_the_line_and_true_counts_are_no_faults(rng):
    x = np.append(rng.normal(size=200), 40)
    assert not cautions(cr.LinearRegressor().fit(x[:, None], x + rng.normal(size=201)))
    cells = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 0, 1]})
    model = cr.LinearClassifier().fit(cells[["t"]], cells["y"], [900, 100, 700, 300])
    assert not cautions(model) + model.diagnostics_.unchecked


@pytest.mark.parametrize("classes", [2, 3])
def test_classifiers_are_checked(classes, rng):
    X = pd.DataFrame(rng.normal(size=(1500, 2)), columns=["x", "u"])
    y = np.digitize(X["x"] ** 2 + X["u"] + rng.logistic(size=1500), [1, 2.5][: classes - 1])
    assert "curves with 'x'" in cautions(cr.LinearClassifier(method="laplace").fit(X, y))[0]


def test_a_curve_that_the_effects_have_no_room_for_is_raised(rng, monkeypatch):
    table = pd.DataFrame(rng.uniform(-1, 1, (150, 3)), columns=["t", "a", "b"])
    table["y"] = table["a"] ** 2 + table["b"] ** 2 + rng.normal(0, 0.05, 150)
    model = cr.fit("y ~ t + a + b", table)
    assert "Effects allow for that" in cautions(model)[0]
    assert not cr.effects(model, table, "t").attrs["cautions"]

    monkeypatch.setattr(curvature, "ROWS_A_CURVE", 100)
    model = cr.fit("y ~ t + a + b", table)
    assert "allow" not in cautions(model)[0]
    with pytest.warns(cr.EffectWarning, match="curves with"):
        cr.effects(model, table, "t")


@pytest.mark.parametrize("trials", [1, 5])
@pytest.mark.parametrize("far", [25, 40])
def test_an_event_that_the_model_rules_out_hides_no_curve(far, trials, rng):
    z = rng.normal(size=4000).clip(max=3)
    table = pd.DataFrame({"t": z + rng.normal(size=4000) > 0, "z": np.exp(z), "n": trials})
    table["y"] = rng.binomial(trials, expit(table["t"] + z - 0.5))
    table.loc[0, ["z", "y"]] = far, 0
    options = {"family": "binomial", "trials": "n"} if trials > 1 else {}
    model = cr.fit("y ~ t + z", table, method="laplace", random_state=0, **options)
    effect = cr.effects(model, table, "t").iloc[0][["mean", "sd"]] / trials
    assert "curves with 'z'" in cautions(model)[0]
    assert effect["sd"] < 0.03
    assert abs(effect["mean"] - np.mean(expit(z + 0.5) - expit(z - 0.5))) < 3.5 * effect["sd"]


def test_they_are_silent_at_fit_raised_by_summary_and_saved(rng, tmp_path):
    with warnings.catch_warnings(action="error"):
        model = designs.mistyped(rng, 100).fit()
    assert model.diagnostics_.ok
    assert not issubclass(cr.EffectWarning, cr.FitWarning)
    model.save(tmp_path / "model")
    with pytest.warns(cr.EffectWarning) as raised:
        printed = repr(cr.load(tmp_path / "model").summary())
    assert [(str(own.message), own.filename) for own in raised] == [(*cautions(model), __file__)]
    assert "1 row decides" in printed


def test_auto_has_them(rng):
    table = designs.mistyped(rng, 200).table
    candidates = {"linear": cr.LinearRegressor(), "robust": cr.LinearRegressor(family="student_t")}
    model = cr.AutoRegressor(candidates=candidates, random_state=0)
    assert "1 row decides" in cautions(model.fit(table[["t", "u"]], table["y"]))[0]


def test_what_could_not_be_checked_is_said(rng):
    X, y = rng.normal(size=(40, 38)), rng.normal(size=40)
    assert "too few rows" in cr.LinearRegressor().fit(X, y).diagnostics_.unchecked[0]
    updated = cr.LinearRegressor().fit(X[:, :2], y).partial_fit(X[:, :2] + 1, y)
    assert "updated" in updated.diagnostics_.unchecked[0]


def test_a_long_tail_is_no_mistyped_cell_but_another_unit_is(rng):
    table = pd.DataFrame({"t": rng.normal(size=1000)})
    table["y"] = table["t"] + rng.lognormal(0, 0.7, 1000)
    assert not cautions(cr.fit("y ~ t", table))
    table.loc[table["t"].between(1, 1.1), "y"] *= 1000
    assert "rows decide" in cautions(cr.fit("y ~ t", table))[0]


def test_a_curve_in_sorted_rows_is_not_blamed_on_time_alone(rng):
    t = np.sort(rng.uniform(0, 6, 200))
    table = pd.DataFrame({"t": t, "y": np.sin(1.5 * t) + rng.normal(0, 0.3, 200)})
    assert "s(t)" in " ".join(cautions(cr.fit("y ~ t", table)))


def test_a_gross_count_is_named(rng):
    simulated = designs.overdispersion(rng, 500)
    simulated.table.loc[7, "y"] = 3000
    assert "row 7 has 'y' very high" in " ".join(cautions(simulated.fit()))


def test_one_precise_study_does_not_drown_the_scatter_of_the_others(rng):
    table = pd.DataFrame({"se": [0.001] + [1.0] * 29, "y": rng.normal(0, 5, 30)})
    mean = cr.means(cr.fit("y ~ 1", table, se="se", random_state=0), table).iloc[0]
    assert mean["sd"] > 3 * 0.001  # the others scatter 5 times as much as their errors say
