"""The held-out score is the one that new rows get, and odd columns are read for what they are."""

import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold

import credibly as cr
from benchmarks import auto_designs
from credibly.assess.folds import default_folds
from credibly.assess.repeats import leading_date, repeated_units
from credibly.auto import candidates
from credibly.posterior.fit import fit_of
from credibly.tables.training import Labelled


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    monkeypatch.setattr(candidates, "_against_a_network", lambda _: "it is slow")


@pytest.fixture
def customers(rng):
    return auto_designs.customers(rng, 1200)


def claimed(model):
    return model.held_out_.scores.loc["log_score", "model"]


@pytest.mark.parametrize(
    ("change", "column", "is_id"),
    [
        (lambda X: X, "account", True),
        (lambda X: X.rename(columns={"account": "k"}), "k", True),
        (lambda X: X.drop(columns="account").assign(k=X["account"].map("C{}".format)), "k", True),
        (lambda X: X.drop(columns="account"), "income", False),
        (lambda X: X.drop(columns="account").round(), "income", False),
        (lambda X: X.to_numpy(), "x0", True),
    ],
)
def test_units_are_found_from_shuffled_rows(rng, customers, change, column, is_id):
    order = rng.permutation(1200)
    units = repeated_units(
        Labelled.of(change(customers[0].iloc[order]), customers[1][order]), False
    )
    assert (units.column, units.is_id) == (column, is_id)


