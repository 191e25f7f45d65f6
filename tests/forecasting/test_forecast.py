import io
import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from scipy import stats

import credibly as cr
from credibly.forecasting.backtest import backtests
from credibly.forecasting.series import Roles, series_in, table_of
from credibly.runtime import listening

FIGURES = ["mean", "median", "lower", "upper"]


def monthly(y):
    return pd.DataFrame({"month": pd.date_range("2015-01-01", periods=len(y), freq="MS"), "y": y})


def ahead(table, horizon=12, **more):
    return cr.forecast(table, "y", table.columns[0], horizon, random_state=0, **more)


@pytest.fixture
def sales(rng):
    t = np.arange(60)
    return monthly(100 + t + 20 * np.sin(t * np.pi / 6) + rng.normal(0, 2, 60))


def test_a_trend_and_a_season_go_on(sales):
    found, t = ahead(sales), np.arange(60, 72)
    assert list(found.columns) == ["month", *FIGURES]
    assert np.abs(found["mean"] - (100 + t + 20 * np.sin(t * np.pi / 6))).max() < 5
    draws, total = found.attrs["draws"], found.attrs["total"].iloc[0]
    assert np.allclose(draws.mean(axis=0), found["mean"])
    assert np.mean(draws.sum(axis=1) < total["upper"]) == pytest.approx(0.95, abs=0.001)
    assert (np.diff(found["upper"] - found["lower"], n=1).sum()) > 0


def test_its_formula_can_be_fitted(sales):
    found = ahead(sales.rename(columns={"month": "the month"}))
    formula, family = found.attrs["formula"], found.attrs["family"]
    model = cr.fit(
        formula, sales.rename(columns={"month": "the month"}), family=family, method="laplace"
    )
    assert np.abs(model.predict(found) - found["mean"]).max() < 5


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2021-03-24", periods=100, freq="h", tz="Europe/Paris"),  # summer time begins
        pd.date_range("2021-10-01", periods=35, freq="D", tz="Europe/Paris"),
        pd.date_range("2021-01-01", periods=40, freq="B"),
        pd.date_range("2021-01-01", periods=30, freq="W-TUE"),
        pd.date_range("2021-01-01", periods=30, freq="28D"),
        pd.date_range("2019-01-01", periods=20, freq="ME"),
        pd.date_range("2019-01-01", periods=20, freq="MS") + pd.Timedelta(days=14),
        pd.date_range("2019-01-01", periods=20, freq="QE"),
        pd.date_range("1990-01-01", periods=20, freq="YS"),
        pd.date_range("2021-01-04 09:00", periods=130, freq="bh"),
        pd.date_range("2021-03-12", periods=70, freq="6h").tz_localize("Europe/Berlin"),
        pd.period_range("2019Q1", periods=20, freq="Q"),
        pd.Index(np.arange(1950, 2050, 5)),
    ],
    ids=lambda times: str(getattr(times, "freqstr", None) or times[0]),
)
def test_the_next_times_are_at_the_series_own_frequency(times, rng):
    table = pd.DataFrame({"t": times, "y": rng.normal(size=len(times))})
    past = table[:-8].drop(index=3).sample(frac=1, random_state=0)
    pd.testing.assert_series_equal(ahead(past, 8)["t"], table["t"][-8:].reset_index(drop=True))


def test_business_month_ends_and_text_with_offsets_keep_their_calendar(rng):
    ends, y = pd.date_range("2020", periods=33, freq="BME"), rng.normal(size=30)
    assert ahead(pd.DataFrame({"t": ends[:30], "y": y}), 3)["t"].tolist() == ends[30:].tolist()
    firsts = pd.date_range("2020-10", periods=30, freq="MS", tz="Europe/Berlin").astype(str)
    assert ahead(pd.DataFrame({"t": firsts, "y": y}), 1)["t"][0] == pd.Timestamp("2023-04-01")


