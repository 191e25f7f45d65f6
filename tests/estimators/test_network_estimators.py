import ctypes
import gc
import mmap
import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.utils.estimator_checks import parametrize_with_checks

import credibly as cr
from credibly.network import spec

SHORT = {"chains": 2, "warmup": 600, "draws": 25, "random_state": 0}
CITIES = {"Oslo": -2.0, "Rome": 0.0, "Lima": 2.0}


def table(size, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "price": rng.normal(500, 100, size),
            "bend": rng.uniform(-2, 2, size),
            "idle": rng.normal(size=size),
            "city": rng.choice(list(CITIES), size),
        }
    )
    truth = 0.02 * (X.price - 500) + X.bend**2 + X.city.map(CITIES).astype(float)
    return X, truth.to_numpy() + 0.5 * rng.normal(size=size), truth.to_numpy()


@pytest.fixture(scope="module")
def model():
    return cr.NetworkRegressor(random_state=0, chains=2).fit(*table(250, 0)[:2])


def test_predictions_are_accurate_and_calibrated(model):
    X, y, truth = table(1000, 1)
    lower, upper = model.predict_interval(X).T
    assert model.diagnostics_.ok
    assert model.method_ == "mcmc"
    assert np.sqrt(np.mean((model.predict(X) - truth) ** 2)) < 0.25
    assert np.mean((lower < y) & (y < upper)) == pytest.approx(0.9, abs=0.05)


def test_summary_gives_effects_in_the_users_units(model):
    summary = model.summary()
    assert abs(summary.loc["price", "mean"] - 0.02) < 4 * summary.loc["price", "sd"] < 0.004
    assert abs(summary.loc["idle", "mean"]) < 4 * summary.loc["idle", "sd"]
    between = summary.loc["city[Lima]", "mean"] - summary.loc["city[Oslo]", "mean"]
    assert between == pytest.approx(4, abs=0.3)
    variances = np.array([4, 64 / 45, 0, 8 / 3])
    importance = summary.loc[["price", "bend", "idle", "city[Oslo]"], "importance"]
    np.testing.assert_allclose(importance, variances / variances.sum(), atol=0.08)


@pytest.mark.parametrize(
    ("cell", "flag"),
    [
        ({"city": "Kyiv"}, "new_category"),
        ({"price": np.nan}, "missing_input"),
        ({"bend": 5.0}, "outside_range"),
    ],
)
def test_the_unknown_widens_the_interval(model, cell, flag):
    X = table(20, 2)[0]
    unusual = model.predict_dist(X.assign(**cell))
    assert unusual.flags[flag].all()
    assert np.all(unusual.std() > 2 * model.predict_dist(X).std())


def test_a_far_row_gets_a_wide_but_sane_interval(model):
    lower, upper = model.predict_interval(table(1, 2)[0].assign(price=5500.0))[0]
    assert -1000 < lower < 100 < upper < 1000


def test_a_rows_answer_does_not_depend_on_its_neighbours(model):
    X = table(700, 3)[0]
    X.loc[5, ["city", "price"]] = ["Kyiv", 2000.0]
    X.loc[6, "bend"] = np.nan
    together = model.predict_interval(X)
    for row in (5, 6, 699):
        np.testing.assert_allclose(
            model.predict_interval(X.loc[[row]])[0], together[row], rtol=1e-9
        )


def test_a_fresh_process_predicts_the_same_without_jax(model, tmp_path):
    X = table(5, 4)[0]
    model.save(tmp_path / "m.credibly")
    X.to_pickle(tmp_path / "X.pickle")
    script = (
        "import sys, numpy, pandas, credibly\n"
        "model = credibly.load('m.credibly'); model.summary()\n"
        "numpy.save('found.npy', model.predict_interval(pandas.read_pickle('X.pickle')))\n"
        "assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_allclose(
        np.load(tmp_path / "found.npy"), model.predict_interval(X), rtol=1e-12
    )