def test_numbers_and_categories_that_repeat_are_no_units(rng):
    X = pd.DataFrame({"area": rng.integers(0, 300, 2000), "town": rng.integers(0, 20, 2000)})
    y = np.sin(X["area"] / 30) + rng.normal(size=20)[X["town"]] + 0.1 * rng.normal(size=2000)
    X = X.assign(band=X["area"] // 50, town=X["town"].map("t{}".format), customers=X["area"] % 40)
    assert repeated_units(Labelled.of(X, y), False) is None
    assert repeated_units(Labelled.of(pd.concat([X, X]), np.tile(y, 2)), False) is None


def test_new_customers_get_the_score_that_was_claimed(rng):
    X, y = auto_designs.customers(rng, 5200)
    model = cr.AutoRegressor(random_state=0).fit(X[:1200], y[:1200])
    got = model.predict_dist(X[1200:]).logpdf(y[1200:]).mean()
    assert claimed(model) == pytest.approx(got, abs=0.18)  # 3 standard errors of 150 customers
    assert "held out by whole groups of 'account'" in " ".join(model.notes_)
    np.testing.assert_array_equal(
        model.predict(X[-5:].assign(account=-1)), model.predict(X[-5:].assign(account=10**9))
    )
    known = cr.AutoRegressor(cv=3, random_state=0).fit(X[:1200], y[:1200])
    assert claimed(known) > got + 0.7


def test_effects_and_segments_allow_for_units_that_were_found(rng, customers):
    X, y = customers
    X = X.assign(t=rng.integers(0, 2, 150).repeat(8), plan=rng.choice(["a", "b"], 1200))
    model = cr.AutoRegressor(random_state=0).fit(X, y + X["t"])
    by_units = 2 * (9 + 1 / 8) ** 0.5 / 150**0.5
    assert cr.effects(model, X, "t")["sd"][0] == pytest.approx(by_units, rel=0.25)
    assert cr.effects(model, X, "calls")["sd"][0] < 0.025  # within a customer: 1/√(3·1050)
    assert (cr.effects(model, X, "t", by="plan")["sd"] > 0.75 * by_units).all()


def test_ids_are_no_numbers_and_are_not_saved(rng, customers, tmp_path):
    X, y = customers
    X = X.assign(account=X["account"].map("user{}@example.org".format), shop_id=np.arange(1200) % 5)
    model = cr.AutoRegressor(random_state=0).fit(X, y := y + 2 * (X["shop_id"] == 2))
    assert cr.effects(model, X, "shop_id", between=(1, 2))["mean"][0] == pytest.approx(2, abs=0.3)
    own = y.groupby(X["account"]).mean()
    apart = cr.effects(model, X, "account", between=(own.idxmin(), own.idxmax()))["mean"][0]
    assert apart > 0.7 * np.ptp(own)
    model.save(tmp_path / "model")
    cr.report(model, X, y, path=tmp_path / "page.html")
    for name in ("model", "page.html"):
        assert b"example.org" not in (tmp_path / name).read_bytes()
    assert cr.load(tmp_path / "model").score(X, y) > 0.8  # it still knows each customer


def test_a_treatment_of_whole_clinics_is_not_lost_among_their_codes(rng):
    clinic = np.arange(800) // 20
    X = pd.DataFrame({"clinic": clinic, "t": clinic % 2, "u": rng.normal(size=800)})
    y = 2 * X["t"] + X["u"] + rng.normal(size=40)[clinic] + rng.normal(size=800)
    model = cr.AutoRegressor(random_state=0).fit(X, y)
    found = cr.effects(model, X, "t")
    assert found.attrs["corrected"]
    spreads = (y - X["u"]).groupby(clinic).mean().groupby(np.arange(40) % 2).var()
    assert found["sd"][0] == pytest.approx((spreads.sum() / 20) ** 0.5, rel=0.15)  # the t-test's
    assert not any("held as text" in note for note in model.notes_)


def test_nor_is_a_treatment_of_whole_dated_series(rng):
    day, patient = np.divmod(np.arange(1000), 20)
    X = pd.DataFrame({"patient": patient, "t": patient % 2, "u": rng.normal(size=1000)})
    X["day"] = pd.Timestamp("2022-01-03") + pd.to_timedelta(day, "D")
    curve = 2 * np.sin(2 * X["u"])
    y = 2 * X["t"] + curve + rng.normal(size=20)[patient] + rng.normal(size=1000)
    model = cr.AutoRegressor(random_state=0).fit(X[:800], y[:800])
    found = cr.effects(model, X[:800], "t")
    assert found.attrs["corrected"]
    arms = (y - curve)[:800].groupby(patient[:800]).mean().groupby(np.arange(20) % 2)
    error = (arms.var().sum() / 10) ** 0.5  # the t-test's, were the curve known
    assert found["mean"][0] == pytest.approx(np.diff(arms.mean())[0], abs=error)
    assert found["sd"][0] == pytest.approx(error, rel=0.4)
    # The trees still know each patient: without that the error would be over 1.3.
    assert np.std(model.predict(X[800:]) - y[800:]) < 1.2


def test_groups_may_be_given_beside_the_table(rng, customers):
    X, y = customers
    groups, X = X["account"], X[["calls"]].assign(t=rng.integers(0, 2, 150).repeat(8), u=y * 0.0)
    X["u"] = np.where(rng.random(1200) < 0.1, np.nan, rng.normal(size=1200))
    model = cr.AutoRegressor(random_state=0).fit(X, y, np.arange(1200) % 9 > 0, groups=groups)
    assert fit_of(model).held_out.how == "by whole groups"
    assert cr.effects(model, X, "t", sample_weight=1)["sd"][0] > 0.4  # as rows, it would be 0.2
    lines = {"line": cr.LinearRegressor()}
    split = cr.AutoRegressor(candidates=lines, cv=GroupKFold(4)).fit(X, y, groups=groups)
    assert split.held_out_.rows == 1200
    with pytest.raises(cr.DataError, match="a label for each of the 1,200 rows"):
        split.fit(X, y, groups=groups[:5])
    with pytest.raises(cr.DataError, match="groups names the column 'who'"):
        split.fit(X, y, groups="who")


def test_dated_rows_are_predicted_from_earlier_ones_of_other_units(rng, customers):
    X, y = customers
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 700, 1200), "D")
    X = X.assign(birth_date=days[::-1] + pd.Timedelta(days=9000), day=days.strftime("%Y-%m-%d"))
    rows = Labelled.of(X, y)
    assert leading_date(rows) == "day"
    for units in (None, repeated_units(rows, False)):
        for train, test in default_folds(rows, units, 3, False, rng).splits:
            assert days[train].max() < days[test].min()
            assert set(X["account"][train]).isdisjoint(X["account"][test]) == bool(units)


