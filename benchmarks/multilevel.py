"""Multilevel models with correlated slopes, against NumPyro, nutpie and Bambi.

    python benchmarks/multilevel.py --peers PYTHON [--problems …] [--samplers …] [--seeds 0 1 2]

`--peers` is an interpreter that has NumPyro, PyMC, nutpie, Bambi and Credibly.
Each run is a process of its own. NumPyro and nutpie sample the same posterior as we do,
non-centred, and their clocks leave compiling out. Ours covers the whole of `fit`. Bambi has no
correlated slopes, so it gets independent ones under its own priors, and only its whole process
counts.
"""

import argparse
import json
import math
import os
import resource
import subprocess
import sys
import time
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import print_header, print_row, reference_data

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
PEER_WARMUP, PEER_DRAWS = 500, 1000


class Case(NamedTuple):
    file: str
    target: str
    fixed: str
    slope: str
    group: str
    crossed: str | None
    family: str
    unit: float  # of the priors: N(0, (10·unit)²) on coefficients, HalfNormal(2·unit) on scales

    @property
    def formula(self):
        crossed = f" + (1 | {self.crossed})" if self.crossed else ""
        return f"{self.target} ~ {self.fixed} + ({self.slope} | {self.group}){crossed}"

    def table(self):
        table = pd.read_csv(reference_data() / f"formulas/{self.file}.csv")
        return table.assign(r2=(table["r2"] == "Y") * 1) if "r2" in table else table


EPILEPSY = ("epil2_negbin", "y", "Base*trt + Age + Visit", "Visit", "subject", None)
VERBAL = ("verbagg", "r2", "Anger + Gender + btype + situ", "situ", "id", "item")
CASES = {
    "sleepstudy": Case("sleepstudy", "Reaction", "Days", "Days", "Subject", None, "gaussian", 50),
    "epil2": Case(*EPILEPSY, "poisson", 1),
    "epil2_negbin": Case(*EPILEPSY, "negative_binomial", 1),
    "verbagg": Case(*VERBAL, "bernoulli", 1),
}
SAMPLERS = ("credibly", "numpyro", "nutpie", "bambi")


def arrays(case):
    """y, the fixed effects' matrix with an intercept, the slope's column, and the groups' codes."""
    table = case.table()

    def columns(name):
        return pd.get_dummies(table[[name]], drop_first=True).to_numpy(float)

    parts = [np.ones((len(table), 1))]
    for term in case.fixed.split(" + "):
        each = [columns(name) for name in term.split("*")]
        parts += each + [each[0] * each[-1]] * (len(each) - 1)
    codes = [pd.factorize(table[name])[0] for name in (case.group, case.crossed) if name]
    return table[case.target].to_numpy(), np.hstack(parts), columns(case.slope)[:, 0], codes


def by_credibly(case, seed):
    import credibly as cr

    normal, half = cr.Normal(scale=10 * case.unit), cr.HalfNormal(2 * case.unit)
    priors = {"prior": normal, "intercept_prior": normal, "group_prior": half}
    priors |= {"noise": half} if case.family == "gaussian" else {}
    table, fit = case.table(), cr.fit
    start = time.perf_counter()
    model = fit(case.formula, table, family=case.family, random_state=seed, **priors)
    seconds, summary = time.perf_counter() - start, model.summary()
    figures = {"ess": summary["ess_bulk"].min(), "r_hat": summary["r_hat"].max()}
    return seconds, figures


def by_numpyro(case, seed):
    import jax
    from numpyro import deterministic, sample
    from numpyro import distributions as dist

    y, X, x, codes = arrays(case)

    def model():
        half = dist.HalfNormal(2 * case.unit)
        root = sample("root", dist.LKJCholesky(2, 2.0))
        deterministic("correlation", root[1, 0])
        z = sample("z", dist.Normal().expand([codes[0].max() + 1, 2]))
        own = (z @ root.T * sample("scales", half.expand([2])))[codes[0]]
        eta = X @ sample("coef", dist.Normal(0, 10 * case.unit).expand([X.shape[1]]))
        eta += own[:, 0] + own[:, 1] * x
        if case.crossed:
            u = sample("u", dist.Normal().expand([codes[1].max() + 1]))
            eta += sample("scale", half) * u[codes[1]]
        if case.family == "gaussian":
            likelihood = dist.Normal(eta, sample("noise", half))
        elif case.family == "negative_binomial":
            concentration = sample("dispersion", dist.Exponential(1.0)) ** -2
            likelihood = dist.NegativeBinomial2(jax.numpy.exp(eta), concentration)
        elif case.family == "poisson":
            likelihood = dist.Poisson(jax.numpy.exp(eta))
        else:
            likelihood = dist.Bernoulli(logits=eta)
        sample("y", likelihood, obs=y)

    return timed_numpyro(model, seed)


def timed_numpyro(model, seed):
    import jax
    import numpyro
    from numpyro.infer import MCMC, NUTS

    numpyro.set_host_device_count(CORES)

    def chain(key):
        run = MCMC(NUTS(model), num_warmup=PEER_WARMUP, num_samples=PEER_DRAWS, progress_bar=False)
        run.run(key)
        return run.get_samples()

    keys = jax.random.split(jax.random.key(seed), CORES)
    compiled = jax.pmap(chain).lower(keys).compile()
    start = time.perf_counter()
    draws = jax.block_until_ready(compiled(keys))
    seconds = time.perf_counter() - start
    return seconds, worst([own for name, own in draws.items() if name not in ("root", "z", "u")])