@pytest.mark.parametrize(
    "y",
    [[1, 3, 16, 33, 18, 10, 24, 29, 12, 2, 7, 7, 15, 6, 4, 19, 0, 1], [3, 10, 1, 40, 2, 0, 9]],
)
def test_a_few_wild_draws_do_not_rule_the_mean(y, tmp_path):
    found = ahead(monthly(y))
    assert (found["mean"] < found["upper"]).all()
    cr.report(found, monthly(y), path=tmp_path / "page.html")  # also with no room for a backtest


def test_text_polars_and_order_give_the_same_forecast(sales):
    found = ahead(sales)[FIGURES]
    for other in (sales.astype({"month": str}), pl.from_pandas(sales), sales[::-1]):
        pd.testing.assert_frame_equal(ahead(other)[FIGURES], found)


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_units_change_nothing(sales, factor):
    found, scaled = ahead(sales), ahead(sales.assign(y=sales.y * factor))
    assert np.allclose(scaled[FIGURES] / factor, found[FIGURES], rtol=0.01)


def test_growth_is_logged_and_a_signed_series_is_not(rng):
    t = np.arange(72)
    y = np.exp(0.04 * t + 0.3 * np.sin(t * np.pi / 6) + rng.normal(0, 0.03, 72))
    found = ahead(monthly(y[:60]))
    assert found.attrs["family"] == "lognormal"
    assert np.abs(found["median"] / y[60:] - 1).max() < 0.15
    assert ahead(monthly(np.log(y) - 1)).attrs["family"] == "gaussian"


def test_a_season_that_has_drifted_is_followed(rng):
    t = np.arange(132)
    y = (t / 6 - 10) * np.sin(t * np.pi / 6) + rng.normal(0, 0.5, 132)
    assert np.abs(ahead(monthly(y[:120]))["mean"] - y[120:]).mean() < 2.5  # a fixed one misses by 7


def test_the_cycle_of_mere_numbers_is_found(rng):
    y = rng.normal(0, 3, 7)[np.arange(77) % 7] + rng.normal(0, 0.5, 77)
    found = ahead(pd.DataFrame({"t": range(70), "y": y[:70]}), 7)
    assert "season(t, period=7)" in found.attrs["formula"]
    assert np.abs(found["mean"] - y[70:]).mean() < 1


@pytest.mark.parametrize("rate", [0.3, 40])
def test_counts_stay_whole(rate, rng):
    found = ahead(monthly(y := rng.poisson(rate, 96)))
    draws = found.attrs["draws"]
    assert draws.min() >= 0
    assert not (draws % 1).any()
    assert not (found[FIGURES[1:]] % 1).any(axis=None)
    assert draws.mean() == pytest.approx(y.mean(), abs=0.6 * rate**0.5)
    assert np.mean(draws == 0) == pytest.approx(np.mean(y == 0), abs=0.15)


def test_counts_whose_zeros_have_no_row_are_refused(rng):
    table = monthly(rng.poisson(1.5, 96))
    with pytest.raises(cr.DataError, match="with 0 if there was nothing to count"):
        ahead(table[table.y > 0])
    assert (
        ahead(table.assign(y=table.y.replace(0, np.nan)))["lower"].min() >= 0
    )  # said to be unknown


def test_falling_amounts_stay_positive(rng):
    assert ahead(monthly(np.linspace(50, 2, 40) + rng.normal(0, 0.5, 40))).attrs["draws"].min() > 0


@pytest.mark.parametrize("harm", ["slip", "jump"])
def test_one_wild_change_does_not_rule_the_forecast(harm, rng):
    y = 100 + rng.normal(0, 2, 72)
    y[30] *= 100 if harm == "slip" else 1
    y[:68] -= 50 * (harm == "jump")
    found = ahead(monthly(y))
    assert np.abs(found["mean"] - 100).max() < 4
    assert (found["upper"] - found["lower"]).max() < 25


