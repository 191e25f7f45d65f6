import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import credibly as cr

# scikit-learn 1.10 renames C, and the versions before it know no other name.
pytestmark = [
    pytest.mark.filterwarnings("error"),
    pytest.mark.filterwarnings("ignore::credibly.EffectWarning"),
    pytest.mark.filterwarnings("ignore:'C' was deprecated:FutureWarning"),
]
rough = pytest.mark.filterwarnings("ignore:Laplace's approximation is poor")


def rows(rng, count=400, classes=2, width=3):
    X = rng.normal(size=(count, width)) + 1
    logits = (X[:, :3] - 1) @ rng.normal(size=(3, classes))
    return X, (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)


def laplace(**arguments):
    return cr.LinearClassifier(method="laplace", random_state=0, **arguments)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(("classes", "width"), [(2, 3), (4, 3), (2, 90), (3, 90)])
def test_map_is_scikit_learns_logistic_regression(classes, width, form, rng):
    X, y = rows(rng, 60, classes, width)
    X *= X > 0.5
    model = cr.LinearClassifier(
        method="map", prior=cr.Normal.from_penalty(0.7), intercept_prior=cr.Flat()
    ).fit(form(X), y)
    theirs = LogisticRegression(C=1 / 1.4, tol=1e-12, solver="newton-cholesky").fit(X, y)
    np.testing.assert_allclose(model.coef_, theirs.coef_, atol=1e-5)
    np.testing.assert_allclose(model.predict_proba(form(X)), theirs.predict_proba(X), atol=1e-5)
    assert np.isnan(model.coef_std_).all()
    assert model.summary()["sd"].isna().all()


@rough
@pytest.mark.parametrize("width", [3, 50])
def test_the_covariance_is_the_dense_formulas(width, rng, tmp_path):
    X, y = rows(rng, 30, width=width)
    scale = rng.uniform(0.1, 0.3, width)
    laplace(prior=cr.Normal(0.05, scale), intercept_prior=cr.Normal(1, 2)).fit(X, y).save(
        tmp_path / "m", allow_rows=True
    )
    model, design = cr.load(tmp_path / "m"), np.column_stack([np.ones(30), X])
    p, precision = expit(design @ model.posterior_mean_), np.append(2, scale) ** -2.0
    pull = precision * (model.posterior_mean_ - [1, *[0.05] * width])
    np.testing.assert_allclose(design.T @ (y - p), pull, atol=1e-4)
    covariance = np.linalg.inv(design.T * p * (1 - p) @ design + np.diag(precision))
    np.testing.assert_allclose(model.posterior_cov_, covariance, atol=1e-9)
    np.testing.assert_allclose(model.summary()["sd"], np.sqrt(covariance.diagonal()))
    drawn = model.to_datatree()["posterior"]["coef"].std(("chain", "draw"))
    np.testing.assert_allclose(drawn, model.coef_std_[0], rtol=0.14)


def test_laplace_says_when_it_is_poor(rng):
    X, y = rows(rng)
    assert laplace().fit(X, y).diagnostics_.pareto_k < 0.7
    X = rng.normal(size=(30, 8))
    with pytest.warns(cr.FitWarning, match='method="mcmc"'):
        laplace(prior=cr.Normal()).fit(X, X[:, 0] > 0)


def test_units_do_not_matter(rng):
    X, y = rows(rng)
    moved = X * [1e6, 1e-6, 1] + [0, 0, 1e6]
    expected = laplace().fit(X, y).predict_proba(X)
    for form in (np.array, sparse.csr_array):
        found = laplace().fit(form(moved), y).predict_proba(form(moved))
        np.testing.assert_allclose(found, expected, atol=1e-6)
    for family, target in (("student_t", X[:, 0] + rng.standard_t(4, len(y))),):
        model = cr.LinearRegressor(family=family, method="laplace", random_state=0)
        expected = model.fit(X, target).predict_interval(X[:5])
        for factor in (1e-6, 1e6):
            found = model.fit(moved, factor * target).predict_interval(moved[:5])
            np.testing.assert_allclose(found / factor, expected, atol=1e-3)


@pytest.mark.parametrize("family", ["student_t", "negative_binomial"])
def test_a_weight_is_so_many_copies(family, rng):
    X, _ = rows(rng, 200)
    y, copies = rng.negative_binomial(3, expit(-X[:, 0] / 2)), rng.integers(0, 4, 200)
    model = cr.LinearRegressor(family=family, method="laplace", random_state=0)
    expected = model.fit(X.repeat(copies, axis=0), y.repeat(copies)).summary()
    pd.testing.assert_frame_equal(model.fit(X, y, copies).summary(), expected, rtol=1e-3)


@rough
@pytest.mark.parametrize("kind", ["softmax", "gaussian", "student_t", "negative_binomial"])
def test_chunks_that_bring_new_columns_and_groups_come_close_to_one_fit(kind, rng, tmp_path):
    late = np.arange(3000) >= 1000
    X = pd.DataFrame(
        {
            "x": rng.normal(size=3000) + late,
            "so_far_constant": late * rng.normal(size=3000),
            "c": np.where(late & (rng.random(3000) < 0.3), "a", rng.choice(["b", "c"], 3000)),
            "g": rng.integers(np.where(late, 0, 10), 20),
            "h": rng.integers(0, 12, 3000),
        }
    )
    eta = X["x"] / 2 + X["so_far_constant"] / 3 + (X["c"] == "a") + np.sin(X["g"]) / 2
    X.loc[late & (rng.random(3000) < 0.1), "x"] = np.nan
    y = eta + rng.standard_t(8, 3000)
    if kind == "softmax":
        model, y = laplace(group_by=["g", "h"]), np.digitize(y, [0, 1])
    else:
        model = cr.LinearRegressor(
            family=kind, group_by=["g", "h"], method="laplace", random_state=0
        )
        y = rng.negative_binomial(3, expit(-eta)) if kind == "negative_binomial" else y
    for start in (0, 1000, 2000):
        model.partial_fit(X[start : start + 1000], y[start : start + 1000]).save(tmp_path / "m")
        model = cr.load(tmp_path / "m")
    assert "approximate" in " ".join(model.notes_)
    found, expected = model.summary(), model.fit(X, y).summary().dropna()
    found = found.loc[expected.index]
    distance = ((found["mean"] - expected["mean"]) / expected["sd"]).abs()
    assert distance.drop("degrees_of_freedom", errors="ignore").max() < (
        0.01 if kind == "gaussian" else 0.5
    )
    np.testing.assert_allclose(found["sd"][:6], expected["sd"][:6], rtol=0.05)


def test_an_update_after_sampling_goes_through_laplace_and_says_so(rng):
    X, y = rows(rng, 1000)
    model = cr.LinearClassifier(random_state=0).fit(X[:500], y[:500]).partial_fit(X[500:], y[500:])
    assert model.method_ == "laplace"
    assert "draws were replaced" in model.notes_[-1]
    whole = laplace().fit(X, y)
    assert (np.abs(model.coef_ - whole.coef_) < 0.2 * whole.coef_std_).all()
