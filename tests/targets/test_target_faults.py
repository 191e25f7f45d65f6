"""Targets that a family can't have, arguments that clash, and rows that say little."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import credibly as cr
from credibly.model.families import FAMILIES
from credibly.model.families.support import POSITIVE
from tests.targets.kinds import KINDS, table_of

LEVELS = ["Low", "Medium", "High", "Top"]


def fit(kind, table, formula="y ~ x", **more):
    return cr.fit(formula, table, **{"random_state": 0, "method": "laplace"} | KINDS[kind] | more)


@pytest.mark.parametrize(
    ("kind", "column", "value", "message"),
    [
        ("gamma", "y", 0, 'holds 0 in row 7. .*zeros="hurdle"'),
        ("lognormal", "y", -1, 'holds -1 in row 7. .*"gaussian"'),
        ("amount hurdle", "y", -1, 'or be 0, .* row 7. .*"gaussian"'),
        ("beta", "y", 1, 'holds 1 in row 7. .*"binomial"'),
        ("binomial", "y", 99, 'Row 7 has 99 successes in 8 trials.*"negative_binomial"'),
        ("binomial", "y", 0.5, 'row 7. .*"beta"'),
        ("binomial", "n", 2.5, "whole number.*row 7 holds 2.5"),
        ("tobit", "c", "interval", "must hold 0 .*row 7 holds 'interval'"),
        ("tobit", "c", None, "row 7 is empty"),
        ("survival", "c", 2, "holds '2', .* not clear which is the event"),
        ("meta-analysis", "se", 0, "above 0; in row 7"),
        ("meta-analysis", "se", np.nan, "row 7 holds nan"),
        ("ordinal", "y", 9, "Row 7 has the class '9'"),
    ],
)
def test_a_cell_that_cannot_be_is_named(kind, column, value, message):
    table = table_of(kind, 40).astype({column: object})
    table.loc[7, column] = value
    with pytest.raises(cr.DataError, match=message):
        fit(kind, table.infer_objects())


@pytest.mark.parametrize(
    ("kind", "cells", "message"),
    [
        ("survival", {"c": 0}, 'Every row of .y. is censored.*"bernoulli"'),
        ("amount hurdle", {"y": 0}, "Every row of .y. is 0"),
        ("binomial", {"y": 0, "n": 0}, "No row has any trials"),
    ],
)
def test_a_table_that_says_nothing_is_refused(kind, cells, message):
    with pytest.raises(cr.DataError, match=message):
        fit(kind, table_of(kind, 40).assign(**cells))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("", {"family": "binomial"}, "needs trials"),
        ("", {"family": "poisson", "trials": "n"}, "trials is for"),
        ("", {"trials": "n", "exposure": "u"}, "exposure is for counts"),
        ("", {"family": "gamma", "zeros": "inflated"}, 'use "hurdle"'),
        ("", {"family": "gaussian", "zeros": "hurdle"}, "zeros is for counts and"),
        ("", {"family": "poisson", "zeros": True}, "zeros must be"),
        ("", {"family": "poisson", "se": "n"}, "se is for"),
        ("", {"censored": "n", "event": "u"}, "Give one"),
        ("", {"se": "n", "noise": 1.0}, "in one way"),
        ("", {"se": "n", "censored": "n"}, "can't be both"),
        ("", {"family": "ordinal", "zeros": "hurdle"}, "not for classes"),
        ("", {"family": "gaussian", "ordered": True}, "ordered is for"),
        ("", {"ordered": [1, 1]}, "each class once"),
        (" - 1", {"ordered": True}, "Thresholds take"),
        ("; noise ~ x", {"se": "n"}, "in one way"),
        ("; noise ~ x", {"family": "poisson"}, "no noise or dispersion"),
        ("; zero ~ x", {"family": "poisson"}, "needs zeros="),
        ("; sigma ~ x", {}, "'noise' can have one"),
        ("; noise ~ x; noise ~ u", {}, "one predictor"),
        ("; noise ~ y", {}, "target can't"),
        ("; noise ~ xx", {}, "Did you mean 'x'"),
    ],
)
def test_arguments_that_clash(formula, options, message):
    with pytest.raises(ValueError, match=message):
        cr.fit("y ~ x" + formula, table_of("binomial", 40).assign(u=1), **options)


@pytest.mark.parametrize(
    "options",
    [
        {"trials": "n"},
        {"exposure": "n"},
        {"exposure": "n", "zeros": "hurdle"},
        {"trials": "n", "zeros": "inflated"},
    ],
)
@pytest.mark.filterwarnings("ignore::credibly.FitWarning")
def test_a_row_without_trials_or_exposure_adds_nothing(options):
    table = table_of("binomial", 60)
    more = pd.concat([table, pd.DataFrame({"y": 0, "n": 0, "x": [1e5, 0.0]})], ignore_index=True)
    first, second = (cr.fit("y ~ x", own, method="map", **options) for own in (table, more))
    np.testing.assert_allclose(second.summary()["mean"], first.summary()["mean"], atol=1e-6)
    assert second.predict(more[-1:]) == 0


def test_censoring_codes_mean_the_same_and_are_not_needed_to_predict():
    table = table_of("survival", 80)
    model, seen = fit("survival", table), table["c"]
    for codes in (1 - seen, 1.0 - seen, ~seen, np.where(seen, "none", "Right")):
        other = fit("survival", table.assign(c=codes), event=None, censored="c")
        assert other.summary().equals(model.summary())
    assert np.array_equal(model.predict(table[["x"]]), model.predict(table))
    with pytest.raises(cr.DataError, match="lacks 'c', which says whether"):
        cr.check(model, table[["x", "y"]])


def test_a_censored_row_is_scored_by_its_tail():
    table = table_of("survival", 80)
    model = fit("survival", table, method="mcmc")
    tail = np.log1p(-model.predict_dist(table).cdf(table["y"]))
    expected = np.where(table["c"], model.predict_dist(table).logpdf(table["y"]), tail)
    assert cr.check(model, table).scores.loc["log_score", "model"] == pytest.approx(expected.mean())
    assert np.median(np.abs(cr.loo(model, table).pointwise - expected)) < 0.02
    dots = cr.plot.bands(model, table, "x", table["y"]).collections[2:]
    assert [len(own.get_offsets()) for own in dots] == [table["c"].sum(), (~table["c"]).sum()]


def test_the_order_of_classes_comes_from_a_list_or_the_type():
    table = table_of("ordinal", 200)
    words = table.assign(y=np.array(LEVELS)[table["y"]])
    model = cr.fit("y ~ x", words, ordered=LEVELS, method="map")
    assert model.classes_.tolist() == LEVELS
    assert model.summary().index.tolist()[:2] == ["x", "threshold[Low|Medium]"]
    typed = words.astype({"y": pd.CategoricalDtype(LEVELS, ordered=True)})
    for other in (typed, pl.from_pandas(words).cast({"y": pl.Enum(LEVELS)})):
        assert cr.fit("y ~ x", other, method="map").summary().equals(model.summary())
    mean, x = model.summary()["mean"], table["x"].to_numpy()[:, None]
    below = stats.logistic.cdf(mean.to_numpy()[1:] - mean["x"] * x)
    np.testing.assert_allclose(model.predict_proba(words).cumsum(axis=1)[:, :-1], below)
    with pytest.raises(cr.DataError, match="no evident order"):
        cr.fit("y ~ x", words, ordered=True)


def test_a_listed_class_that_no_row_has_gets_a_small_chance():
    model = cr.fit("y ~ x", table_of("ordinal", 200), ordered=[-1, 0, 1, 1.5, 2, 3], random_state=0)
    chances = model.predict_proba({"x": [0.0]})[0]
    assert model.diagnostics_.ok
    assert 0 < chances[0] < 0.02
    assert 0 < chances[3] < 0.02


@pytest.mark.parametrize("family", ["lognormal", "gamma", "weibull"])
def test_on_a_few_rows_the_mean_stays_sound_and_a_note_says_how(family):
    few = {"y": [0.4, 1.1, 3.0, 6.0], "x": [0.0, 1, 0, 1]}
    models = [cr.fit("y ~ x", few, family=family, random_state=seed) for seed in range(2)]
    (first,), (second,) = (model.predict({"x": [0.5]}) for model in models)
    assert 0.5 < first / second < 2
    assert first < models[0].predict_interval({"x": [0.5]}, 0.99)[0, 1]
    assert any("each draw is capped" in note for note in models[0].notes_) or family == "gamma"
    assert not any("is capped" in note for note in fit(family, table_of(family, 100)).notes_)


def test_a_level_that_bounds_its_count_on_one_side_leaves_the_mean_sound(rng):
    # The level's only positive count is 1, which any small enough mean explains.
    table = pd.DataFrame({"x": rng.normal(size=200), "rare": np.arange(200) < 8})
    table["y"] = np.where(table["rare"], np.arange(200) == 0, rng.negative_binomial(1, 0.5, 200))
    model = cr.fit("y ~ x + rare", table, family="poisson", zeros="hurdle", random_state=0)
    assert model.predict(table[:8]).max() < 2
    # With no positive count at all, the truncated part knows nothing of the level.
    table.loc[0, "y"] = 0
    model = cr.fit("y ~ x + rare", table, family="poisson", zeros="hurdle", random_state=0)
    assert any("each draw is capped" in note for note in model.notes_)
    assert model.predict(table[:8]).max() < 1000 * table["y"].mean()


def test_compare_sets_like_against_like():
    table = table_of("lognormal", 150)
    models = {
        name: cr.fit("y ~ x", table, family=name, random_state=0)
        for name in ("lognormal", "gaussian")
    }
    logs = table.assign(y=np.log(table["y"]))
    expected = cr.loo(cr.fit("y ~ x", logs), logs).elpd - logs["y"].sum()
    assert cr.compare(models, table).loc["lognormal", "elpd"] == pytest.approx(expected, abs=0.3)

    table = table_of("amount hurdle", 150)
    plain = cr.fit("y ~ x", table)
    found = cr.compare({"hurdle": fit("amount hurdle", table), "plain": plain}, table)
    assert "for 'plain' each 0 is scored by the probability of 0 or less" in found.attrs["verdict"]
    zeros = table[table["y"] == 0]
    expected = cr.loo(plain, table).pointwise.copy()
    for row in zeros.index:
        without = cr.fit("y ~ x", table.drop(row)).predict_dist(table.loc[[row]])
        expected[row] = np.log(without.cdf([0.0])[0])
    assert found.loc["plain", "elpd"] == pytest.approx(expected.sum(), abs=0.1)
    assert np.isnan(found.loc["plain", "probability"])
    table["y"] = np.ceil(10 * table["y"])
    found = cr.compare(
        {"hurdle": fit("amount hurdle", table), "plain": cr.fit("y ~ x", table)}, table
    )
    assert "probability of rounding" in found.attrs["verdict"]
    assert found.index[0] == "hurdle"

    table = table_of("tobit", 150)
    with pytest.raises(ValueError, match="different rows as censored"):
        cr.compare({"tobit": fit("tobit", table), "plain": cr.fit("y ~ x", table)}, table)


@pytest.mark.parametrize(
    ("values", "options", "said"),
    [
        ([1, 2], {}, 'To take them as numbers, use family="gaussian"'),
        ([1, 2, 3, 4, 5], {}, 'if they are ratings, use family="ordinal"'),
        (["no", "yes"], {"family": "binomial"}, "bernoulli, since there are no trials"),
    ],
)
def test_a_note_names_the_family_that_may_have_been_meant(values, options, said, rng):
    table = pd.DataFrame({"x": rng.normal(size=50), "y": rng.choice(values, 50)})
    assert said in " ".join(cr.fit("y ~ x", table, random_state=0, **options).notes_)


@pytest.mark.parametrize("name", [name for name in FAMILIES if FAMILIES[name].support is POSITIVE])
def test_the_units_of_an_amount_do_not_matter(name, rng):
    """They would if a shape had units, since its prior and its search know none."""
    table = pd.DataFrame({"x": rng.normal(size=100)})
    table["y"] = rng.gamma(5, np.exp(table["x"]))
    found = []
    for unit in (1e-8, 1, 1e8):
        scaled = table.assign(y=table["y"] * unit)
        model = cr.fit("y ~ x", scaled, family=name, method="laplace", random_state=0)
        found.append([*model.coef_, *model.coef_std_, cr.check(model, scaled).gain])
    np.testing.assert_allclose(found, [found[1]] * 3, rtol=1e-3)


def test_a_group_for_each_row_is_noted_where_there_is_noise_too(rng):
    table = pd.DataFrame({"id": range(30), "y": rng.poisson(3, 30), "se": 1.0})
    for options, noted in (({}, True), ({"family": "poisson"}, False), ({"se": "se"}, False)):
        model = cr.fit("y ~ (1 | id)", table, method="map", **options)
        assert ("Each 'id' has one row" in " ".join(model.notes_)) == noted
