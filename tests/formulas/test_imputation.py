"""Imputation agrees with the model that is fitted, and with the groups of the rows."""

from itertools import islice

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, logsumexp

import credibly as cr
from credibly.fitting import imputing
from credibly.fitting.augmenting import CellChoice
from credibly.fitting.layout import outcome_columns
from credibly.model.completion import Completion, imputations
from credibly.model.covariates import Margin, OddsRatioModel
from credibly.model.imputation import imputed_columns
from credibly.posterior.convergence import ess_of_mean
from credibly.posterior.fit import fit_of
from tests.targets.kinds import KINDS, table_of


def holed(table, rng, *names, share=0.3):
    return table.assign(**{n: table[n].mask(rng.random(len(table)) < share) for n in names})


def assert_near(model, truths):
    found = model.summary().loc[list(truths)]
    assert ((found["mean"] - list(truths.values())).abs() < 3.5 * found["sd"]).all(), found


def encoded(model, table):
    fit = fit_of(model)
    data = fit.with_targets(fit.spec.labelled(table, None))
    return data, imputed_columns(data), outcome_columns(data, fit.family)


def test_a_curve_makes_up_no_effect(rng):
    z = rng.normal(size=2000)
    t, y = z**2 + rng.normal(size=2000) > 1, z**2 + rng.normal(0, 0.5, 2000)
    table = holed(pd.DataFrame({"z": z, "t": t, "y": y}), rng, "z")
    model = cr.fit("y ~ t + z + I(z^2)", table, random_state=0)
    assert_near(model, {"t": 0, "I(z^2)": 1, "noise_scale": 0.5})


def test_an_interaction_with_a_category_is_not_flattened(rng):
    x, g = rng.normal(size=1000), rng.choice(["a", "b"], 1000)
    table = pd.DataFrame(
        {"x": x, "g": g, "y": x * np.where(g == "a", -1, 1) + rng.normal(size=1000)}
    )
    model = cr.fit("y ~ x * g", holed(table, rng, "x", "g"), random_state=0)
    assert_near(model, {"x": -1, "x:g[b]": 2, "noise_scale": 1})


def test_a_skewed_column_keeps_its_logistic_slope(rng):
    x = rng.lognormal(size=3000)
    table = holed(pd.DataFrame({"x": x, "y": rng.random(3000) < expit(x - 1.5)}), rng, "x")
    assert_near(cr.fit("y ~ x", table, random_state=0), {"x": 1, "intercept": -1.5})


def test_censoring_shrinks_neither_the_slope_nor_the_shape(rng):
    x = rng.normal(size=1500)
    life, end = rng.weibull(1.5, 1500) * np.exp(x), rng.random(1500)
    table = pd.DataFrame({"x": x, "y": np.minimum(life, end), "e": life < end})
    options = {"family": "weibull", "event": "e", "random_state": 0}
    assert_near(
        cr.fit("y ~ x", holed(table, rng, "x", share=0.4), **options), {"x": 1, "shape": 1.5}
    )


def test_a_column_that_another_all_but_fixes(rng):
    a = rng.normal(170, 10, 500)
    b = a + rng.normal(0, 0.5, 500)
    table = holed(pd.DataFrame({"a": a, "b": b, "y": 2 * (b - a) + rng.normal(size=500)}), rng, "b")
    assert_near(cr.fit("y ~ a + b", table, random_state=0), {"b": 2, "noise_scale": 1})


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_target(kind, rng):
    table = holed(table_of(kind, 1000), rng, "x")
    formula = "y ~ x; zero ~ 1" if kind == "inflated" else "y ~ x"
    assert_near(cr.fit(formula, table, random_state=0, **KINDS[kind]), {"x": 0.5})


def people(rng, count=120, visits=4):
    g, visit = np.divmod(np.arange(count * visits), visits)
    z = rng.normal(size=count)
    x, level = 0.6 * z + 0.8 * rng.normal(size=count), 2 * z + rng.normal(size=count)
    columns = {
        "g": g,
        "visit": visit,
        "z": z[g],
        "x": x[g],
        "arm": rng.choice(["a", "b"], count)[g],
    }
    return pd.DataFrame(columns).assign(y=level[g] + rng.normal(size=len(g)))


