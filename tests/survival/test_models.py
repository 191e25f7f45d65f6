import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import credibly as cr
from benchmarks.survival_designs import DESIGNS, LOG_RATIO, covered, simulated, true_effect
from credibly.cli.main import run


def fit(table, right="treated + x", **arguments):
    return cr.fit(f"time ~ {right}", table, **{"event": "died", "random_state": 0, **arguments})


def is_near(model, truth, row="treated"):
    found = model.summary().loc[row]
    return abs(found["mean"] - truth) < 3 * found["sd"]


@pytest.fixture(scope="module")
def trial():
    return simulated(np.random.default_rng(0), 500)


@pytest.fixture(scope="module")
def model(trial):
    return fit(trial)


@pytest.mark.parametrize(
    ("name", "place", "formula", "arguments"),
    [
        ("gbsg", 0, "rfstime ~ hormon + age + nodes + factor(grade)", {"event": "status"}),
        ("gbsg", 1, "rfstime ~ hormon + nodes + strata(meno)", {"event": "status"}),
        ("heart", 0, "stop ~ age + surgery + transplant", {"event": "event", "entry": "start"}),
        ("bcdeter", 0, "lower ~ factor(treat)", {"upper": "upper", "family": "weibull"}),
    ],
)
def test_coefficients_are_rs(reference_data, name, place, formula, arguments):
    table = pd.read_csv(reference_data / f"studies/{name}.csv")
    references = json.loads((reference_data / f"studies/{name}.json").read_text())["references"]
    found = cr.fit(formula, table, **arguments, random_state=0).summary()
    for row, known in list(references.values())[place].items():
        row = row.replace("factor(", "").replace("(Intercept)", "intercept")
        own = found.loc[row.replace(")", "[") + "]" * (")" in row)]
        assert abs(own["mean"] - known["estimate"]) < 0.3 * known["se"]
        assert own["sd"] == pytest.approx(known["se"], rel=0.15)


@pytest.mark.parametrize(
    ("measure", "name"), [("time", "restricted mean to"), ("survival", "survival at")]
)
def test_averages_are_kaplan_meiers(reference_data, measure, name):
    table = pd.read_csv(reference_data / "studies/gbsg.csv")
    references = json.loads((reference_data / "studies/gbsg.json").read_text())["references"]
    model = cr.fit("rfstime ~ hormon", table, event="status", random_state=0)
    found = cr.effects(model, table, until=1825, measure=measure).iloc[0]
    for side, known in zip(
        ("before", "after"), references[f"Kaplan-Meier {name} 1825"].values(), strict=True
    ):
        assert abs(found[side] - known["estimate"]) < known["se"]


def test_an_event_asks_for_proportional_hazards(model, trial):
    assert model.family == "cox"
    assert is_near(model, LOG_RATIO)
    ratios = model.summary(exp=True)
    assert ratios["ratio"].to_dict() == dict.fromkeys(["treated", "x"], "hazard ratio")
    assert np.allclose(np.log(ratios["lower"]), model.summary().loc[ratios.index, "lower"])
    plain = cr.LinearRegressor(event="died", method="laplace", random_state=0)
    assert "bend[1]" in plain.fit(trial.drop(columns="time"), trial["time"]).summary().index


@pytest.mark.parametrize("family", ["cox", "weibull", "lognormal", "gamma"])
def test_an_effect_stays_within_follow_up(trial, family):
    model = fit(trial, family=family, method="laplace")
    found = cr.effects(model, trial, "treated")
    assert found.attrs["until"] == 8
    assert abs(found["mean"][0] - true_effect(trial, "rising", 8)) < 3 * found["sd"][0]
    assert not found.attrs["cautions"]
    assert (
        "followed much past 8" in cr.effects(model, trial, "treated", until=30).attrs["cautions"][0]
    )


