import json

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import credibly as cr
from credibly.posterior.convergence import ess_of_mean

pytestmark = pytest.mark.filterwarnings("error")


def regressor(**arguments):
    return cr.LinearRegressor(**{"prior": cr.Horseshoe(), "random_state": 0} | arguments)


def classifier(**arguments):
    return cr.LinearClassifier(**{"prior": cr.Horseshoe(), "random_state": 0} | arguments)


def sparse_rows(rng, count=100, width=6):
    X = rng.normal(size=(count, width))
    return X, X[:, :2] @ [2, -1] + 0.5 * rng.normal(size=count)


def same_posterior(one, two, scale=1.0):
    for name in ("coef", "global_scale"):
        draws = [m.to_datatree()["posterior"][name].values for m in (one, two)]
        draws = (
            [np.log(d)[..., None] for d in draws]
            if name != "coef"
            else [draws[0] * scale, draws[1]]
        )
        errors = [d.var(axis=(0, 1)) / ess_of_mean(d) for d in draws]
        gap = draws[0].mean(axis=(0, 1)) - draws[1].mean(axis=(0, 1))
        assert (np.abs(gap) < 4 * np.sqrt(sum(errors))).all(), name


@pytest.mark.slow
@pytest.mark.parametrize("name", ["linear", "logistic"])
def test_long_nuts_runs_are_matched(name, reference_data):
    table = pd.read_csv(reference_data / f"horseshoe/{name}.csv")
    known = json.loads((reference_data / f"horseshoe/{name}.json").read_text())
    prior = cr.Horseshoe(global_scale=known["global_scale"], slab_scale=known["slab_scale"])
    model = regressor(noise=cr.InverseGamma(2, 1)) if name == "linear" else classifier()
    model.set_params(prior=prior, fit_intercept=False, draws=1500)
    model.fit(table.iloc[:, :-1], table["y"])
    assert np.abs((model.coef_.ravel() - known["mean"]) / known["sd"]).max() < 0.1
    np.testing.assert_allclose(model.coef_std_.ravel(), known["sd"], rtol=0.1)
    log_tau = np.log(model.to_datatree()["posterior"]["global_scale"].values)
    assert log_tau.mean() == pytest.approx(known["log_tau_mean"], abs=0.1 * log_tau.std())


def test_one_shrunk_column_matches_quadrature(rng):
    x, y = rng.normal(size=(2, 12))
    X = pd.DataFrame({"x": x / np.sqrt((x**2).mean())})
    y += 1.2 * X["x"].to_numpy()
    prior = cr.Horseshoe(global_scale=0.2, slab_scale=1.5)
    model = regressor(prior=prior, noise=2.0, fit_intercept=False, draws=1000).fit(X, y)
    v = (0.2 * np.prod(rng.standard_cauchy((2, 400_000)), axis=0)) ** 2
    variance, estimate = 4 * 1.5**2 * v / (1.5**2 + v), X["x"] @ y / 12
    shares = stats.norm(0, np.sqrt(variance + 4 / 12)).pdf(estimate)
    mean = np.average(estimate * variance / (variance + 4 / 12), weights=shares)
    error = model.coef_std_[0] / np.sqrt(model.diagnostics_.ess_bulk)
    assert model.coef_[0] == pytest.approx(mean, abs=4 * error)


@pytest.mark.slow
def test_a_wide_table_gives_up_its_few_columns(rng, tmp_path):
    X, y = sparse_rows(rng, 30, 100)
    regressor().fit(X, y).save(tmp_path / "m")
    model = cr.load(tmp_path / "m")
    assert model.shortlist().index.tolist() == ["x0", "x1"]
    assert "90% interval excludes zero" in repr(model.shortlist())
    np.testing.assert_allclose(model.coef_[:2], [2, -1], atol=0.4)
    assert np.isfinite(model.sample(X, 5, prior=True, random_state=0)).all()


def test_weights_count_as_copies_and_units_do_not_matter(rng):
    X, y = sparse_rows(rng, 30, 4)
    copies = rng.integers(0, 4, 30)
    weighted = regressor().fit(X, y, sample_weight=copies)
    units = np.array([1e6, 1e-6, 1, 1])
    moved = regressor().fit(
        (X * units + [0, 0, 1e6, 0]).repeat(copies, axis=0), 1e-6 * y.repeat(copies)
    )
    same_posterior(weighted, moved, 1e-6 / units)
    same_posterior(weighted, regressor().fit(sparse.csr_array(X), y, sample_weight=copies))


def test_weighted_classes_agree_between_the_two_kinds_of_chain(rng):
    X, y = sparse_rows(rng, 40, 3)
    y, copies = y > rng.logistic(size=40), rng.integers(1, 4, 40)
    few = classifier().fit(X, y, sample_weight=copies)
    same_posterior(few, classifier().fit(X.repeat(copies, axis=0), y.repeat(copies)))