@pytest.mark.parametrize("grouping", ["g", "site/member"])
def test_what_stands_in_a_first_row_only_is_the_persons(grouping, rng):
    table = people(rng, 40, 10).assign(site=lambda t: t["g"] // 8, member=lambda t: t["g"] % 8)
    first = table.assign(**{name: table[name].where(table["visit"] == 0) for name in ("z", "arm")})
    formula, options = f"y ~ z + arm + (1 | {grouping})", {"method": "map"}
    model, whole = (cr.fit(formula, own, **options) for own in (first, table))
    np.testing.assert_allclose(model.summary()["mean"], whole.summary()["mean"], rtol=1e-6)
    assert "has two values of 'z' and 'arm'" in " ".join(model.notes_)


def test_a_column_of_people_is_imputed_once_for_each(rng):
    table = people(rng, 240)
    table["z"] = table["z"].mask((table["g"] % 3 == 0) | (rng.random(960) < 0.1))
    model = cr.fit("y ~ x + z + (1 | g)", table, random_state=0)
    assert_near(model, {"x": 0, "z": 2, "group_scale[g]": 1})
    drawn = next(imputations(*encoded(model, table), rng)).rows.values
    assert (pd.DataFrame(drawn).groupby(table["g"]).nunique() == 1).all(axis=None)


def test_a_groups_cell_and_intercept_move_together_and_rightly(rng):
    """With the parameters held, the cell's conditional is in closed form."""
    table = people(rng, 30, 20).assign(z=lambda t: 1.0 * (t["z"] > 0))
    model = cr.fit("y ~ z + (1 | g)", table, method="map")
    draw, mean = fit_of(model).posterior, model.summary()["mean"]
    completion = Completion(*encoded(model, table.assign(z=table["z"].mask(table["g"] < 5))), rng)
    (gap,) = completion.gaps
    choice, trace = CellChoice(gap, completion, draw.model), []
    completion.values[:100, 0] = table["z"][:100]
    ybar, (tau, sigma) = table.groupby("g")["y"].mean()[:5], mean[["group_scale[g]", "noise_scale"]]
    variance = 1 / (1 / tau**2 + 20 / sigma**2)
    for _ in range(600):
        z = completion.values[:100:20, 0]
        left = ybar.to_numpy() - mean["intercept"] - mean["z"] * z
        effects = rng.normal(variance * 20 / sigma**2 * left, variance**0.5)
        draw.coefficients["group[g]"][0, 0, 0, :5] = effects
        cells = np.column_stack([z, 1 - z])
        chosen = choice.among(cells[..., None], 0 * cells, draw, rng)
        trace.append(cells[range(5), chosen])
        completion.values[:100, 0] = trace[-1].repeat(20)
    sd = np.hypot(tau, sigma / 20**0.5)
    none, one = (stats.norm.logpdf(ybar, mean["intercept"] + mean["z"] * z, sd) for z in (0, 1))
    chance, trace = expit(one - none), np.array(trace)
    size = np.nan_to_num(ess_of_mean(trace[None]), nan=600)
    assert (np.abs(trace.mean(axis=0) - chance) < 4 * np.sqrt(chance * (1 - chance) / size)).all()
    assert size.min() > 100


def test_a_column_that_varies_within_groups_is_not_carried(rng):
    table = people(rng).assign(z=rng.normal(size=480))
    model = cr.fit("y ~ z + (1 | g)", holed(table, rng, "z", share=0.6), method="map")
    assert "two values" not in " ".join(model.notes_)
    assert "Imputed" in " ".join(model.notes_)


@pytest.mark.parametrize("why", ["too seldom seen", "alike within groups"])
def test_rows_that_cannot_be_imputed_are_left_out(why, rng):
    table = people(rng).assign(z=lambda t: t["z"] + rng.normal(0, 0.1, 480))
    lost = table["g"] % 3 == 0 if "alike" in why else rng.random(480) < 0.9
    table["z"] = table["z"].mask(lost)
    options = {"method": "laplace", "random_state": 0}
    model, kept = (cr.fit("y ~ x + z + (1 | g)", t, **options) for t in (table, table.dropna()))
    pd.testing.assert_frame_equal(model.summary(), kept.summary())
    assert any(why in note and f"Left out {lost.sum()} of 480" in note for note in model.notes_)
    assert len(cr.loo(model, table, cv=2).pointwise) == 480 - lost.sum()


def test_a_few_rows_that_the_target_selected_are_not_fitted_unasked(rng):
    """They would give slopes of about 0.6. Those that another input selected give the truth."""
    table = pd.DataFrame(rng.normal(size=(3000, 2)), columns=["x", "z"])
    table["y"] = table["x"] + table["z"] + rng.normal(size=3000)
    by_target = table.assign(x=table["x"].where(rng.random(3000) < expit(2 * table["y"] - 4.2)))
    with pytest.raises(cr.DataError, match="differ from the others in their target"):
        cr.fit("y ~ x + z", by_target)
    assert cr.fit("y ~ x + z", by_target, missing="drop").summary().loc["z", "upper"] < 0.9
    by_input = table.assign(x=table["x"].where(table["z"] > 1.1))
    assert_near(cr.fit("y ~ x + z", by_input), {"x": 1, "z": 1})


def test_each_copy_of_a_weighted_row_has_a_cell_of_its_own():
    """Of 2,000 people, a quarter of each kind lack x. The log odds ratio is log 9."""
    cells = [(0, 0, 600), (0, 1, 200), (1, 0, 200), (1, 1, 600), (None, 0, 200), (None, 1, 200)]
    table = pd.DataFrame(cells, columns=["x", "y", "n"])
    row = cr.fit("y ~ x", table, sample_weight="n", weighting="counts", random_state=0).summary()
    error = np.sqrt(2 / 600 + 2 / 200)  # such rows say nothing of it
    mean, sd, size = row.loc["x", ["mean", "sd", "ess_bulk"]]
    assert abs(mean - np.log(9)) < 4 * error / size**0.5
    assert abs(sd / error - 1) < 4 / (2 * size) ** 0.5


def test_r_hat_tells_imputations_that_drift(rng, monkeypatch):
    x = rng.normal(size=300)
    table = holed(pd.DataFrame({"x": x, "y": x + rng.normal(size=300)}), rng, "x")
    model = cr.fit("y ~ x", table, random_state=0)
    assert model.summary()["r_hat"].max() == model.diagnostics_.r_hat < 1.05

    def drifting(completion, *_):
        while True:
            completion.values[completion.gaps[0].missing] += 0.05
            yield

    monkeypatch.setattr(imputing, "sweeps", drifting)
    with pytest.warns(cr.FitWarning, match="imputations have not settled"):
        assert cr.fit("y ~ x", table, random_state=0).summary()["r_hat"].max() > 1.1


def test_tables_need_no_model_and_keep_the_shape_of_a_column(rng):
    x = rng.lognormal(size=2000) * (rng.random(2000) < 0.6)
    table = holed(pd.DataFrame({"x": x, "y": np.log1p(x) + rng.normal(size=2000)}), rng, "x")
    lost = table["x"].isna().to_numpy()
    given = encoded(cr.fit("y ~ x", table, missing="drop"), table)
    for completed in islice(imputations(*given, rng), 2):
        drawn = completed.rows.values[:, 0]
        np.testing.assert_array_equal(drawn[~lost], x[~lost])
        assert stats.ks_2samp(drawn[lost], x[lost]).pvalue > 0.001
        theirs, ours = (stats.spearmanr(own[lost], table["y"][lost])[0] for own in (x, drawn))
        assert abs(ours - theirs) < 3.5 * (2 / lost.sum()) ** 0.5


def test_a_margin_reaches_beyond_what_was_seen_but_not_below_a_pile(rng):
    seen = rng.lognormal(size=400) * (rng.random(400) < 0.7)
    margin = Margin.of(seen, np.ones(400))
    assert margin.values[0] == 0
    assert margin.values[-1] > 2 * seen.max()
    np.testing.assert_allclose(margin.value(margin.score(seen, rng)), seen, atol=1e-9)


def test_the_information_of_the_odds_ratio_model_is_its_curvature(rng):
    model = OddsRatioModel(np.ones(4), rng.normal(size=(4, 2)), np.ones(2), 3)
    w, weights = np.column_stack([np.ones(1500), rng.normal(size=(1500, 2))]), rng.random(1500)
    at, steps = rng.normal(size=10), 1e-3 * np.eye(10)

    def convex(p):  # the rest of minus the log posterior is linear
        logits = p[:4] + w @ p[4:].reshape(2, 3).T @ model.features.T
        return weights @ logsumexp(logits, axis=1) + model.precision @ p**2 / 2

    expected = [
        [sum(s * t * convex(at + s * a + t * b) for s in (1, -1) for t in (1, -1)) for a in steps]
        for b in steps
    ]
    found = model._information(w, np.exp(model.log_chances(w, at)), weights)
    np.testing.assert_allclose(found, np.array(expected) / 4e-6, atol=1e-3)
