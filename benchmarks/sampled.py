"""Effective draws a second of the sampled linear models, against NumPyro and PyMC with nutpie.

    python benchmarks/sampled.py --peers PYTHON [--problems …] [--samplers …] [--seeds 0 1 2]

Each run is a process of its own. `--peers` is an interpreter that has NumPyro, PyMC, nutpie and
Credibly. The clock of a peer covers warm-up and sampling, without compiling. Ours covers the whole
of `fit`, with its diagnostics. Both leave imports out, and may use every core.
"""

import argparse
import json
import math
import os
import subprocess
import sys
import time

import numpy as np
import pandas as pd
from common import print_header, print_row, reference_data

PROBLEMS = ("pima", "logistic", "horseshoe")
SAMPLERS = ("credibly", "numpyro", "nutpie")
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
LOGIT_SD, GLOBAL_SCALE = 10.0, 5 / 995 / 10
PEER_WARMUP, PEER_DRAWS = 500, 1000


def table(problem):
    rng = np.random.default_rng(0)
    if problem == "pima":
        values = pd.read_csv(reference_data() / "evidence/pima532.csv").to_numpy()
        return values[:, :-1], values[:, -1].astype(int)
    if problem == "logistic":
        X = rng.standard_normal((20_000, 50))
        return X, (rng.logistic(size=len(X)) < X @ rng.normal(0, 0.3, 50)).astype(int)
    X = rng.standard_normal((100, 1000))
    X /= np.sqrt((X**2).mean(axis=0))
    return X, X[:, :5] @ [3, -2, 1.5, 1, 0.5] + rng.standard_normal(100)


def by_credibly(problem, X, y, seed):
    import credibly as cr

    if problem == "horseshoe":
        prior, noise = cr.Horseshoe(global_scale=GLOBAL_SCALE), cr.InverseGamma(2, 1)
        model = cr.LinearRegressor(prior=prior, noise=noise, fit_intercept=False)
    else:
        prior = cr.Normal(scale=LOGIT_SD)
        model = cr.LinearClassifier(prior=prior, intercept_prior=prior)
    start = time.perf_counter()
    model.set_params(random_state=seed).fit(X, y)
    seconds = time.perf_counter() - start
    draws = [values.values for values in model.to_datatree()["posterior"].values()]
    diverged = model.diagnostics_.divergences  # None for a kernel that follows no trajectory
    return seconds, draws, math.nan if diverged is None else diverged


def by_numpyro(problem, X, y, seed):
    import jax
    import numpyro
    from numpyro import distributions as dist
    from numpyro import sample
    from numpyro.infer import MCMC, NUTS

    numpyro.set_host_device_count(CORES)

    def logistic(X, y):
        coef = sample("coef", dist.Normal(0, LOGIT_SD).expand([X.shape[1]]))
        eta = sample("intercept", dist.Normal(0, LOGIT_SD)) + X @ coef
        sample("y", dist.Bernoulli(logits=eta), obs=y)

    def horseshoe(X, y):
        sigma = sample("variance", dist.InverseGamma(2, 1)) ** 0.5
        scales = sample("tau", dist.HalfCauchy(GLOBAL_SCALE))
        scales *= sample("local", dist.HalfCauchy(1).expand([X.shape[1]]))
        z = sample("z", dist.Normal().expand([X.shape[1]]))
        coef = numpyro.deterministic("coef", sigma * scales * z)
        sample("y", dist.Normal(X @ coef, sigma), obs=y)

    def chain(key, X, y):
        kernel = NUTS(horseshoe if problem == "horseshoe" else logistic)
        run = MCMC(kernel, num_warmup=PEER_WARMUP, num_samples=PEER_DRAWS, progress_bar=False)
        run.run(key, X, y, extra_fields=["diverging"])
        return run.get_samples(), run.get_extra_fields()["diverging"]

    keys = jax.random.split(jax.random.key(seed), CORES)
    compiled = jax.pmap(chain, in_axes=(0, None, None)).lower(keys, X, y).compile()
    start = time.perf_counter()
    draws, diverging = jax.block_until_ready(compiled(keys, X, y))
    seconds = time.perf_counter() - start
    kept = [np.asarray(values) for name, values in draws.items() if name not in ("local", "z")]
    return seconds, kept, int(diverging.sum())