def test_the_whole_mean_must_be_asked_for(trial, model):
    weibull = fit(trial, family="weibull")
    whole = cr.effects(weibull, trial, "treated", until=np.inf, corrected=False).iloc[0]
    assert whole["before"] == pytest.approx(
        weibull.predict(trial.assign(treated=0)).mean(), rel=0.01
    )
    with pytest.raises(ValueError, match="does not know"):
        cr.effects(model, trial, until=np.inf)
    with pytest.raises(ValueError, match="time until an event"):
        cr.effects(cr.fit("time ~ x", trial), trial, until=3)


def test_predictions_are_within_the_horizon_or_flagged(model):
    rows = pd.DataFrame({"treated": [0, 1], "x": [-3.0, 4.0]})
    draws, dist = model.sample(rows, 20_000, random_state=0).clip(max=8), model.predict_dist(rows)
    assert (
        np.abs(model.predict(rows) - draws.mean(axis=0)) < 5 * draws.std(axis=0) / 20_000**0.5
    ).all()
    assert dist.flags["beyond_follow_up"].tolist() == [True, False]
    assert np.allclose(dist.cdf([1, 2, 4]), [dist.cdf(time) for time in (1, 2, 4)])
    assert np.allclose(dist.cdf(dist.ppf(0.3)), 0.3)


@pytest.mark.parametrize(
    ("codes", "event"),
    [
        ((1, 2), "died"),
        (("Alive", "Dead"), "died"),
        (("censored", "fracture"), "died"),
        (("b", "a"), "died=a"),
    ],
)
def test_events_may_be_written_in_many_ways(trial, codes, event, tmp_path):
    coded = trial.assign(died=np.where(trial.died, codes[1], codes[0]))
    found, usual = fit(coded, event=event, method="laplace"), fit(trial, method="laplace")
    pd.testing.assert_frame_equal(found.summary(), usual.summary())
    found.save(tmp_path / "m")
    rows = trial.index[trial.died.cumsum() < 3].union(trial.index[:30])
    assert cr.load(tmp_path / "m").score(coded.loc[rows]) == usual.score(trial.loc[rows])


def test_a_later_table_keeps_the_codes_of_the_fit(trial):
    model = fit(trial.assign(died=trial.died + 1), method="laplace")
    with pytest.raises(cr.DataError, match="codes of the fit"):
        cr.check(model, trial.assign(died=trial.died * 1))


@pytest.mark.parametrize(
    ("change", "arguments", "message"),
    [
        (lambda t: t.assign(died=t.index % 3), {}, 'event="died=1"'),
        (lambda t: t.assign(died=np.where(t.died, "a", "b")), {}, "not clear which is the event"),
        (lambda t: t.assign(died=t.index == 0), {"family": "weibull"}, "1 event"),
        (lambda t: t.assign(start=t.time), {"entry": "start"}, "not before its time"),
        (lambda t: t.assign(hi=t.time - 1), {"event": None, "upper": "hi"}, "below the target"),
        (
            lambda t: t.assign(hi=9, time=t.time.shift()),
            {"event": None, "upper": "hi"},
            "such as 0",
        ),
        (lambda t: t, {"right": "x + strata(treated)", "family": "weibull"}, 'is for family="cox"'),
        (lambda t: t, {"right": "0 + treated"}, "height of the baseline"),
        (lambda t: t.assign(censored=t.died), {"event": "censored"}, "may mean no event"),
        (
            lambda t: t.assign(died=np.array(["alive", "dead", "lost"])[t.index % 3]),
            {},
            "died=dead",
        ),
        (lambda t: t, {"right": "treated + strata(treated)"}, "no hazard ratio"),
    ],
)
def test_mistakes_are_named(trial, change, arguments, message):
    with pytest.raises(ValueError, match=message):
        fit(change(trial), **arguments)


def test_splitting_a_row_and_weighting_one_change_nothing(trial):
    first = trial.assign(start=0.0, time=trial.time / 2, died=False)
    split = fit(pd.concat([first, trial.assign(start=trial.time / 2)]), entry="start", method="map")
    whole = fit(trial, method="map")
    assert np.allclose(split.coef_, whole.coef_, atol=0.01)
    copied = fit(pd.concat([trial, trial[:100]]), method="map")
    weighted = fit(trial, sample_weight=1 + (trial.index < 100), method="map")
    assert np.allclose(copied.coef_, weighted.coef_, atol=1e-4)