def test_leaks_and_row_numbers_are_found_in_python(rng):
    X = pd.DataFrame({"id": np.arange(200), "x": rng.normal(size=200), "z": rng.normal(size=200)})
    y = np.sort(rng.normal(size=200))
    with pytest.warns(cr.FitWarning, match="'total' alone all but gives"):
        cr.AutoRegressor(random_state=0).fit(X.assign(total=np.exp(y)), y)
    with warnings.catch_warnings(action="ignore"):
        model = cr.AutoRegressor(random_state=0).fit(X, y)
    assert model.score(X, y) < 0.1
    assert "Left out as identifiers, since rows hardly ever share a value: 'id'." in model.notes_


def test_free_text_is_used_and_no_word_is_saved(rng, tmp_path):
    X, y = auto_designs.reviews(rng, 2500, vocabulary=500)
    X["name"] = [f"{first} {second}" for first, second in rng.integers(0, 300, (2500, 2))]
    X.loc[::50, "review"] = None
    model = cr.AutoRegressor(random_state=0).fit(X[:1000], y[:1000])
    assert model.score(X[1000:], y[1000:]) > 0.3  # the price alone gives 0.07
    got = model.predict_dist(X[1000:]).logpdf(y[1000:]).mean()
    assert claimed(model) == pytest.approx(got, abs=0.1)
    assert "Left out as identifiers, since rows hardly ever share a value: 'name'." in model.notes_
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(cr.load(tmp_path / "model").predict(X), model.predict(X))
    np.testing.assert_allclose(model.predict(X[3:4]), model.predict(X)[3])
    with zipfile.ZipFile(tmp_path / "model") as archive:
        saved = b"".join(map(archive.read, archive.namelist())).lower()
    assert not any(word.encode() in saved for word in X["review"][1].lower().split())


def test_text_alone_tells_classes(rng):
    X, y = auto_designs.reviews(rng, 1500, vocabulary=300)
    X, y = X[["review"]], pd.qcut(y, 3, labels=list("abc"))
    assert cr.AutoClassifier(random_state=0).fit(X[:900], y[:900]).score(X[900:], y[900:]) > 0.45


def test_spectra_go_to_a_quadratic(rng):
    X, y = auto_designs.spectra(rng, 460)
    model = cr.AutoRegressor(random_state=0).fit(X[:160], y[:160])
    found = model.predict_dist(X[160:]).logpdf(y[160:]).mean()
    assert found > -1.0  # the noise alone allows −0.5, and a plane gets −1.7


def test_rows_that_are_extreme_in_every_way_stay_near_the_dearest(rng):
    X, y = auto_designs.houses(rng, 603)
    model = cr.AutoRegressor(family="lognormal", random_state=0).fit(X[:600], y[:600])
    plain = cr.LinearRegressor(family="lognormal", method="laplace").fit(X[:600], y[:600])
    dearest, unbounded = plain.predict(X[:600]).max(), plain.predict(X[-1:])[0]
    assert unbounded > 2 * dearest
    assert model.predict(X[-1:])[0] < 1.3 * dearest < model.predict_interval(X[-1:])[0, 1]
    np.testing.assert_allclose(model.predict(X[:50]), plain.predict(X[:50]), rtol=0.1)


def test_members_keep_few_draws_and_lose_nothing_by_it(rng):
    X, y = auto_designs.churn(rng, 3000)
    model = cr.AutoClassifier(random_state=0).fit(X[:1000], y[:1000])
    whole = cr.LinearClassifier(random_state=0).fit(X[:1000], y[:1000])
    few = model.models_["linear"]
    assert fit_of(few).posterior.size <= 200
    scores = [own.predict_dist(X[1000:]).logpdf(y[1000:]).mean() for own in (whole, few)]
    assert scores[0] - scores[1] < 0.003