def by_nutpie(case, seed):
    import nutpie
    import pymc as pm

    y, X, x, codes = arrays(case)
    half, counts = 2 * case.unit, [int(own.max()) + 1 for own in codes]
    with pm.Model() as model:
        # For one pair, LKJ(2) is a stretched Beta(2, 2).
        rho, scales = 2 * pm.Beta("correlation", 2, 2) - 1, pm.HalfNormal("scales", half, shape=2)
        z = pm.Normal("z", shape=(2, counts[0]))
        slopes = scales[1] * (rho * z[0] + (1 - rho**2) ** 0.5 * z[1])
        eta = X @ pm.Normal("coef", 0, 10 * case.unit, shape=X.shape[1])
        eta += (scales[0] * z[0])[codes[0]] + slopes[codes[0]] * x
        if case.crossed:
            eta += pm.HalfNormal("scale", half) * pm.Normal("u", shape=counts[1])[codes[1]]
        if case.family == "gaussian":
            pm.Normal("y", eta, pm.HalfNormal("noise", half), observed=y)
        elif case.family == "negative_binomial":
            alpha = pm.Exponential("dispersion", 1.0) ** -2
            pm.NegativeBinomial("y", mu=pm.math.exp(eta), alpha=alpha, observed=y)
        elif case.family == "poisson":
            pm.Poisson("y", pm.math.exp(eta), observed=y)
        else:
            pm.Bernoulli("y", logit_p=eta, observed=y)
    compiled = nutpie.compile_pymc_model(model)
    settings = {"chains": CORES, "seed": seed, "progress_bar": False}
    nutpie.sample(compiled, tune=5, draws=1, maxdepth=2, **settings)  # what it loads on first use
    start = time.perf_counter()
    trace = nutpie.sample(compiled, tune=PEER_WARMUP, draws=PEER_DRAWS, **settings)["posterior"]
    seconds = time.perf_counter() - start
    names = [own.name for own in model.free_RVs if own.name not in ("z", "u")]
    return seconds, worst([trace[name].values for name in names])


def by_bambi(case, seed):
    import arviz
    import bambi

    table = case.table().astype(dict.fromkeys(filter(None, (case.group, case.crossed)), str))
    model = bambi.Model(case.formula, table, family=case.family.replace("_", ""))
    arviz.summary(model.fit(cores=CORES, chains=CORES, random_seed=seed, progressbar=False))
    return math.nan, {}


def worst(parts):
    from credibly.posterior.convergence import convergence

    draws = [np.asarray(part, float).reshape(*part.shape[:2], -1) for part in parts]
    figures = convergence(np.concatenate(draws, axis=2))
    return {"ess": figures.ess_bulk.min(), "r_hat": figures.r_hat.max()}


def one_run(sampler, problem, seed):
    seconds, figures = globals()[f"by_{sampler}"](CASES[problem], int(seed))
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    unknown = {"ess": math.nan, "r_hat": math.nan}
    print(json.dumps(unknown | figures | {"seconds": seconds, "memory": memory}))


def measured(python, sampler, problem, seed):
    # A peer runs a chain on each core, so more BLAS threads would only get in its way.
    env = os.environ | ({} if sampler == "credibly" else {"OPENBLAS_NUM_THREADS": "1"})
    start, command = time.time(), [python, __file__, "--run", sampler, problem, str(seed)]
    output = subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout
    run = json.loads(output.splitlines()[-1])
    run |= {"process": time.time() - start, "rate": run["ess"] / run["seconds"]}
    print(sampler, problem, seed, run, file=sys.stderr, flush=True)
    return run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", default=sys.executable)
    parser.add_argument("--problems", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--samplers", nargs="+", choices=SAMPLERS, default=SAMPLERS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--run", nargs=3, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.run:
        return one_run(*given.run)
    forms = {"seconds": "{:.2f}", "ess": "{:,.0f}", "rate": "{:,.1f}", "lead": "{:.1f}×"}
    forms |= {"r_hat": "{:.3f}", "process": "{:.1f} s", "memory": "{:.2f} GB"}
    names = ["Seconds", "Smallest ESS", "ESS/s", "Credibly's lead", "R-hat", "Whole process"]
    print_header(["Problem", "Sampler", *names, "Memory"])
    for problem in given.problems:
        ours = math.nan
        for sampler in given.samplers:
            python = sys.executable if sampler == "credibly" else given.peers
            runs = pd.DataFrame(
                [measured(python, sampler, problem, s) for s in given.seeds]
            ).median()
            ours = runs.rate if sampler == "credibly" else ours
            runs["lead" if sampler != "credibly" else "none"] = ours / runs.rate
            runs = runs.drop("memory" if sampler != "credibly" else []).dropna()
            print_row(
                [
                    problem,
                    sampler,
                    *(f.format(runs[k]) if k in runs else "" for k, f in forms.items()),
                ]
            )


if __name__ == "__main__":
    main()
