import numpy as np
import pandas as pd
import pytest

import credibly as cr

pytestmark = pytest.mark.slow


def nuts(kind, x, group, y, level):
    """The default model, written out again. `level` is the prior of η at the column means."""
    import jax
    import numpyro
    from numpyro import distributions as dist
    from numpyro import sample
    from numpyro.infer import MCMC, NUTS

    noisy, outputs = kind in ("gaussian", "student_t"), 3 if kind == "softmax" else 1

    def normal(name, *shape):
        return sample(name, dist.Normal().expand(shape))

    def model():
        sigma = sample("noise_scale", dist.HalfCauchy(y.std())) if noisy else 1.0
        tau = sample("global_scale", dist.HalfCauchy(1) if noisy else dist.HalfNormal(2.5))
        usual = y.std() if noisy else 2.5 if outputs > 1 else 1
        spread = sample("group_scale", dist.HalfNormal(usual))
        coef = sigma * tau * normal("u", outputs, x.shape[1]) / x.std(axis=0)
        effect = spread * normal("a", outputs, group.max() + 1)
        eta = sample("level", dist.Normal(*level).expand((outputs, 1)))
        eta = eta + coef @ (x - x.mean(axis=0)).T + effect[:, group]
        for name, values in (("coef", coef), ("group_effect[g]", effect)):
            numpyro.deterministic(name, values - (outputs > 1) * values.mean(axis=0))
        if kind == "student_t":
            nu = numpyro.deterministic("degrees_of_freedom", 2 + sample("nu", dist.Gamma(2, 0.1)))
            likelihood = dist.StudentT(nu, eta[0], sigma)
        elif kind == "negative_binomial":
            phi = numpyro.deterministic("concentration", sample("phi", dist.Exponential(1)) ** -2)
            likelihood = dist.NegativeBinomial2(jax.numpy.exp(eta[0]), phi)
        elif kind == "poisson":
            likelihood = dist.Poisson(jax.numpy.exp(eta[0]))
        else:
            likelihood = dist.Normal(eta[0], sigma) if noisy else dist.Categorical(logits=eta.T)
        sample("y", likelihood, obs=y)

    run = MCMC(
        NUTS(model, target_accept_prob=0.9), num_warmup=1000, num_samples=16_000, progress_bar=False
    )
    run.run(jax.random.key(0))
    return run.get_samples()


@pytest.mark.parametrize(
    "kind", ["gaussian", "student_t", "poisson", "negative_binomial", "softmax"]
)
def test_groups_and_families_agree_with_nuts(kind, rng):
    x, group = rng.normal(1, 2, (150, 3)), np.arange(150) % 12
    eta = x @ [0.3, -0.2, 0] + 0.6 * rng.normal(size=12)[group]
    X = pd.DataFrame(x, columns=list("abc")).assign(g=group)
    settings = {"group_by": "g", "random_state": 0, "chains": 8, "draws": 2000}
    if kind == "softmax":
        y, level = np.digitize(eta + rng.logistic(size=150), [-0.5, 0.8]), (0, 10)
        model = cr.LinearClassifier(**settings)
    else:
        model = cr.LinearRegressor(family=kind, **settings)
        if kind in ("gaussian", "student_t"):
            y = eta + rng.standard_t(4, 150)
            level = (y.mean(), 100 * y.std())
        else:
            y = rng.poisson(np.exp(eta) * rng.gamma(1, 2, 150))
            level = (np.log(y.mean() + 0.5 / 150), 10)
    ours, theirs = model.fit(X, y).to_datatree()["posterior"], nuts(kind, x, group, y, level)
    for name in set(ours.data_vars) - {"intercept"}:
        found, expected = (np.reshape(np.asarray(v[name]), (16_000, -1)) for v in (ours, theirs))
        # Logs tame a long right tail. A group scale may be near 0, where its log would have one.
        if name not in ("coef", "group_effect[g]", "group_scale"):
            found, expected = np.log(found), np.log(expected)
        sd = expected.std(axis=0)
        assert (np.abs(found.mean(axis=0) - expected.mean(axis=0)) < 0.1 * sd).all(), name
        np.testing.assert_allclose(found.std(axis=0), sd, rtol=0.1, err_msg=name)
