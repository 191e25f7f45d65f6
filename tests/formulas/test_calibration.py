"""Correlated slopes, by simulation-based calibration (Talts et al. 2018) and against NumPyro."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import credibly as cr
from credibly.inference.glm.copula import Copula
from credibly.inference.glm.latent_gaussian import BlockUpdates
from credibly.posterior.convergence import ess_of_mean

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::credibly.FitWarning")]
PRIORS = {"prior": cr.Normal(scale=1), "intercept_prior": cr.Normal(scale=1)}
PRIORS |= {"group_prior": cr.HalfNormal(1), "correlation_prior": cr.LKJ(2)}


def smallest_p_value(family, replicates):
    """Of the true values' ranks among the draws, and of the ranks' distance from the middle."""
    g, ranks = np.arange(8).repeat(6), []
    for seed in range(replicates):
        rng = np.random.default_rng(seed)
        x, fixed, (a, b, sigma) = rng.normal(size=48), rng.normal(size=2), abs(rng.normal(size=3))
        r = 2 * rng.beta(2, 2) - 1
        own = rng.multivariate_normal([0, 0], [[a * a, a * b * r], [a * b * r, b * b]], 8)
        eta = fixed[0] + own[g, 0] + (fixed[1] + own[g, 1]) * x
        options = {"chains": 8, "warmup": 30, "draws": 24, "random_state": seed} | PRIORS
        if family == "gaussian":
            y, truth = eta + sigma * rng.normal(size=48), [*fixed, sigma, a, b, r, *own[0]]
            options["noise"] = cr.HalfNormal(1)
        else:
            y, truth = eta + rng.logistic(size=48) > 0, [*fixed, a, b, r, *own[0]]
        if len(set(y)) > 1:  # leaving tables out by their y alone does not bias the ranks
            model = cr.fit("y ~ x + (x | g)", {"x": x, "g": g, "y": y}, family=family, **options)
            posterior = model._posterior
            draws = np.dstack(
                [posterior.parameters()[0], posterior.coefficients["group[g]"][..., 0, :2]]
            )
            ranks.append(((draws[:, 7::8] < truth).sum(axis=(0, 1)) + rng.random(len(truth))) / 25)
    ranks = np.hstack([ranks, 2 * np.abs(np.array(ranks) - 0.5)])
    return stats.kstest(ranks, "uniform").pvalue.min() * ranks.shape[1]


@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
def test_the_kernel_is_calibrated(family):
    assert smallest_p_value(family, 300) > 0.001


def test_a_kernel_without_its_proposal_density_is_not(monkeypatch):
    right = Copula.hyper
    monkeypatch.setattr(Copula, "hyper", lambda self, scores: (right(self, scores)[0], 0.0))
    assert smallest_p_value("gaussian", 150) < 0.001


def test_a_kernel_without_the_jacobian_is_not(monkeypatch):
    monkeypatch.setattr(BlockUpdates, "frame", without_determinant(BlockUpdates.frame))
    assert smallest_p_value("bernoulli", 60) < 0.001


def without_determinant(frame):
    def broken(self, scores):
        found = frame(self, scores)
        return found._replace(log_weight=found.log_weight + found.factor.log_determinant)

    return broken


@pytest.mark.parametrize("family", ["gaussian", "poisson", "bernoulli"])
def test_the_whole_posterior_is_numpyros(family, rng):
    """Three correlated coefficients by one grouping, and two by another that crosses it."""
    import jax
    from numpyro import deterministic, sample
    from numpyro import distributions as dist
    from numpyro.infer import MCMC, NUTS

    X = np.column_stack([np.ones(240), rng.normal(size=(240, 2))])
    g, h = np.arange(240) % 12, rng.integers(0, 7, 240)
    eta = np.vecdot(X, 0.3 + 0.4 * rng.normal(size=(12, 3))[g]) + 0.5 * np.sin(h)
    y = {"gaussian": eta + rng.normal(size=240), "poisson": rng.poisson(np.exp(eta))}.get(
        family, 1 * (eta + rng.logistic(size=240) > 0)
    )

    def model():
        eta = X @ sample("a", dist.Normal().expand([3]))
        for name, codes, q in (("c", g, 3), ("d", h, 2)):
            sds = sample(name + "1", dist.HalfNormal().expand([q]))
            root = sample("root" + name, dist.LKJCholesky(q, 2.0))
            deterministic(name + "2", (root @ root.T)[np.triu_indices(q, 1)])
            z = sample("z" + name, dist.Normal().expand([codes.max() + 1, q]))
            eta += (X[:, :q] * deterministic("e" + name, z @ root.T * sds)[codes]).sum(axis=1)
        if family == "gaussian":
            sample("y", dist.Normal(eta, sample("b", dist.HalfNormal())), obs=y)
        else:
            own = (
                dist.Poisson(jax.numpy.exp(eta))
                if family == "poisson"
                else dist.Bernoulli(logits=eta)
            )
            sample("y", own, obs=y)

    run = MCMC(
        NUTS(model, target_accept_prob=0.95), num_warmup=1000, num_samples=6000, progress_bar=False
    )
    run.run(jax.random.key(0))
    kept = [own for name, own in sorted(run.get_samples().items()) if name[0] in "abcde"]
    theirs = np.hstack([np.asarray(own, float).reshape(6000, -1) for own in kept])[None]

    table = pd.DataFrame({"u": X[:, 1], "v": X[:, 2], "g": g, "h": h, "y": y})
    noise = {"noise": cr.HalfNormal(1)} if family == "gaussian" else {}
    formula = "y ~ u + v + (u + v | g) + (u | h)"
    posterior = cr.fit(formula, table, family=family, random_state=0, **PRIORS, **noise)._posterior
    levels = [posterior.coefficients[f"group[{name}]"][:, :, 0] for name in "gh"]
    ours = np.dstack([posterior.parameters()[0], *levels])
    centre = theirs.mean(axis=(0, 1))
    for moment in (lambda draws: draws, lambda draws: np.abs(draws - centre)):
        first, second = moment(ours), moment(theirs)
        error = np.sqrt(sum(own.var(axis=(0, 1)) / ess_of_mean(own) for own in (first, second)))
        assert (np.abs(first.mean(axis=(0, 1)) - second.mean(axis=(0, 1))) < 4.5 * error).all()