def test_draws_export_and_the_prior_is_wider(model):
    X, y, _ = table(6, 5)
    tree = model.to_datatree(X, y)
    assert tree["posterior"]["weights_0"].shape == (2, 100, 16, 6)
    pointwise = np.log(np.exp(tree["log_likelihood"]["y"]).mean(("chain", "draw")))
    np.testing.assert_allclose(pointwise, model.predict_dist(X).logpdf(y))
    prior, posterior = (model.sample(X, 200, prior=p, random_state=0) for p in (True, False))
    assert np.all(prior.std(axis=0) > 3 * posterior.std(axis=0))


@pytest.mark.filterwarnings("ignore::credibly.FitWarning")
def test_the_result_depends_on_the_seed_and_not_on_n_jobs_or_row_order():
    X, y, _ = table(60, 0)
    fits = [
        cr.NetworkRegressor(**SHORT | options).fit(X[::step], y[::step]).predict(X)
        for options, step in [
            ({"n_jobs": 1}, 1),
            ({"n_jobs": 2}, 1),
            ({}, -1),
            ({"random_state": 1}, 1),
        ]
    ]
    np.testing.assert_array_equal(fits[0], fits[1])
    np.testing.assert_array_equal(fits[0], fits[2])
    assert not np.array_equal(fits[0], fits[3])


@pytest.mark.parametrize("classes", [2, 3])
def test_class_probabilities_are_recovered(classes, rng):
    X = rng.normal(size=(1500, 3))
    logits = np.column_stack([np.zeros(1500), 2 * X[:, 0] * X[:, 1], 2 * X[:, 0]])[:, :classes]
    truth = softmax(logits, axis=1)
    y = np.array(["a", "b", "c"])[(rng.random((1500, 1)) > truth.cumsum(axis=1)).sum(axis=1)]
    model = cr.NetworkClassifier(**SHORT).fit(X[:500], y[:500])
    # What 500 rows leave unknown, and its Monte Carlo sd, over the seeds of a run this short.
    usual, monte_carlo_sd = {2: (0.061, 0.004), 3: (0.046, 0.002)}[classes]
    assert np.abs(model.predict_proba(X[500:]) - truth[500:]).mean() < usual + 4 * monte_carlo_sd
    assert model.summary().importance["x2"] < 0.05
    assert ("class" in model.summary()) == (classes > 2)


def test_separated_classes_stay_short_of_certainty():
    X = np.linspace(-1, 1, 40)[:, None]
    probabilities = cr.NetworkClassifier(**SHORT).fit(X, X[:, 0] > 0).predict_proba(X)[:, 1]
    assert np.all((probabilities > 0.5) == (X[:, 0] > 0))
    assert np.all((probabilities > 1e-9) & (probabilities < 1 - 1e-9))


def test_counts_scale_with_their_exposure(rng):
    X = pd.DataFrame({"x": rng.normal(size=400), "years": rng.uniform(1, 50, 400)})
    mean = X.years * 2 * expit(2 * X.x)
    model = cr.NetworkRegressor(family="poisson", exposure="years", **SHORT).fit(
        X, rng.poisson(mean)
    )
    assert np.median(np.abs(model.predict(X) / mean - 1)) < 0.05
    np.testing.assert_allclose(model.predict(X.assign(years=2 * X.years)), 2 * model.predict(X))


def test_a_known_noise_is_in_the_targets_units():
    X, y, _ = table(100, 0)
    model = cr.NetworkRegressor(hidden=(), family="gaussian", noise=70.0, **SHORT).fit(X, 100 * y)
    np.testing.assert_allclose(model.predict_dist(X).noise_std(), 70)


def test_a_constant_target_gives_finite_answers():
    X = table(30, 0)[0]
    model = cr.NetworkRegressor(**SHORT).fit(X, np.full(30, 7.0))
    np.testing.assert_allclose(model.predict_interval(X), 7, atol=1e-4)


