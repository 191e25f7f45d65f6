"""Many groups: the collapsed sampler, the sparse factor, and the model file."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import credibly as cr
from credibly.inference.glm import crossed, leads, methods
from credibly.inference.glm.arrow import Arrow
from credibly.inference.glm.latent import Precision
from credibly.posterior.convergence import ess_of_mean

# Errors are judged by the effective draws, however few those are.
pytestmark = pytest.mark.filterwarnings("ignore:The chains have not converged")

FORMULA = "y ~ x + (1 | a) + (1 | b) + (1 | c)"


def simulated(rng, rows=36, levels=(9, 6, 3), sds=(1.0, 0.0, 0.7)):
    """c holds b, and a crosses both."""
    a, b = (rng.permutation(rows) % count for count in levels[:2])
    table = pd.DataFrame({"a": a, "b": b, "c": b % levels[2], "x": rng.normal(size=rows)})
    groups = sum(sd * rng.normal(size=rows)[table[g]] for g, sd in zip("abc", sds, strict=True))
    return table.assign(y=1 + table["x"] + groups + 0.5 * rng.normal(size=rows))


@pytest.fixture
def collapsed(monkeypatch):
    """Even on a small table, with a and b as its large groupings. It counts its steps."""
    steps, step = [], crossed.CollapsedGroups.step
    monkeypatch.setattr(methods, "CHEAP", 0)
    monkeypatch.setattr(crossed, "SMALL", 4)
    monkeypatch.setattr(crossed.CollapsedGroups, "step", lambda *a: steps.append(1) or step(*a))
    return steps


def mean_and_error(model, name):
    draws = model._posterior.traces()[name]
    return draws.mean(), draws.std() / np.sqrt(ess_of_mean(draws[..., None])[0])


@pytest.mark.parametrize("levels", [(9, 6, 3), (12, 6, 3)], ids=["crossed", "nested"])
def test_the_posterior_matches_quadrature(collapsed, levels):
    table = simulated(np.random.default_rng(0), levels=levels)
    table["b"] = table["a"] % 6 if levels[0] == 12 else table["b"]
    weights, half = 1 + np.arange(36) % 2, cr.HalfNormal(1)
    priors = {"prior": cr.Normal(scale=2), "intercept_prior": cr.Normal(scale=3), "noise": half}
    effort = {"chains": 24, "draws": 400, "random_state": 0, "sample_weight": weights}
    model = cr.fit(FORMULA, table, group_prior=half, **priors, **effort)
    assert collapsed

    # Sobol's points among the priors' quantiles, with a dense covariance of y at each.
    sds = stats.halfnorm.ppf(stats.qmc.Sobol(4, seed=0).random(2**15))
    x, y = table["x"].to_numpy(), table["y"].to_numpy()
    parts = [*(np.equal.outer(*[table[g].to_numpy()] * 2) for g in "abc"), np.diag(1 / weights)]
    covariance = 9 + 4 * np.outer(x, x) + np.tensordot(sds**2, parts, 1)
    solved = np.linalg.solve(covariance, y[:, None])[..., 0]
    logs = -0.5 * (solved @ y + np.linalg.slogdet(covariance)[1])
    logs -= (weights - 1).sum() * np.log(sds[:, 3])  # each copy of a row tells of the noise
    names = ["group_scale[a]", "group_scale[b]", "group_scale[c]", "noise_scale", "x"]
    for name, values in zip(names, [*sds.T, 4 * solved @ x], strict=True):
        mean, error = mean_and_error(model, name)
        assert abs(mean - np.average(values, weights=np.exp(logs - logs.max()))) < 4 * error, name


@pytest.mark.parametrize(
    "options",
    [{"prior": cr.Hierarchical()}, {"noise": 0.6}, {"prior": cr.NormalInverseGamma(0, 1, 2, 2)}],
    ids=repr,
)
def test_it_agrees_with_block_updates(request, options):
    table = simulated(np.random.default_rng(1))
    blocks = cr.fit(FORMULA, table, random_state=0, **options)
    steps = request.getfixturevalue("collapsed")
    model = cr.fit(FORMULA, table, random_state=0, chains=16, draws=300, **options)
    assert steps
    for name in blocks.summary().index:
        (ours, error), (theirs, its_error) = (mean_and_error(m, name) for m in (model, blocks))
        assert abs(ours - theirs) < 4 * np.hypot(error, its_error), name


def test_nesting_is_found_from_the_rows(rng, collapsed):
    """With so little noise, a step in one grouping alone would hardly move."""
    a = rng.permutation(2400) % 600
    table = pd.DataFrame({"a": a, "b": a // 3, "y": rng.normal(size=600)[a]})
    table["y"] += 2 * rng.normal(size=200)[a // 3] + 0.01 * rng.normal(size=2400)
    model = cr.fit("y ~ (1 | b) + (1 | a)", table, random_state=0)
    assert model.diagnostics_.ok
    assert model.diagnostics_.draws <= len(collapsed) < 700
    found = model.summary().loc[["group_scale[a]", "group_scale[b]"]]
    assert (np.abs(found["mean"] - [1, 2]) < 3 * found["sd"]).all()


def test_threads_change_nothing_and_little_noise_is_found(rng, collapsed, monkeypatch):
    monkeypatch.setattr(crossed, "THREAD_CELLS", 0)
    table = simulated(rng, 400, (40, 10, 2), (1, 0, 0))
    table["y"] = 1e6 + table["x"] + np.sin(table["a"]) + 1e-4 * rng.normal(size=400)
    effort = {"random_state": 0, "draws": 50}
    with pytest.warns(cr.FitWarning):
        one, two = (cr.fit(FORMULA, table, n_jobs=k, **effort).summary() for k in (1, 2))
    pd.testing.assert_frame_equal(one, two)
    assert one.loc["noise_scale", "mean"] == pytest.approx(1e-4, rel=0.15)


def test_collinear_columns_under_a_flat_prior_are_refused(rng, collapsed):
    table = simulated(rng).eval("z = 2 * x")
    with pytest.raises(ValueError, match=r"improper|collinear"):
        cr.LinearRegressor(prior=cr.Flat(), group_by="a").fit(table[["a", "x", "z"]], table["y"])


@pytest.mark.parametrize("width", [1, 2])
@pytest.mark.parametrize("most_pairs", [0, 10**6])
def test_a_sparse_border_gives_the_factor_of_a_dense_one(rng, monkeypatch, width, most_pairs):
    monkeypatch.setattr(leads, "MOST_PAIRS", most_pairs)
    roots = rng.normal(size=(7, width, width))
    head = leads.BlockDiagonal((roots @ roots.mT + np.eye(width)).transpose(1, 2, 0))
    border = sparse.random_array((7 * width, 5), density=0.3, format="csr", rng=rng)
    arrow, ratio = Arrow(head, border, 9 * np.eye(5)), np.array([0.7])
    prior = Precision(np.ones((1, 7 * width + 5)), [], [], 0 * ratio)
    ours, dense = (a.factor(prior, ratio) for a in (arrow, replace(arrow, border=border.toarray())))
    np.testing.assert_allclose(ours.inverse, dense.inverse)
    lead = slice(0, 7 * width)
    np.testing.assert_allclose(ours.covariance(lead, width), dense.covariance(lead, width))


def test_the_file_does_not_grow_with_the_draws_of_many_groups(rng, tmp_path):
    table, sizes = simulated(rng, 6000, (2000, 6, 3)), []
    for draws in (300, 900):
        model = cr.fit("y ~ x + (1 | a)", table, draws=draws, chains=4, random_state=0)
        model.save(path := tmp_path / "model")
        sizes.append(path.stat().st_size)
    assert sizes[1] < 1.1 * sizes[0] < 3e6  # all the draws would take 58 MB
    again, new = cr.load(path), table[:20].assign(a=np.arange(1990, 2010))
    pd.testing.assert_frame_equal(again.summary(), model.summary())
    np.testing.assert_array_equal(again.predict(new), model.predict(new))
    np.testing.assert_array_equal(again.predict_interval(new), model.predict_interval(new))
    moments = [own.group_effects()[["mean", "sd"]] for own in (again, model)]
    np.testing.assert_allclose(*moments, atol=1e-5)