def test_series_without_noise():
    assert (ahead(monthly(np.full(20, 3.5)))[FIGURES] == 3.5).all(axis=None)
    assert np.allclose(
        ahead(monthly(np.arange(30) / 2 - 3))["median"], np.arange(30, 42) / 2 - 3, atol=0.1
    )


@pytest.fixture
def priced(rng):
    table = monthly(np.zeros(72)).assign(price=rng.normal(5, 1, 72))
    table["event"] = rng.choice(["no", "fair"], 72, p=[0.8, 0.2])
    return table.assign(y=-30 * table.price + 50 * (table.event == "fair") + rng.normal(size=72))


def test_known_inputs_are_matched_by_time_or_taken_in_order(priced):
    past, future = priced[:60].assign(unused=np.nan), priced[60:].drop(columns="y")
    past.loc[7, "price"] = np.nan
    found = ahead(past, future=future[::-1])
    assert np.abs(found["mean"] - priced.y[60:].to_numpy()).max() < 4
    pd.testing.assert_frame_equal(ahead(past, future=future.drop(columns="month")), found)
    open_ended = pd.concat([past, future]).drop(columns="unused")
    pd.testing.assert_frame_equal(ahead(open_ended, future=open_ended), found)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda future: future[:-1], "no row for 2020-12-01"),
        (lambda future: future[:-1].drop(columns="month"), "11 rows for a horizon of 12"),
        (lambda future: future.assign(price=np.nan), "an empty cell"),
        (lambda future: future.assign(event="strike"), "a category that is new"),
        (lambda future: future.set_index("month"), "its index"),
        (lambda future: future.assign(rain=1), "future has 'rain', but the data do not"),
        (lambda future: future.assign(tax=2), "'tax' changes in future but never did"),
    ],
)
def test_inputs_that_cannot_serve_are_refused(priced, change, message):
    with pytest.raises(cr.DataError, match=message):
        ahead(priced[:60].assign(tax=1), future=change(priced[60:]))


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (pd.date_range("2020-01-01", periods=4), "4 values, which is too short"),
        (pd.to_datetime(np.arange(30) ** 1.7, unit="D"), "no regular step"),
        (
            [100 * year + month for year in (2020, 2021, 2022) for month in range(1, 13)],
            "stand for dates",
        ),
        (range(202301, 202313), "stand for dates"),
        ([*range(20), 7], "has 7 more than once"),
        ([*range(20), np.nan], "Row 20 lacks its 't'"),
        (list("abcdefghij"), "should hold dates"),
    ],
)
def test_what_is_no_series_is_refused(times, message, rng):
    with pytest.raises(cr.DataError, match=message):
        ahead(pd.DataFrame({"t": times, "y": rng.normal(size=len(times))}))


@pytest.fixture
def shops(sales):
    return pd.concat([sales.assign(shop=10), sales[:50].assign(shop=9, y=-sales.y)])


def test_each_series_has_the_forecast_that_it_has_alone(shops):
    heard = []
    with listening(lambda stage, share: heard.append(share)):
        found = ahead(shops, 3, by="shop")
    assert heard == [0.5, 1]
    assert list(found.columns) == ["shop", "month", *FIGURES]
    assert found["shop"].tolist() == [9] * 3 + [10] * 3
    assert list(found.attrs["formula"]) == ["9", "10"]
    assert np.allclose(found.groupby("shop")["mean"].sum(), found.attrs["total"]["mean"])
    pd.testing.assert_frame_equal(
        ahead(shops[shops.shop == 9], 3, by=["shop"]), found[:3], check_frame_type=False
    )
    with pytest.raises(cr.DataError, match=r"In the series '9'.*too short"):
        ahead(shops[:-45], by="shop")


