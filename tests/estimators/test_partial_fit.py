import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import credibly as cr


def table(seed, rows=60):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": rng.normal(1000, 5, rows),
            "age": rng.normal(size=rows),
            "city": [*rng.choice(["Oslo", "Rome"], rows - 10), *["Bern", "Oslo"] * 5],
            "dose": np.where(np.arange(rows) < 30, 2.0, rng.random(rows)),
        }
    )
    y = 0.3 * X["size"] + X["age"] + (X["city"] == "Bern") + rng.normal(size=rows)
    X.loc[[0, 1, 25, 55], "age"] = np.nan
    X.loc[[40, 52], "size"] = np.nan
    X.loc[[0, 33], "city"] = None
    return X, y, rng.integers(1, 4, rows)


PRIORS = [
    {},
    {"prior": cr.Flat()},
    {"fit_intercept": False},
    {"prior": cr.Normal(mean=1, scale={"age": 2}), "noise": cr.HalfCauchy(1)},
    {"prior": cr.NormalInverseGamma(0, 2, 3, 2), "intercept_prior": cr.Normal(0, 100)},
]


@given(st.integers(0, 100), st.sets(st.integers(1, 59), max_size=5), st.sampled_from(PRIORS))
def test_any_split_gives_one_fit(seed, cuts, arguments):
    X, y, weights = table(seed)
    whole, chunked = (
        cr.LinearRegressor(**arguments).fit(X, y, weights),
        cr.LinearRegressor(**arguments),
    )
    with warnings.catch_warnings(action="ignore", category=cr.FitWarning):
        for rows in np.split(np.arange(60), sorted(cuts)):
            chunked.partial_fit(X.iloc[rows], y.iloc[rows], weights[rows])

    assert chunked.coef_names_ == whole.coef_names_
    assert chunked.notes_ == whole.notes_
    pd.testing.assert_frame_equal(chunked.summary(), whole.summary(), rtol=1e-8, atol=1e-9)
    np.testing.assert_allclose(chunked.predict_interval(X), whole.predict_interval(X), rtol=1e-9)
    np.testing.assert_allclose(chunked._fitted.fingerprint, whole._fitted.fingerprint, rtol=1e-10)
    evidences = [getattr(model, "log_evidence_", 0) for model in (chunked, whole)]
    assert evidences[0] == pytest.approx(evidences[1], abs=1e-8)


def test_a_basis_is_fixed_by_the_first_chunk(rng):
    X = rng.uniform(0, 6, (90, 1))
    y = np.sin(X[:, 0]) + 0.1 * rng.normal(size=90)
    X[[3, 50, 80]] = np.nan
    one, two = (cr.LinearRegressor(basis=cr.Spline(5)).fit(X[:30], y[:30]) for _ in range(2))
    one.partial_fit(X[30:], y[30:])
    two.partial_fit(X[60:], y[60:]).partial_fit(X[30:60], y[30:60])
    np.testing.assert_allclose(one.predict_interval(X), two.predict_interval(X), atol=1e-9)


def test_evidences_add_up_under_a_fixed_prior(rng):
    X, y = rng.normal(size=(12, 2)), rng.normal(size=12)
    model = cr.LinearRegressor(prior=cr.NormalInverseGamma(0, 1, 2, 1), fit_intercept=False)
    total = model.fit(X[:4], y[:4]).log_evidence_
    for row in range(4, 12):
        total += model.predict_dist(X[[row]]).logpdf(y[row])[0]
        model.partial_fit(X[[row]], y[[row]])
    assert model.log_evidence_ == pytest.approx(total, abs=1e-9)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda X, y: (X.assign(age=np.inf), y),
        lambda X, y: (X.assign(age="old"), y),
        lambda X, y: (X.drop(columns="size"), y),
        lambda X, y: (X, y.where(y.index != 55)),
    ],
)
def test_a_chunk_that_fails_changes_nothing(spoil):
    X, y, _ = table(0)
    model = cr.LinearRegressor().fit(X[:45], y[:45])
    before = pickle.dumps(model)
    with pytest.raises(cr.DataError):
        model.partial_fit(*spoil(X[45:], y[45:]))
    assert pickle.dumps(model) == before


