"""ar1() and trend(), as users meet them."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import credibly as cr

pytestmark = pytest.mark.filterwarnings("ignore::credibly.FitWarning")


def persistent(rng, series, times, coefficient=0.7):
    shocks = rng.normal(size=(series, times + 30)) * (1 - coefficient**2) ** 0.5
    g, t = np.divmod(np.arange(series * times), times)
    error, x = lfilter([1], [1, -coefficient], shocks)[:, 30:].ravel(), rng.normal(size=len(g))
    y = 0.5 * x + 0.3 * t + error + 0.3 * rng.normal(size=len(g))
    return pd.DataFrame({"g": [f"s{own}" for own in g], "t": t, "x": x, "y": y})


@pytest.fixture(scope="module")
def visits():
    return persistent(np.random.default_rng(0), 20, 8)


@pytest.fixture(scope="module")
def model(visits):
    return cr.fit("y ~ x + t + ar1(t | g)", visits, random_state=0)


@pytest.fixture(scope="module")
def sales():
    rng, day = np.random.default_rng(0), pd.date_range("2020-01-01", periods=132, freq="MS")
    return pd.DataFrame({"day": day, "y": rng.normal(size=132).cumsum() + rng.normal(size=132)})


@pytest.fixture(scope="module")
def drifting(sales):
    return cr.fit("y ~ trend(day)", sales[:120], random_state=0)


def test_the_summary_has_the_truth(model):
    truth = {"x": 0.5, "t": 0.3, "ar1_coefficient[t]": 0.7, "ar1_scale[t]": 1}
    truth["autocorrelation[t]"] = 0.7 / 1.09
    summary = model.summary().loc[list(truth)]
    assert (abs(summary["mean"] - pd.Series(truth)) < 3 * summary["sd"]).all()
    assert model.diagnostics_.ok


@pytest.mark.parametrize(
    ("name", "formula", "time"),
    [
        ("ovary", "follicles ~ sine + cosine + (1 | Mare) + ar1(visit | Mare)", "visit"),
        ("seatbelts", "logged ~ law + petrol + month(date) + ar1(date)", "date"),
    ],
)
def test_without_further_noise_it_is_nlme_s(reference_data, name, formula, time):
    table = cr.read_table(reference_data / "studies" / f"{name}.csv")
    table = table.assign(logged=np.log(table["drivers"])) if name == "seatbelts" else table
    (theirs,) = json.loads((reference_data / "studies" / f"{name}.json").read_text())[
        "references"
    ].values()
    ours = cr.fit(formula, table, noise=0.001, random_state=0).summary()
    ours = ours.rename({"intercept": "(Intercept)", f"autocorrelation[{time}]": "autocorrelation"})
    for row, figures in theirs.items():
        mean, sd = ours.loc[row, ["mean", "sd"]]
        assert abs(mean - figures["estimate"]) < 0.5 * sd
        assert sd == pytest.approx(figures.get("se", sd), rel=0.2)


def test_the_order_of_the_rows_and_the_unit_of_time_change_nothing(visits):
    dated = visits.assign(t=pd.Timestamp("2020-03-01") + pd.to_timedelta(7 * visits["t"], "D"))
    both = [
        cr.fit("y ~ x + ar1(t | g) + trend(t)", own, method="map").summary()["mean"]
        for own in (visits, dated.sample(frac=1, random_state=0))
    ]
    assert both[0].to_numpy() == pytest.approx(both[1].to_numpy(), abs=1e-3)


def test_weights_are_repeated_times(visits):
    copies = 1 + np.arange(len(visits)) % 2
    weighted = cr.fit("y ~ x + ar1(t | g)", visits, sample_weight=copies, method="map")
    repeated = cr.fit("y ~ x + ar1(t | g)", visits.loc[visits.index.repeat(copies)], method="map")
    assert weighted.predict(visits) == pytest.approx(repeated.predict(visits), abs=1e-3)


def test_an_error_is_forgotten_as_time_passes(model, visits):
    last = visits[visits["t"] == 7].assign(x=0.0)
    new = model.predict(last.assign(g="new", t=8))
    gaps = [
        model.predict(last.assign(t=t)) - model.predict(last.assign(g="new", t=t))
        for t in (7, 8, 40)
    ]
    assert np.ptp(new) == 0
    assert np.polyfit(gaps[0], gaps[1], 1)[0] == pytest.approx(
        model.summary().loc["ar1_coefficient[t]", "mean"], abs=0.03
    )
    assert gaps[2].std() < 0.05 * gaps[0].std()


def test_an_effect_of_time_leaves_each_error_with_its_row(model, visits):
    effects = cr.effects(model, visits, corrected=False).set_index("column")
    for figure in ("mean", "sd"):
        assert effects.loc["t", figure] == pytest.approx(model.summary().loc["t", figure], rel=0.05)
    assert cr.effects(model, visits).attrs["corrected"]


def test_a_time_that_only_orders_errors_has_no_effect(visits):
    model = cr.fit("y ~ x + ar1(t | g)", visits, method="laplace", random_state=0)
    assert cr.effects(model, visits)["column"].tolist() == ["x"]


def test_a_trend_s_effect_is_a_step(drifting, sales):
    effect = cr.effects(drifting, sales[:120]).iloc[0]
    assert effect["contrast"].startswith("+")
    assert effect["sd"] > 0


def test_contributions_sum_to_the_prediction(model, visits):
    found = cr.explain(model, visits, rows=3)
    total = found.attrs["baseline"] + found["mean"].sum()
    assert total == pytest.approx(model.predict(visits[3:4])[0], abs=0.03)


def test_a_forecast_widens_and_its_draws_are_paths(drifting, sales):
    assert drifting.diagnostics_.ok
    sd, draws = (
        drifting.predict_dist(sales[120:]).std(),
        drifting.sample(sales[120:], 2000, random_state=0),
    )
    assert (np.diff(sd) > 0).all()
    assert draws.std(axis=0) == pytest.approx(sd, rel=0.12)
    assert draws.sum(axis=1).var() > 5 * (sd**2).sum()


def test_a_saved_model_forecasts_alike(drifting, sales, tmp_path):
    drifting.save(tmp_path / "model")
    again = cr.load(tmp_path / "model")
    assert (
        again.sample(sales, 5, random_state=0) == drifting.sample(sales, 5, random_state=0)
    ).all()


def test_dates_of_a_series_own_are_saved_only_on_the_users_word(visits, tmp_path):
    days = 7 * visits["t"] + 11 * (visits.index // 8)
    dated = visits.assign(t=pd.Timestamp("2020-03-01") + pd.to_timedelta(days, "D"))
    model = cr.fit("y ~ ar1(t | g)", dated, method="map")
    with pytest.raises(cr.DataError, match=r"dates of each series' rows.*allow_rows"):
        model.save(tmp_path / "model")
    model.save(tmp_path / "model", allow_rows=True)
    assert (cr.load(tmp_path / "model").predict(dated) == model.predict(dated)).all()


@pytest.mark.parametrize(
    ("family", "target"),
    [
        ("poisson", lambda eta, rng: rng.poisson(np.exp(eta))),
        ("bernoulli", lambda eta, rng: eta + rng.logistic(size=len(eta)) > 0),
        ("gamma", lambda eta, rng: np.exp(eta) * rng.gamma(4, 1 / 4, len(eta))),
    ],
)
def test_other_families(family, target, rng):
    table = persistent(rng, 12, 15)
    table["y"] = target(table["y"] - 0.3 * table["t"], rng)
    model = cr.fit("y ~ x + ar1(t | g)", table, family=family, draws=100, random_state=0)
    summary = model.summary().loc[["x", "autocorrelation[t]", "ar1_scale[t]"]]
    assert (abs(summary["mean"] - [0.5, 0.67, 1.03]) < 3 * summary["sd"]).all()


def test_gaps(visits):
    table = visits.assign(
        t=visits["t"].mask(visits.index == 3), x=visits["x"].mask(visits.index % 9 == 0)
    )
    model = cr.fit("y ~ x + t + ar1(t | g)", table, method="laplace", random_state=0)
    assert any("1 of 160 rows without a value for 't'" in n for n in model.notes_)
    assert abs(model.summary().loc["x", "mean"] - 0.5) < 3 * model.summary().loc["x", "sd"]
    with pytest.raises(cr.DataError, match="lack their time, 't'"):
        model.predict(table)


def test_a_scale_takes_a_prior_by_name(visits):
    prior = {"ar1_scale[t]": cr.HalfNormal(0.01)}
    model = cr.fit("y ~ x + t + ar1(t | g)", visits, prior=prior, method="map")
    assert model.summary().loc["ar1_scale[t]", "mean"] < 0.05


def test_two_terms_in_one_time_are_with_independent_draws(visits):
    names = cr.fit("y ~ ar1(t) + ar1(t | g)", visits, method="map").summary().index
    assert {"ar1_scale[t]", "ar1_scale[t | g]"} <= set(names)


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("ar1(log(t))", "column of dates or numbers"),
        ("ar1(t || g)", "one bar"),
        ("trend(t | g + x)", "tell the series apart"),
        ("ar1(g)", "holds categories"),
        ("ar1(t | row)", "two or more different times within some row"),
        ("x:trend(t)", r"write trend\(t \| g\)"),
        ("ar1()", "missing"),
    ],
)
def test_mistakes_are_named(visits, right, message):
    with pytest.raises(cr.DataError, match=message):
        cr.fit(f"y ~ {right}", visits.assign(row=visits.index))


def test_an_update_with_later_times_and_new_series_is_the_whole_fit(visits):
    formula, is_first = "y ~ x + ar1(t | g)", (visits["t"] < 5) & (visits["g"] != visits["g"].min())
    model = cr.fit(formula, visits[is_first], method="laplace").partial_fit(visits[~is_first], None)
    whole = cr.fit(formula, visits, method="laplace")
    error = model.predict(visits) - whole.predict(visits)
    assert np.abs(error).max() < 0.25 * whole.summary().loc["noise_scale", "mean"]


def test_a_file_holds_no_sums_of_times_with_one_row(visits, tmp_path):
    twice = pd.concat([visits, visits[::2].assign(y=0.0)])
    cr.fit("y ~ x + ar1(t | g)", twice, method="laplace").save(tmp_path / "m")
    with pytest.raises(ValueError, match="kept no summary"):
        cr.load(tmp_path / "m").partial_fit(visits.assign(t=visits["t"] + 8), None)