def by_nutpie(problem, X, y, seed):
    import nutpie
    import pymc as pm

    with pm.Model() as model:
        if problem == "horseshoe":
            sigma = pm.InverseGamma("variance", 2, 1) ** 0.5
            scales = pm.HalfCauchy("tau", GLOBAL_SCALE) * pm.HalfCauchy(
                "local", 1, shape=X.shape[1]
            )
            coef = pm.Deterministic("coef", sigma * scales * pm.Normal("z", shape=X.shape[1]))
            pm.Normal("y", X @ coef, sigma, observed=y)
            names = ["coef", "tau", "variance"]
        else:
            coef = pm.Normal("coef", 0, LOGIT_SD, shape=X.shape[1])
            pm.Bernoulli("y", logit_p=pm.Normal("intercept", 0, LOGIT_SD) + X @ coef, observed=y)
            names = ["coef", "intercept"]
    compiled = nutpie.compile_pymc_model(model)
    settings = {"chains": CORES, "seed": seed, "progress_bar": False}
    nutpie.sample(compiled, tune=5, draws=1, maxdepth=2, **settings)  # what it loads on first use
    start = time.perf_counter()
    trace = nutpie.sample(compiled, tune=PEER_WARMUP, draws=PEER_DRAWS, **settings)
    seconds = time.perf_counter() - start
    diverged = int(trace["sample_stats"]["diverging"].sum())
    return seconds, [trace["posterior"][name].values for name in names], diverged


def one_run(sampler, problem, seed):
    seconds, parts, diverged = globals()[f"by_{sampler}"](problem, *table(problem), int(seed))
    finished = time.time()
    from credibly.posterior.convergence import convergence

    draws = np.concatenate([part.reshape(*part.shape[:2], -1) for part in parts], axis=2)
    figures = convergence(draws.astype(float))
    found = {"ess": figures.ess_bulk.min(), "r_hat": figures.r_hat.max(), "diverged": diverged}
    print(json.dumps({"seconds": seconds, "finished": finished} | found))


def measured(python, sampler, problem, seed):
    # A peer runs a chain on each core, so more BLAS threads would only get in its way.
    env = os.environ | ({} if sampler == "credibly" else {"OPENBLAS_NUM_THREADS": "1"})
    start, command = time.time(), [python, __file__, "--run", sampler, problem, str(seed)]
    output = subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout
    run = json.loads(output.splitlines()[-1])
    run |= {"process": run.pop("finished") - start, "rate": run["ess"] / run["seconds"]}
    print(sampler, problem, seed, run, file=sys.stderr, flush=True)
    return run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", default=sys.executable)
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=PROBLEMS)
    parser.add_argument("--samplers", nargs="+", choices=SAMPLERS, default=SAMPLERS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--run", nargs=3, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.run:
        return one_run(*given.run)
    names = ["Seconds", "Smallest ESS", "ESS/s", "Credibly's lead", "R-hat", "Divergences"]
    print_header(["Problem", "Sampler", *names, "Whole process"])
    for problem in given.problems:
        ours = math.nan
        for sampler in given.samplers:
            python = sys.executable if sampler == "credibly" else given.peers
            runs = pd.DataFrame(
                [measured(python, sampler, problem, s) for s in given.seeds]
            ).median()
            ours = runs.rate if sampler == "credibly" else ours
            cells = [f"{runs.seconds:.2f}", f"{runs.ess:,.0f}", f"{runs.rate:,.1f}"]
            diverged = "n/a" if math.isnan(runs.diverged) else f"{runs.diverged:.0f}"
            cells += [f"{ours / runs.rate:.1f}×", f"{runs.r_hat:.3f}", diverged]
            print_row([problem, sampler, *cells, f"{runs.process:.1f} s"])


if __name__ == "__main__":
    main()