def test_a_flat_prior_waits_for_enough_rows(rng):
    X, y = rng.normal(size=(20, 4)), rng.normal(size=20)
    with pytest.warns(cr.FitWarning, match="can't predict yet"):
        model = cr.LinearRegressor(prior=cr.Flat()).partial_fit(X[:2], y[:2])
    with pytest.raises(ValueError, match="improper"):
        model.predict(X)
    assert model.partial_fit(X[2:], y[2:]).diagnostics_.ok


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_rows_that_were_learnt_never_count_twice(family):
    X, y, _ = table(0)
    y, model = y.round(), cr.LinearRegressor(family=family, method="laplace", random_state=0)
    model.fit(X[:30], y[:30])
    for new, old in [(slice(30, 45), slice(29, None, -1)), (slice(45, 60), slice(30, 45))]:
        before = model.partial_fit(X[new], y[new])._fitted
        for rows in (old, slice(new.stop)):
            with pytest.warns(cr.FitWarning, match="already learnt"):
                model.partial_fit(X[rows], y[rows])
        assert model._fitted is before
    assert model._fitted.target.weight == 60


@pytest.mark.parametrize(
    ("x", "y"),
    [([1], [1]), ([0, 1] * 20, [0, 0, 1, 1] * 10), (range(8), [0, 0, 0, 1, 0, 1, 1, 1])],
)
def test_chunks_that_may_well_be_alike_all_count(x, y):
    model = cr.LinearClassifier(method="map")
    for _ in range(3):
        model.partial_fit(np.c_[list(x)], y, classes=[0, 1])
    assert model._fitted.target.weight == 3 * len(y)


def rare_events(rng, rows):
    x = rng.normal(size=(rows, 1))
    return x, 1 * (rng.logistic(size=rows) < x[:, 0] - 2)


@pytest.mark.filterwarnings("ignore::credibly.FitWarning")
@pytest.mark.parametrize(
    ("fair", "cuts"),
    [(500, [500, 2500]), (500, range(500, 3000, 50)), (0, [1500])],
    ids=["controls, then cases", "in small chunks", "no case at first"],
)
def test_rows_sorted_by_their_class_are_refused_before_they_bias(fair, cuts, rng):
    X, y = rare_events(rng, 3000)
    order = np.append(np.arange(fair), fair + np.argsort(y[fair:], kind="stable"))
    options = {"prior": cr.Weak(), "method": "laplace", "draws": 20, "random_state": 0}
    model, learnt, message = cr.LinearClassifier(**options), 0, ""
    try:
        for chunk in np.split(order, cuts):
            model.partial_fit(X[chunk], y[chunk], classes=[0, 1])
            learnt += len(chunk)
    except cr.DataError as error:
        message = str(error)
    assert "sorted by its target" in message
    if fair:
        right = cr.LinearClassifier(**options).fit(X[order[:learnt]], y[order[:learnt]]).summary()
        assert ((model.summary()["mean"] - right["mean"]).abs() < 0.5 * right["sd"]).all()


@pytest.mark.filterwarnings("ignore::credibly.FitWarning")
@pytest.mark.parametrize("by_input", [False, True])
def test_rows_that_follow_one_model_are_taken(by_input, rng, tmp_path):
    X, y = rare_events(rng, 3000)
    order = np.argsort(X[:, 0]) if by_input else np.arange(3000)
    options = {"prior": cr.Weak(), "method": "laplace", "draws": 20, "random_state": 0}
    model = cr.LinearClassifier(**options)
    for chunk in np.split(order, range(600, 3000, 300)):
        model.partial_fit(X[chunk], y[chunk]).save(tmp_path / "model")
        model = cr.load(tmp_path / "model")
    right = cr.LinearClassifier(**options).fit(X, y).summary()
    assert ((model.summary()["mean"] - right["mean"]).abs() < 0.5 * right["sd"]).all()