def test_a_file_that_is_sorted_within_arms_has_the_effect_of_any_other(trial):
    usual, rows = trial[:100], trial[:100].sort_values(["died", "treated", "time"])
    found, known = (cr.effects(fit(own, "treated"), own).iloc[0] for own in (rows, usual))
    assert found["sd"] == pytest.approx(known["sd"], rel=0.05)
    assert found["mean"] == pytest.approx(known["mean"], abs=0.1 * known["sd"])


def test_a_late_clock_has_a_horizon_from_its_origin(trial):
    late = trial.assign(start=1990.0, time=1990 + trial.time)
    model = fit(late, entry="start", method="laplace")
    assert cr.effects(model, late, "treated").attrs["until"] == 1998
    earlier = late.assign(start=1970.0, time=late.time - 20)
    assert cr.check(model, earlier).scores.loc["log_score", "model"] < -10


def test_one_closing_date_is_no_drift(rng):
    days, life = rng.integers(0, 1000, 400), rng.exponential(300, 400)
    X = pd.DataFrame({"enrolled": pd.to_datetime(days, unit="D"), "died": life < 1001 - days})
    model = cr.LinearRegressor(event="died", method="laplace").fit(X, life.clip(max=1001 - days))
    assert "drifts" not in " ".join(model.notes_)


def test_units_of_time_change_nothing(trial):
    found, scaled = (fit(trial.assign(time=trial.time * k), method="map") for k in (1, 1e6))
    assert np.allclose(scaled.predict(trial[:5]) / 1e6, found.predict(trial[:5]), rtol=1e-4)


@pytest.mark.parametrize("design", [{"tied": True}, {"late": True}, {"baseline": "bathtub"}])
def test_a_large_table_shows_no_bias(design, rng):
    table = simulated(rng, 20_000, **design)
    assert is_near(
        fit(table, entry="start" if "start" in table else None, method="laplace"), LOG_RATIO
    )