def test_columns_left_out_of_the_horseshoe_are_not_shrunk(rng):
    X, y = sparse_rows(rng, 200)
    table = pd.DataFrame(X, columns=list("abcdef"))
    model = regressor(prior=cr.Horseshoe(columns=list("cde")), intercept_prior=cr.Flat())
    free = cr.LinearRegressor(prior=cr.Flat()).fit(table, y)
    ratios = model.fit(table, y).coef_std_ / free.coef_std_
    np.testing.assert_allclose(ratios[[0, 1, 5]], 1, atol=0.1)
    assert ratios[2:5].mean() < 0.85
    assert model.intercept_ == pytest.approx(free.intercept_, abs=0.3 * free.intercept_std_)


def test_counts_with_exposure_and_groups(rng):
    X, _ = sparse_rows(rng, 300, 4)
    table = (
        pd.DataFrame(X)
        .add_prefix("x")
        .assign(days=rng.uniform(10, 100, 300), g=np.arange(300) % 10)
    )
    y = rng.poisson(table["days"] * np.exp(0.5 * X[:, 0] - 3 + rng.normal(0, 0.5, 10)[table["g"]]))
    model = regressor(family="poisson", exposure="days", group_by="g").fit(table, y)
    assert model.coef_[0] == pytest.approx(0.5, abs=4 * model.coef_std_[0])
    assert model.intercept_ == pytest.approx(-3, abs=4 * model.intercept_std_)
    assert model.shortlist(0.99).index.tolist() == ["x0"]


def test_student_t_sets_outliers_aside(rng):
    X, y = sparse_rows(rng)
    y[:3] += 1e4
    model = regressor(family="student_t", prior=cr.ARD()).fit(X, y)
    np.testing.assert_allclose(model.coef_, [2, -1, 0, 0, 0, 0], atol=0.2)


def test_softmax_with_a_class_of_one_row(rng):
    X, y = sparse_rows(rng, 100, 3)
    y = np.append(2, y[1:] > rng.logistic(size=99))
    model = classifier().fit(X, y)
    np.testing.assert_allclose(model.coef_.sum(axis=0), 0, atol=1e-12)
    assert 0.002 < model.predict_proba(X)[:, 2].mean() < 0.03


@pytest.mark.slow
def test_separated_classes_and_one_positive_in_a_thousand(rng):
    X, _ = sparse_rows(rng, 1000, 3)
    model = classifier().fit(X[:80], X[:80, 0] > 0)
    assert 2 < model.coef_[0, 0] < 15
    assert 0 < model.predict_proba(X[:80]).min() < 0.01
    expected = classifier().fit(X, np.arange(1000) == 0).predict_proba(X)[:, 1].sum()
    assert expected == pytest.approx(1, abs=0.25)


def test_duplicate_and_constant_columns(rng):
    X, y = sparse_rows(rng, 100, 3)
    model = regressor().fit(np.column_stack([X, X[:, 0], np.ones(100)]), y)
    assert model.coef_[0] + model.coef_[3] == pytest.approx(2, abs=0.2)
    assert model.coef_[0] == pytest.approx(model.coef_[3], abs=0.4 * model.coef_std_[0])
    assert model.coef_[4] == 0
    assert regressor().fit(np.ones((100, 1)), y).intercept_ == pytest.approx(y.mean(), abs=0.05)


@pytest.mark.parametrize("slope", [2.0, 0.0])
def test_rows_without_noise_are_fitted_closely(slope, rng):
    X, _ = sparse_rows(rng, 40, 4)
    lower, upper = regressor().fit(X, 3 + slope * X[:, 0]).predict_interval(X).T
    assert (lower <= 3 + slope * X[:, 0]).all()
    assert (upper >= 3 + slope * X[:, 0]).all()
    assert (upper - lower).max() < 1e-4


def test_a_shortlist_sets_levels_against_the_commonest(rng):
    X, y = sparse_rows(rng, 300, 3)
    table = pd.DataFrame(X * [100, 1, 1], columns=list("abc")).assign(
        city=["Oslo", "Oslo", "Rome"] * 100
    )
    y += 10 * (table["city"] == "Rome")
    found = cr.LinearRegressor().fit(table, y).shortlist(0.999)
    assert found.index.tolist() == ["city[Rome] vs [Oslo]", "a", "b"]
    with pytest.raises(ValueError, match="map"):
        cr.LinearRegressor(method="map").fit(table, y).shortlist()


def test_what_cannot_work_is_refused_with_what_would(rng):
    X, y = sparse_rows(rng, 700)
    table = pd.DataFrame(X).add_prefix("x").assign(g=np.arange(700) // 2)
    for arguments, remedy in [
        ({"method": "laplace"}, "Hierarchical"),
        ({"prior": cr.ARD(), "method": "map"}, "Hierarchical"),
        ({"method": "exact"}, "mcmc"),
        ({"prior": cr.Horseshoe(expected_nonzero=7)}, "Hierarchical"),
        ({"prior": cr.Horseshoe(columns=["x11"])}, "Did you mean"),
        ({"intercept_prior": cr.Uniform(0, 1)}, "Normal"),
        ({"group_by": "g"}, "Hierarchical"),
    ]:
        with pytest.raises(ValueError, match=remedy):
            regressor(**arguments).fit(table, y)
    with pytest.raises(ValueError, match="Use fit"):
        regressor().partial_fit(X, y)
