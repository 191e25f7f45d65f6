"""Either an effect's interval covers, or a sentence names its column and a remedy that works."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import credibly as cr
from benchmarks import faults
from credibly.assess.cautions import sample

CAUSES = {
    faults.prior: "The prior has pulled",
    faults.gaps: "Missing cells in 'z'",
    faults.noise_by_group: "The noise varies with 't'",
    faults.noise_by_size: "The noise varies with 't'",
    faults.mistyped: "1 row decides",
    faults.clusters: "alike within each 'clinic'",
    faults.time: "alike along 'day'",
    faults.overdispersion: "overdispersed",
    faults.survey_weights: "survey weights",
    faults.curve: "curve with 'z'",
}
every_fault = pytest.mark.parametrize("fault", faults.FAULTS, ids=lambda fault: fault.__name__)


def cautions(model):
    return model.diagnostics_.cautions


def at_least(share, found):
    """Whether these independent trials are consistent with such a share, within 3 sds."""
    return np.mean(found) > share - 3 * (share * (1 - share) / len(found)) ** 0.5


@every_fault
def test_a_gross_fault_is_named_first_and_its_remedy_ends_it(fault, rng):
    simulated = fault(rng, 500, 2)
    first = cautions(simulated.fit())[0]
    assert CAUSES[fault] in first
    assert "'t'" in first
    mended = simulated.following(first).fit()
    assert not any(CAUSES[fault] in text for text in cautions(mended))
    row = mended.summary().loc["t"]
    assert abs(row["mean"] - simulated.truth) < 3.5 * row["sd"]


@pytest.mark.parametrize("fault", faults.FAULTS[1:], ids=lambda f: f.__name__)
def test_a_sample_of_a_long_table_finds_it_too(fault, rng):
    assert CAUSES[fault] in " ".join(cautions(fault(rng, 40_000, 2).fit()))


def test_the_pull_on_a_long_table_is_that_of_all_its_rows(rng, monkeypatch):
    simulated = faults.prior(rng, 4000, 1)
    whole = cautions(simulated.fit())
    monkeypatch.setattr(sample, "FEWEST_ROWS", 1000)
    monkeypatch.setattr(sample, "MOST_ROWS", 1000)
    assert cautions(simulated.fit()) == whole
    weak = simulated._replace(formula="y ~ .").fit().summary().loc["t"]
    assert f"it is {weak['mean']:.3g} ± {weak['sd']:.2g}" in whole[0]


@pytest.mark.parametrize("shape", [faults.numbers, faults.mixed, faults.counts])
def test_clean_tables_seldom_get_one(shape):
    assert at_least(0.9, [not cautions(shape(rng, 200).fit()) for rng in faults.generators(40)])


@pytest.mark.slow
@every_fault
@pytest.mark.parametrize("rows", [50, 500])
@pytest.mark.parametrize("strength", range(3))
def test_it_is_covered_or_cautioned(fault, rows, strength, request):
    if (rows, strength) == (50, 0) and fault in (faults.prior, faults.mistyped):
        reason = "In 50 rows, so mild a fault can't be told from chance without false alarms."
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    assert at_least(
        0.85, [any(fault(rng, rows, strength).judged()) for rng in faults.generators(60)]
    )


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("gaps", "Missing cells in 'a' bias the effect of the correlated 'b'"),
        ("typo", "row 0 has 'a' = 1012.573"),
        ("hetero_group", "noise ~ t"),
        ("hetero", "noise ~ log(x)"),
        ("rare", "pulled the effect of 'c[rare]'"),
        ("one_big", "pulled the effect of 'x0'"),
        ("weights", "survey weights"),
    ],
)
def test_each_table_of_faults_gets_its_cause_alone(name, words, reference_data):
    if not (path := reference_data.parent / f"faults/{name}.csv").exists():
        pytest.skip("The folder of faults is not beside the reference tables")
    table = pd.read_csv(path)
    y, weights = table.pop("y"), table.pop("w") if name == "weights" else None
    (caution,) = cautions(cr.LinearRegressor().fit(table, y, weights))
    assert words in caution


def test_the_width_that_is_asked_for_is_the_sandwich_estimate(rng):
    simulated = faults.noise_by_group(rng, 3000, 2)
    model, table = simulated.fit(), simulated.table
    X = np.column_stack([table["t"], table["u"], np.ones(len(table))])
    influence = np.linalg.pinv(X)
    robust = np.linalg.norm(influence[0] * (table["y"] - X @ influence @ table["y"]))
    assert f"about {robust / model.summary().loc['t', 'sd']:.1f} times" in cautions(model)[0]


def test_rows_in_another_unit_are_named_by_their_labels(rng):
    table = pd.DataFrame({"height": rng.normal(1.7, 0.1, 300)}, index=range(1000, 1300))
    table["y"] = 5 * table["height"] + rng.normal(size=300)
    table.loc[[1007, 1200], "height"] *= 100
    (caution,) = cautions(cr.fit("y ~ height", table))
    assert all(words in caution for words in ("2 rows", "row 1007 has 'height'", "row 1200 has"))


def test_the_largest_of_skewed_amounts_call_for_a_family(rng):
    x = rng.normal(size=500)
    table = pd.DataFrame({"x": x, "y": rng.lognormal(0.3 * x, 1.2) * (rng.random(500) < 0.8)})
    table.loc[x.argmax(), "y"] = 300
    first = cautions(cr.fit("y ~ x", table))[0]
    assert 'family="gamma" with zeros="hurdle"' in first
    assert "drop" not in first


def test_a_far_row_on_the_line_and_true_counts_are_no_faults(rng):
    x = np.append(rng.normal(size=200), 40)
    assert not cautions(cr.LinearRegressor().fit(x[:, None], x + rng.normal(size=201)))
    cells = pd.DataFrame({"t": [0, 0, 1, 1], "y": [0, 1, 0, 1]})
    model = cr.LinearClassifier().fit(cells[["t"]], cells["y"], [900, 100, 700, 300])
    assert not cautions(model) + model.diagnostics_.unchecked


def test_a_slope_that_varies_is_asked_for(rng):
    g, t = np.arange(600) % 15, rng.normal(size=600)
    table = pd.DataFrame({"g": g, "t": t, "y": rng.normal(1, 1, 15)[g] * t + rng.normal(size=600)})
    assert '"(0 + t | g)"' in cautions(cr.fit("y ~ t + (1 | g)", table, random_state=0))[0]
    assert not cautions(cr.fit("y ~ t + (t | g)", table, random_state=0))


@pytest.mark.parametrize("classes", [2, 3])
def test_classifiers_are_checked(classes, rng):
    X = pd.DataFrame(rng.normal(size=(1500, 2)), columns=["x", "u"])
    y = np.digitize(X["x"] ** 2 + X["u"] + rng.logistic(size=1500), [1, 2.5][: classes - 1])
    assert "curve with 'x'" in cautions(cr.LinearClassifier(method="laplace").fit(X, y))[0]


def test_imputing_under_an_interaction(rng):
    table = pd.DataFrame(rng.normal(size=(300, 3)), columns=["a", "b", "y"])
    table["a"] = table["a"].mask(rng.random(300) < 0.3)
    assert "Imputing flattens" in cautions(cr.fit("y ~ a * b", table, random_state=0))[0]
    assert not cautions(cr.fit("y ~ a + b", table, random_state=0))


def test_they_are_silent_at_fit_raised_by_summary_and_saved(rng, tmp_path):
    with warnings.catch_warnings(action="error"):
        model = faults.mistyped(rng, 100, 2).fit()
    assert model.diagnostics_.ok
    assert not issubclass(cr.EffectWarning, cr.FitWarning)
    model.save(tmp_path / "model")
    with pytest.warns(cr.EffectWarning) as raised:
        printed = repr(cr.load(tmp_path / "model").summary())
    assert [(str(own.message), own.filename) for own in raised] == [(*cautions(model), __file__)]
    assert "1 row decides" in printed


def test_auto_carries_them(rng):
    table = faults.mistyped(rng, 200, 2).table
    candidates = {"linear": cr.LinearRegressor(), "robust": cr.LinearRegressor(family="student_t")}
    model = cr.AutoRegressor(candidates=candidates, random_state=0)
    assert "1 row decides" in cautions(model.fit(table[["t", "u"]], table["y"]))[0]


def test_a_network_says_that_it_shrinks(rng):
    X = rng.normal(size=(60, 2))
    model = cr.NetworkRegressor(method="laplace", hidden=4).fit(X, X[:, 0] + rng.normal(size=60))
    assert "shrunk towards none" in cautions(model)[0]


def test_what_could_not_be_checked_is_said(rng):
    X, y = rng.normal(size=(40, 35)), rng.normal(size=40)
    wide = sparse.random_array((2000, 700), density=0.01, rng=rng)
    models = {
        "too few rows": cr.LinearRegressor().fit(X, y),
        "columns": cr.LinearRegressor().fit(wide, rng.normal(size=2000)),
        "updated": cr.LinearRegressor().fit(X[:, :2], y).partial_fit(X[:, :2] + 1, y),
        "earlier version": cr.load(Path(__file__).parents[1] / "saved_models/v1-exact.credibly"),
    }
    for reason, model in models.items():
        assert reason in model.diagnostics_.unchecked[0]


def test_codes_are_taken_for_groups_and_counts_are_not(rng):
    trial = faults.clusters(rng, 500, 2)._replace(formula=None)
    assert "(1 | clinic)" in cautions(trial.fit())[0]
    table = pd.DataFrame({"age": rng.poisson(12, 2000)})
    table["t"] = table["age"] % 2
    table["y"] = np.sin(table["age"] / 1.5) + rng.normal(size=2000)
    assert "(1 | age)" not in " ".join(cautions(cr.fit("y ~ t + age", table)))


def test_a_long_tail_is_no_mistyped_cell_but_another_unit_is(rng):
    table = pd.DataFrame({"t": rng.normal(size=1000)})
    table["y"] = table["t"] + rng.lognormal(0, 0.7, 1000)
    assert "decide" not in " ".join(cautions(cr.fit("y ~ t", table)))
    table.loc[table["t"].between(1, 1.1), "y"] *= 1000
    assert "rows decide" in cautions(cr.fit("y ~ t", table))[0]


def test_a_curve_in_sorted_rows_is_not_blamed_on_time_alone(rng):
    t = np.sort(rng.uniform(0, 6, 200))
    table = pd.DataFrame({"t": t, "y": np.sin(1.5 * t) + rng.normal(0, 0.3, 200)})
    assert "s(t)" in " ".join(cautions(cr.fit("y ~ t", table)))


def test_the_tail_of_overdispersed_counts_is_no_mistyped_cell_but_a_gross_count_is():
    for rng in faults.generators(20):
        simulated = faults.overdispersion(rng, 500, 2)
        assert "overdispersed" in cautions(simulated.fit())[0]
    simulated.table.loc[7, "y"] = 3000
    assert "row 7 has 'y' very high" in " ".join(cautions(simulated.fit()))


def test_a_second_rating_is_not_offered_as_a_group(rng):
    """Grouping by another outcome would take a part of the effect with it."""
    t = np.arange(600) % 2
    mood = t + rng.normal(size=600)
    other = np.digitize(mood + rng.normal(0, 0.5, 600), [-0.6, 0.2, 0.8, 1.6])
    table = pd.DataFrame({"t": t, "y": mood + rng.normal(0, 0.5, 600), "other": other})
    assert cautions(cr.fit("y ~ t", table)) == ()
    unordered = table.assign(other=np.array(list("cebad"))[other])
    assert "not if 'other' is itself an outcome" in cautions(cr.fit("y ~ t", unordered))[0]