@pytest.mark.parametrize("family", ["cox", "weibull"])
def test_visits_give_intervals(family, rng):
    table = simulated(rng, 3000)
    time = (
        7 * (rng.exponential(size=3000) / np.exp(LOG_RATIO * table.treated + 0.5 * table.x)) ** 0.5
    )
    lower = (time // 2 * 2).clip(upper=8)
    table = table.assign(time=lower, hi=(lower + 2).where(time < 8))
    model = fit(table, event=None, upper="hi", family=family, method="laplace")
    assert is_near(model, LOG_RATIO if family == "cox" else -LOG_RATIO / 2)
    assert 0.85 < cr.check(model, table).coverage.loc[0.9, "model"] < 0.95


def test_frailties_smooths_strata_clusters_and_gaps_go_together(rng, tmp_path):
    table = simulated(rng, 600).assign(site=np.arange(600) % 25, sex=rng.choice(["f", "m"], 600))
    table = table.assign(x=table.x.mask(rng.random(600) < 0.15), z=rng.normal(size=600))
    model = fit(
        table, "treated + x + s(z) + strata(sex) + (1 | site)", cluster="site", method="laplace"
    )
    assert is_near(model, LOG_RATIO)
    assert is_near(model, 0.5, "x")
    model.save(tmp_path / "m")
    rows = table[:3].assign(sex=["f", "m", "new"])
    assert np.allclose(cr.load(tmp_path / "m").predict(rows), model.predict(rows))
    assert cr.effects(model, table, ["treated", "sex"]).attrs["corrected"]


def test_an_update_is_near_the_whole_fit(trial, model):
    updated = fit(trial[:300]).partial_fit(trial[300:], None).summary().loc["treated"]
    whole = model.summary().loc["treated"]
    assert abs(updated["mean"] - whole["mean"]) < 0.3 * whole["sd"]


@pytest.mark.parametrize(
    ("column", "remedy"), [("arm", "strata(arm)"), ("dose", "dose; shape ~ dose")]
)
def test_crossing_hazards_are_named_and_the_remedy_works(column, remedy, rng):
    values = np.arange(1500) % 2 if column == "arm" else rng.random(1500)
    time = rng.weibull(0.7 * 3**values) * 4
    table = pd.DataFrame({column: values, "time": time.clip(max=8), "died": time < 8})
    (caution,) = fit(table, column, method="laplace").diagnostics_.cautions
    assert f"hazards of {column!r} are not proportional" in caution
    assert remedy.removeprefix("dose") in caution
    cured = fit(table, remedy, method="laplace")
    assert not cured.diagnostics_.cautions
    found = cr.effects(cured, table, column, between=(0, 1), until=1.5, measure="survival").iloc[0]
    truth = np.exp(-(0.375**2.1)) - np.exp(-(0.375**0.7))
    assert abs(found["mean"] - truth) < 3 * found["sd"] < truth / 2


def test_proportional_hazards_seldom_get_a_caution():
    tables = (simulated(np.random.default_rng(seed), baseline="bathtub") for seed in range(30))
    assert sum(bool(fit(own, method="laplace").diagnostics_.cautions) for own in tables) <= 2


def test_checks_judge_censored_rows(model, trial, rng):
    later = simulated(rng, 1500)
    found = cr.check(model, later)
    assert found.ok
    assert found.scores.loc["concordance", "model"] == pytest.approx(model.score(later))
    assert 0.6 < model.score(later) < 0.72
    assert np.abs(found.reliability["predicted"] - found.reliability["observed"]).max() < 0.1
    longer = later.assign(time=later.time * 1.6)
    assert any("to last until 8" in problem for problem in cr.check(model, longer).problems)


def test_the_plot_has_curves_steps_and_the_numbers_at_risk(model, trial):
    ax = cr.plot.survival(model, trial, "treated", ax=Figure().subplots())
    for curve, steps in zip(ax.lines[::2], ax.lines[1::2], strict=True):
        at_steps = np.interp(steps.get_xdata(), *curve.get_data())
        assert np.abs(at_steps - steps.get_ydata()).max() < 0.08
    texts = [text.get_text() for text in ax.texts]
    assert texts[0] == "250"
    assert str(((trial.time >= 4) & (trial.treated == 1)).sum()) in texts
    adjusted = cr.plot.survival(model, trial, of="treated", ax=Figure().subplots())
    lasting = 1 - model.predict_dist(trial.assign(treated=1)).cdf(8).mean()
    assert adjusted.lines[2].get_ydata()[-1] == pytest.approx(lasting, abs=0.005)


def test_the_command_line_and_the_report(trial, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trial.assign(died=np.where(trial.died, "a", "b"), start=0).to_csv("t.csv", index=False)
    flags = "--target time --event died=a --entry start --out m --report r.html"
    assert run(["fit", "t.csv", *flags.split()]) == 0
    printed, page = capsys.readouterr().out, (tmp_path / "r.html").read_text()
    assert "hazard ratio" in printed
    assert "the mean of time up to 8" in printed
    assert page.index("hazard ratio") < page.index("Kaplan") < page.index("What was found")
    assert (
        run(["effects", "m", "t.csv", "--of=treated", "--until=5", "--measure=survival", "--json"])
        == 0
    )
    asked = cr.effects(cr.load("m"), pd.read_csv("t.csv"), "treated", until=5, measure="survival")
    assert json.loads(capsys.readouterr().out)["effects"][0]["mean"] == pytest.approx(
        asked["mean"][0]
    )
    assert run(["predict", "m", "t.csv", "--out", "p.csv"]) == 0
    assert pd.read_csv("p.csv")["beyond_follow_up"].any()
    assert run(["check", "m", "t.csv"]) == 0
    assert "concordance" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
def test_intervals_cover(design):
    shares = np.mean([covered(seed, **DESIGNS[design]) for seed in range(100)], axis=0)
    assert (shares > 0.9 - 3 * 0.03).all()