def test_too_few_draws_are_reported():
    with pytest.warns(cr.FitWarning, match="too few"):
        cr.NetworkRegressor(chains=1, warmup=0, draws=2).fit(*table(30, 0)[:2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hidden": (8, 0)}, "hidden"),
        ({"hidden": "wide"}, "hidden"),
        ({"activation": "swish"}, "'silu'"),
        ({"method": "exact"}, "'mcmc'"),
        ({"prior": cr.Flat()}, "Normal, Hierarchical, ARD or Horseshoe"),
        ({"prior": cr.Horseshoe(columns="prize")}, "Did you mean 'price'"),
        ({"noise": -1}, "not negative"),
        ({"noise": 1, "varying_noise": True}, "can't vary"),
        ({"noise": 1, "family": "poisson"}, "no noise scale"),
        ({"warp": "log"}, "'auto'"),
        ({"bias": "no"}, "True or False"),
        ({"method": "laplace", "prior": cr.Horseshoe()}, 'Use method="mcmc"'),
        ({"method": "map", "device": "gpu"}, "can't use a GPU"),
        ({"device": "cuda"}, "'gpu'"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        cr.NetworkRegressor(**options).fit(*table(10, 0)[:2])


def test_a_gpu_that_is_not_there_is_a_clear_error():
    import jax

    if jax.default_backend() == "gpu":
        pytest.skip("this machine has a GPU")
    with pytest.raises(ValueError, match=r"no GPU.*credibly\[cuda\]"):
        cr.NetworkRegressor(device="gpu").fit(*table(10, 0)[:2])


def test_a_sampled_network_has_a_basis_but_no_one_set_of_weights(model):
    X, _, truth = table(300, 6)
    basis = np.column_stack([model.hidden_features(X), np.ones(300)])
    assert basis.shape == (300, 17)
    assert np.std(truth - basis @ np.linalg.lstsq(basis, truth)[0]) < 0.25
    assert not hasattr(model, "coefs_")


def test_auto_takes_minibatches_on_many_rows(monkeypatch):
    monkeypatch.setattr(spec, "MINIBATCH_ROWS", 4000)
    model = cr.NetworkRegressor(chains=2, warmup=1500, draws=20, random_state=0, hidden=(16, 16))
    X, y, truth = table(5000, 0)
    predictive = model.fit(X[:4000], y[:4000]).predict_dist(X[4000:])
    assert model.method_ == "minibatch"
    assert np.std(predictive.mean() - truth[4000:]) < 0.1
    assert np.mean(np.abs(predictive.cdf(y[4000:]) - 0.5) < 0.45) == pytest.approx(0.9, abs=0.04)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::credibly.FitWarning")
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="reads /proc, after malloc_trim")
def test_fits_in_a_loop_neither_compile_nor_grow(monkeypatch):
    from credibly.network.inference import program

    def megabytes_after(sizes):
        for size in sizes:
            cr.NetworkRegressor(chains=2, warmup=100, draws=5).fit(*table(size, size)[:2])
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)  # freed memory would count until malloc gives it back
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 1e6

    before = megabytes_after(range(900, 400, -50))
    monkeypatch.setattr(program, "_compile", lambda *_: pytest.fail("It compiled again."))
    assert megabytes_after(range(100, 850, 15)) - before < 20


@pytest.mark.slow
def test_a_second_command_finds_its_program_on_disk(tmp_path):
    X, y, _ = table(80, 0)
    X.assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    command = [sys.executable, "-m", "credibly", "fit", "t.csv", "--target=y", "--model=network"]
    variables = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "JAX_LOG_COMPILES": "1"}
    variables["JAX_EXPLAIN_CACHE_MISSES"] = "1"
    first, second = (
        subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, check=True).stderr
        for _ in range(2)
    )
    assert first.count(b"PERSISTENT COMPILATION CACHE MISS") == 1  # for all rows and every fold
    assert b"PERSISTENT COMPILATION CACHE MISS" not in second


TINY = {"hidden": 4, "chains": 1, "warmup": 120, "draws": 5}


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::credibly.FitWarning")
@parametrize_with_checks([cr.NetworkRegressor(**TINY), cr.NetworkClassifier(**TINY)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)
