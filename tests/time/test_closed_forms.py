"""The banded prior, its factor and its forecasts, against dense covariances."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import credibly as cr
from credibly.fitting.rows import observations
from credibly.inference.glm.mode import Mode
from credibly.inference.glm.problem import Problem
from credibly.model.moments import Moments
from credibly.model.terms.ar1 import BesideNoise
from credibly.model.timeline import MONTH, Clock
from credibly.posterior.fit import fit_of
from credibly.tables.frames import as_inputs

pytestmark = pytest.mark.filterwarnings("ignore::credibly.FitWarning")
EVEN, UNEVEN = np.array([0, 1, 2, 3, 5, 6, 7, 11.0]), np.array([0, 1, 2.25, 3, 4.5, 5.5, 6.5, 11])
HYPER = {"ar1": np.array([-0.3, 0.9]), "trend": np.array([-1.0, 0.4, 1.2, 0.2])}


def table_at(times, series=2):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"g": np.arange(series).repeat(len(times)), "t": np.tile(times, series)})
    table = table.assign(x=rng.normal(size=len(table)), y=rng.normal(size=len(table)))
    return table.sample(frac=1, random_state=0)


def covariance(term, h, times):
    """Of the level of one series that begins at 0, from its definition."""
    rows = term.reported_scales(h, None)
    s, t = np.meshgrid(times, times)
    if term.kind == "ar1":
        return rows["ar1_scale[t]"] ** 2 * rows["autocorrelation[t]"] ** np.abs(s - t)
    damping = rows["damping[t]"]

    def integral(a, b):
        def inner(u):
            near = min(u, b)
            return (
                damping**u - damping ** (u - near) + damping ** abs(b - u) * (b > u) - (b > u)
            ) / np.log(damping)

        return integrate.quad(inner, 0, a, points=[min(a, b)])[0]

    walk = rows["start_scale[t]"] ** 2 + rows["trend_scale[t]"] ** 2 * np.minimum(s, t)
    return walk + rows["slope_scale[t]"] ** 2 * np.vectorize(integral)(s, t)


@pytest.fixture(scope="module", params=[(k, t) for k in HYPER for t in ("even", "uneven")], ids=str)
def case(request):
    kind, times = request.param[0], {"even": EVEN, "uneven": UNEVEN}[request.param[1]]
    fit = fit_of(cr.fit(f"y ~ {kind}(t | g)", table_at(times), method="laplace", random_state=0))
    return fit, fit.posterior.model.others[0], HYPER[kind], times


def test_the_precision_inverts_the_covariance(case):
    _, term, h, times = case
    precision = term.prior.covariance.matrix(h).toarray()
    levels = np.linalg.inv(precision)[:: term.block_size, :: term.block_size]
    assert levels == pytest.approx(np.kron(np.eye(2), covariance(term, h, times)), abs=1e-7)
    half_log = term.prior.covariance.precision(h[None])[1]
    assert 2 * half_log == pytest.approx(np.linalg.slogdet(precision)[1])


def drawn_from_the_prior(case, size=4000):
    """A posterior that holds the prior's own draws at the seen times, and nothing else."""
    fit, term, h, _ = case
    z = np.random.default_rng(1).normal(size=(size, 1, len(term.labels)))
    drawn = fit.posterior.mapped(lambda own: 0 * own[:, :1].repeat(size, axis=1))
    drawn.coefficients[term.key] = term.prior.covariance.coefficients(np.tile(h, (size, 1)), z)[
        None
    ]
    drawn.scales[term.key] = np.tile(h, (1, size, 1))
    return drawn


def eta_at(case, drawn, group, times):
    rows = case[0].encode(as_inputs(pd.DataFrame({"g": group, "t": times})))
    return drawn.params(rows.with_independent_draws())["eta"][:, 0]


@pytest.mark.parametrize("group", [1, 7], ids=["seen", "new"])
def test_paths_through_new_times_have_the_process_s_covariance(case, group):
    times = np.array([2.0, 4, 7, 8, 9, 10, 12, 14, 17, 40])
    expected, drawn = covariance(*case[1:3], times), drawn_from_the_prior(case)
    error = np.sqrt((np.outer(*[expected.diagonal()] * 2) + expected**2) / drawn.size)
    joint = eta_at(case, replace(drawn, joint_seed=3), group, times)
    assert (np.abs(np.cov(joint) - expected) < 4.5 * error).all()
    alone = eta_at(case, drawn, group, times).var(axis=1)
    assert (np.abs(alone - expected.diagonal()) < 4.5 * error.diagonal()).all()


def test_a_path_is_the_same_whichever_times_are_asked_for(case):
    drawn = replace(drawn_from_the_prior(case, 20), joint_seed=3)
    times = np.array([-9.0, -2, 9, 10, 13, 30])
    together = eta_at(case, drawn, 0, times)
    apart = [eta_at(case, drawn, 0, times[[j]])[0] for j in range(len(times))]
    assert together == pytest.approx(np.array(apart))
    assert not np.allclose(together[-1], eta_at(case, drawn, 1, times)[-1])


