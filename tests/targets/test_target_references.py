"""Published fits of other kinds of target, and everyday tables with many zeros."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold

import credibly as cr
from credibly.posterior.convergence import ess_of_mean

AFFAIRS = "affairs ~ age + yearsmarried + religiousness + occupation + rating"
TRIPS = "trips ~ quality + ski + income + userfee + costC + costS + costH; zero ~ quality + income"
# The table, which of its published fits, the formula and the arguments.
CASES = [
    ("clotting_gamma", 0, "lot1 ~ log(u)", {"family": "gamma"}),
    ("gasoline_beta", 0, "yield ~ factor(batch, ref=10) + temp", {"family": "beta"}),
    ("wine", 0, "rating ~ temp + contact + (1 | judge)", {"family": "ordinal"}),
    ("wine", 1, "rating ~ temp + contact", {"ordered": True}),
    ("affairs_tobit", 0, AFFAIRS, {"censored": "below"}),
    ("affairs_tobit", 1, AFFAIRS, {"censored": "both"}),
    ("recreation_zinb", 0, TRIPS, {"family": "negative_binomial", "zeros": "inflated"}),
]


def source(folder, name, index=0):
    found = json.loads((folder / f"formulas/{name}.json").read_text())["references"][index]
    return pd.read_csv(folder / f"formulas/{name}.csv"), found["estimates"]


@pytest.mark.parametrize("prior", [None, cr.Flat()], ids=repr)
@pytest.mark.parametrize(("name", "index", "formula", "options"), CASES)
def test_maximum_likelihood_fits(name, index, formula, options, prior, reference_data):
    table, estimates = source(reference_data, name, index)
    if name == "affairs_tobit":
        y = table["affairs"]
        table = table.assign(below=-1 * (y == 0), both=(y >= 4) - 1 * (y == 0))
        table["affairs"] = y.clip(upper=4 if index else None)
    model = cr.fit(formula, table, prior=prior, random_state=0, **options)
    assert model.diagnostics_.ok
    draws = model._posterior.traces()
    for (label, ours), (key, theirs) in zip(draws.items(), estimates.items(), strict=False):
        if key == "(phi)":  # which 12 coefficients on 32 rows inflate by about 32/20
            assert ours.mean() == pytest.approx(theirs["estimate"] * 20 / 32, rel=0.1)
            continue
        ours = np.log(ours) if key.startswith("Log") else ours
        # Maximum likelihood allows no degrees of freedom, so its scales are the smaller.
        assert (
            abs(ours.mean() - theirs["estimate"])
            < (0.6 + 0.4 * key.startswith("Log")) * theirs["se"]
        ), label
        assert 0.9 < ours.std() / theirs["se"] < 1.4, label


@pytest.mark.slow
def test_fits_by_brms(reference_data):
    herds, estimates = source(reference_data, "cbpp")
    model = cr.fit("incidence ~ factor(period) + (1 | herd)", herds, trials="size", random_state=0)
    found = [(model, estimates, ["group_scale[herd]", *model.summary().index[:4]])]
    kidney, estimates = source(reference_data, "kidney")
    formula = 'time ~ age*factor(sex, ref="male") + factor(disease, ref="other") + (age | patient)'
    priors = {"prior": cr.Normal(scale=5), "group_prior": cr.HalfCauchy(2), "random_state": 0}
    model = cr.fit(formula, kidney, family="lognormal", censored="censored", **priors)
    labels = ["group_scale[patient]", "group_scale[patient, age]"]
    labels += ["group_correlation[patient, intercept, age]", "intercept", "age", "sex[female]"]
    labels += ["disease[GN]", "disease[AN]", "disease[PKD]", "age:sex[female]", "noise_scale"]
    for model, estimates, labels in [*found, (model, estimates, labels)]:  # noqa: B020
        assert model.diagnostics_.ok
        for label, theirs in zip(labels, estimates.values(), strict=True):
            ours = model.summary().loc[label]  # theirs have two decimals, and other priors
            assert abs(ours["mean"] - theirs["mean"]) < 0.25 * theirs["sd"] + 0.005, label
            assert abs(ours["sd"] - theirs["sd"]) < 0.2 * theirs["sd"] + 0.005, label


def test_eight_schools_in_monte_carlo_errors(reference_data):
    table, estimates = source(reference_data, "eight_schools")
    priors = {"intercept_prior": cr.Normal(scale=5), "group_prior": cr.HalfCauchy(5)}
    model = cr.fit("y ~ 1 + (1 | school)", table, se="sigma", random_state=0, **priors)
    assert model.diagnostics_.ok
    draws = model.to_datatree().posterior
    mu, tau = draws["intercept"].values[..., None], draws["group_scale"].values
    ours = np.dstack([mu + draws["group_effect[school]"].values[..., 0], mu, tau])
    theirs = pd.DataFrame(estimates).T
    error = np.hypot(ours.std(axis=(0, 1)) / ess_of_mean(ours) ** 0.5, theirs["mcse_mean"])
    assert (np.abs(ours.mean(axis=(0, 1)) - theirs["mean"]) < 4 * error).all()
    squares = ours**2  # the reference has 10,000 draws
    error = squares.std(axis=(0, 1)) * np.sqrt(1 / ess_of_mean(squares) + 1e-4)
    assert (np.abs(squares.mean(axis=(0, 1)) - theirs["mean_square"]) < 4 * error).all()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["LinearRegressor", "NetworkRegressor", "formula"])
@pytest.mark.parametrize(
    ("name", "family"), [("doctor_visits", "negative_binomial"), ("medical_spending", "gamma")]
)
def test_tables_with_many_zeros(name, family, kind, reference_data, request):
    if (name, kind) == ("doctor_visits", "formula"):
        reason = "A quarter too high: the truncated counts are not log-linear in `reduced`."
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    table = pd.read_csv(reference_data / f"mixed/{name}.csv").sample(frac=1, random_state=0)
    y = table.iloc[:, -1]
    options = {"family": family, "zeros": "hurdle", "random_state": 0}
    means, zeros = np.empty((2, len(table)))
    for train, test in KFold(5).split(table):
        if kind == "formula":
            model = cr.fit(f"{y.name} ~ .; zero ~ .", table.iloc[train], **options)
        else:
            model = getattr(cr, kind)(**options).fit(table.iloc[train, :-1], y.iloc[train])
        predicted = model.predict_dist(table.iloc[test])
        means[test], zeros[test] = predicted.mean(), predicted.cdf(0)
        assert predicted.interval(0.99)[0].min() >= 0
    print(f"{name}, {kind}: mean {means.mean():.3g} for {y.mean():.3g} ± {y.sem():.2g},")
    print(f"zeros {zeros.mean():.1%} for {(y == 0).mean():.1%}")
    assert abs(means.mean() - y.mean()) < max(0.1 * y.mean(), 2 * y.sem())
    assert abs(zeros.mean() - (y == 0).mean()) < 3 * (y == 0).sem()