def test_processes_and_a_cluster_give_the_same(shops, monkeypatch):
    from distributed import Client, LocalCluster, get_task_stream
    from joblib import parallel_config

    monkeypatch.setattr("credibly.forecasting.forecast.WORTH_PROCESSES", 0)
    alone = ahead(shops, by="shop", n_jobs=1)
    pd.testing.assert_frame_equal(ahead(shops, by="shop", n_jobs=2), alone)
    local = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp"}
    with (
        LocalCluster(n_workers=1, processes=False, **local) as cluster,
        Client(cluster),
        parallel_config(backend="dask"),
        get_task_stream() as stream,
    ):
        pd.testing.assert_frame_equal(ahead(shops, by="shop"), alone)
    assert stream.data


def test_the_table_is_a_plain_one_to_pandas(sales):
    one, other = ahead(sales), ahead(sales[:50])
    assert len(pd.concat([one, other, one[:2]])) == 26
    assert len(one.merge(other, on="month")) == 2
    assert "draws" not in one[3:].attrs
    assert pickle.loads(pickle.dumps(one)).attrs["draws"].shape == (2000, 12)
    assert len(pd.read_parquet(io.BytesIO(one.to_parquet()))) == 12


def test_a_backtest_knows_nothing_past_its_origin(sales):
    def trials(table):
        return backtests(series_in(table_of(table), Roles("y", "month", (), ())), "month", 6, 0.9)

    found, changed = trials(sales), trials(sales.assign(y=sales.y + 500 * (sales.index >= 54)))
    assert [own.steps.index[0] for own in found] == sales.month[[36, 42, 48, 54]].tolist()
    assert found[-1].steps["naive"].tolist() == sales.y[42:48].tolist()
    pd.testing.assert_frame_equal(found[-1].steps[FIGURES], changed[-1].steps[FIGURES])
    assert not changed[-1].holds_total


def test_the_fan_chart_shows_the_series_that_is_asked_for(shops):
    found = ahead(shops, 3, by="shop")
    median, _, past = cr.plot.forecast(found, shops, series=10, ax=Figure().subplots()).lines
    assert median.get_ydata().tolist() == found["median"][3:].tolist()
    assert past.get_ydata()[-1] == shops.y.iloc[59]
    with pytest.raises(cr.DataError, match="no series 11"):
        cr.plot.forecast(found, series=11)


def test_the_report_has_charts_and_a_backtest_and_keeps_text_as_text(shops, tmp_path):
    shops = shops.assign(shop=shops.shop.map({9: "<b>$a$", 10: "north"}))
    cr.report(ahead(shops, 12, by="shop"), shops, path=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.count("<img") == 4
    assert "seasonal naive" in page
    assert "<b>$a$" not in page
    assert "&lt;b&gt;$a$" in page
    assert int(re.search(r"intervals held (\d+)%", page)[1]) >= 80


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["walk", "growth", "persistent", "daily"])
def test_steps_and_totals_are_covered(kind):
    held, count = [], 30 if kind == "daily" else 100
    for rng in map(np.random.default_rng, range(count)):
        steps, horizon = (400, 60) if kind == "daily" else (84, 12)
        t, errors = np.arange(steps), rng.normal(size=(2, steps))
        y = {
            "walk": errors[0].cumsum() + errors[1] + 3 * np.sin(t * np.pi / 6),
            "growth": np.exp((0.01 + 0.03 * errors[0]).cumsum()),
            "persistent": np.convolve(errors[0], 0.8**t)[:steps],
            "daily": 2 * errors[0].cumsum() + 40 * (t % 7 > 4) + 25 * errors[1],
        }[kind]
        table = monthly(y)
        table = table.assign(month=pd.to_datetime(t, unit="D")) if kind == "daily" else table
        found, later = ahead(table[:-horizon], horizon), y[-horizon:]
        total = found.attrs["total"].iloc[0]
        steps_held = np.mean((found["lower"] < later) & (later < found["upper"]))
        held.append((steps_held, total["lower"] < later.sum() < total["upper"]))
    steps_held, totals_held = np.array(held).T
    assert steps_held.mean() > 0.9 - 3 * stats.sem(steps_held)
    assert totals_held.mean() > 0.9 - 3 * (0.09 / count) ** 0.5
