import tracemalloc

import numpy as np
import pytest
from scipy import sparse, stats

import credibly as cr


def table(rng, rows, columns, density):
    X = sparse.random_array((rows, columns), density=density, rng=rng, format="csr")
    return X, X @ rng.normal(size=columns) + 0.3 * rng.normal(size=rows)


@pytest.mark.parametrize("shape", [(600, 10), (600, 90), (40, 300)])
@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"fit_intercept": False},
        {"prior": cr.Normal(0.1, 2), "intercept_prior": cr.Normal(1, 3), "noise": cr.HalfNormal(1)},
    ],
)
def test_it_gives_the_dense_posterior(rng, shape, arguments, monkeypatch):
    monkeypatch.setattr("credibly.inference.exact.sparse_rows.FEW_CELLS", 0)
    X, y = table(rng, *shape, 0.1)
    levels = np.eye(3)[rng.integers(0, 3, len(y))]
    awkward = [levels, 1e5 + rng.normal(size=(len(y), 1)), np.full((len(y), 1), 0.1), 0 * levels]
    X, weights = sparse.hstack([X, np.hstack(awkward)]).tocsr(), rng.uniform(0.5, 1, len(y))
    found, expected = (cr.LinearRegressor(**arguments).fit(A, y, weights) for A in (X, X.toarray()))
    new = X[:20] + sparse.random_array((20, X.shape[1]), density=0.1, rng=rng)

    assert found.log_evidence_ == pytest.approx(expected.log_evidence_, rel=1e-8)
    np.testing.assert_allclose(found.summary(), expected.summary(), rtol=1e-6, atol=1e-8)
    np.testing.assert_allclose(
        found.predict_interval(new), expected.predict_interval(new.toarray()), rtol=1e-6
    )


@pytest.mark.parametrize(
    "model",
    [
        cr.LinearRegressor(),
        pytest.param(cr.LinearClassifier(method="laplace"), marks=pytest.mark.slow),
    ],
)
def test_it_is_never_made_dense(rng, model):
    X, y = table(rng, 200_000, 400, 0.005)
    tracemalloc.start()
    model.fit(X, y > 0).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.15 * 8 * np.prod(X.shape)


@pytest.mark.slow
def test_a_wide_table_is_never_made_dense(rng, tmp_path):
    X, y = table(rng, 1000, 50_000, 0.002)
    tracemalloc.start()
    model = cr.LinearRegressor().fit(X, y)
    intervals = model.predict_interval(X[:50])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    model.save(tmp_path / "m", allow_rows=True)
    assert peak < 0.25 * 8 * np.prod(X.shape)
    np.testing.assert_array_equal(cr.load(tmp_path / "m").predict_interval(X[:50]), intervals)


def test_wide_chunks_add_up_and_draws_follow_the_posterior(rng, monkeypatch):
    monkeypatch.setattr("credibly.inference.exact.sparse_rows.FEW_CELLS", 0)
    X, y = table(rng, 150, 100, 0.1)
    model = cr.LinearRegressor()
    for end in (30, 60, 90, 120, 150):
        model.partial_fit(X[end - 30 : end], y[end - 30 : end])
        dense = cr.LinearRegressor().fit(X[:end].toarray(), y[:end])
        np.testing.assert_allclose(model.coef_, dense.coef_, atol=1e-7)
        assert cr.loo(model, X[:end], y[:end]).elpd == pytest.approx(
            cr.loo(dense, X[:end], y[:end]).elpd
        )
        draws, expected = model.sample(X[-1:], 4000, random_state=0), dense.predict_dist(X[-1:])
        assert stats.kstest(expected.cdf(draws)[:, 0], "uniform").pvalue > 0.001