def test_earlier_times_mirror_later_ones(case):
    term, h, drawn = case[1], case[2], drawn_from_the_prior(case)
    first, before, after = eta_at(case, replace(drawn, joint_seed=3), 0, np.array([0.0, -3, 3]))
    variance = covariance(term, h, np.array([0.0, 3])) @ [1, -1] @ [1, -1]
    assert np.var(first - before) == pytest.approx(variance, rel=4.5 * (2 / drawn.size) ** 0.5)
    whole = covariance(term, h, np.array([0.0, 6])) @ [1, -1] @ [1, -1]
    assert np.var(after - before) == pytest.approx(whole, rel=4.5 * (2 / drawn.size) ** 0.5)


@pytest.mark.parametrize(
    ("right", "lead"),
    [
        ("ar1(t | g)", 96),
        ("ar1(t | g) + trend(t | g)", 288),
        ("ar1(t | g) + (x | g)", 120),
        ("trend(t | g) + (1 | g) + s(x, k=4)", 204),
        ("ar1(t | g) + trend(t)", 96),
        ("ar1(t) + (1 | g)", 12),
    ],
)
@pytest.mark.parametrize("classes", [0, 3])
def test_the_factor_is_that_of_the_dense_precision(right, lead, classes, rng):
    table = table_at(UNEVEN, 12)
    table["y"] = rng.choice(list("abc"), len(table)) if classes else table["y"]
    fit = fit_of(cr.fit(f"y ~ x + {right}", table, method="map"))
    labelled = fit.spec.labelled(table, None)
    data, model = (
        fit.spec.encoder.training(labelled, fit.encoding, fit.target.classes),
        fit.posterior.model,
    )
    problem = Problem.of(
        model, Moments.of(model.fixed.matrix(data.rows), data.y, None, data.rows.offset)
    )
    latent, rows = problem.latent, problem.coordinates.rows(observations(problem.model, data))
    assert latent.lead == lead * latent.outputs
    mode = Mode(
        latent, rows.expand(latent.first_theta, latent.start[: latent.auxiliary]), latent.start
    )
    hyper = latent.start + 0.3 * rng.normal(size=(3, len(latent.start)))
    precision, factor, _ = mode.conditional(hyper)
    vectors = rng.normal(size=(3, latent.size))
    solved = factor.colour(factor.whiten(vectors))
    for j, point in enumerate(hyper):
        prior = latent.precision(point[None]).times(np.eye(latent.size))
        assert precision.times(vectors)[j] == pytest.approx(prior @ vectors[j])
        normal = stats.multivariate_normal(cov=stats.Covariance.from_precision(prior))
        assert latent.log_prior(vectors, hyper)[j] == pytest.approx(normal.logpdf(vectors[j]))
        whole = prior + factor.ratio[j] * mode.expansion.information.toarray()
        assert 2 * factor.log_determinant[j] == pytest.approx(np.linalg.slogdet(whole)[1])
        assert whole @ solved[j] == pytest.approx(vectors[j], abs=1e-6)
    nudges = 1e-4 * np.eye(len(latent.start))
    slopes = [mode.marginal(hyper[0] + e)[0] - mode.marginal(hyper[0] - e)[0] for e in nudges]
    assert mode.marginal(hyper[0])[1] == pytest.approx(np.array(slopes) / 2e-4, abs=1e-3)


@pytest.mark.parametrize("is_signed", [True, False])
def test_the_straightening_is_a_bijection_with_its_jacobian(is_signed, rng):
    own, hyper = BesideNoise(2, 30.0, is_signed, -0.5), rng.normal(size=(5, 4))
    back, log_volume = own.hyper(own.straight(hyper))
    assert back == pytest.approx(hyper)
    jacobian = [own.straight(hyper + e) - own.straight(hyper - e) for e in 1e-6 * np.eye(4)]
    logs = np.linalg.slogdet(np.transpose(jacobian, (1, 0, 2)) / 2e-6)[1]
    assert log_volume == pytest.approx(logs, abs=1e-6)


def days(dates):
    return (dates - pd.Timestamp(0, tz=dates.tz)).total_seconds().to_numpy() / 86400


@pytest.mark.parametrize(
    ("frequency", "words"),
    [
        ("h", "1 hour"),
        ("D", "1 day"),
        ("W", "7 days"),
        ("4W", "28 days"),
        ("MS", "1 month"),
        ("ME", "1 month"),
        ("QS", "3 months"),
        ("YS", "12 months"),
    ],
)
def test_the_clock_keeps_the_calendar_s_beat(frequency, words):
    times = days(pd.date_range("2001-02-01", periods=200, freq=frequency, tz="Europe/Paris"))
    seen = np.delete(times[:80], [5, 6, 30])
    clock = Clock.of(seen, np.diff(seen), True)
    assert clock.step_in_words == words
    assert clock.ticks(times).tolist() == list(range(200))


def test_a_few_months_give_the_true_length_of_a_month():
    times = days(pd.date_range("2001-01-01", periods=4, freq="MS"))
    assert Clock.of(times, np.diff(times), True).step == MONTH
