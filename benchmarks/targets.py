"""An ordinal, a censored and a zero-inflated model, against NumPyro on the same posterior.

    python benchmarks/targets.py [--problems …] [--seeds 0 1 …]

Credibly has its default priors, and NumPyro the same, on standardised columns and non-centred. Each
run is a process of its own. NumPyro's clock leaves compiling out; ours covers the whole of `fit`.
"""

import argparse
import json
import subprocess
import sys
import time

import numpy as np
import pandas as pd
from common import print_header, print_row, reference_data
from multilevel import timed_numpyro

AFFAIRS = ["age", "yearsmarried", "religiousness", "occupation", "rating"]
TRIPS = ["quality", "ski", "income", "userfee", "costC", "costS", "costH"]
# The target, the fixed effects, the rest of the formula, and the arguments.
CASES = {
    "wine": ("rating", ["temp", "contact"], " + (1 | judge)", {"family": "ordinal"}),
    "affairs_tobit": ("affairs", AFFAIRS, "", {"censored": "below"}),
    "recreation_zinb": ("trips", TRIPS, "; zero ~ quality + income", {"zeros": "inflated"}),
}


def table_of(problem):
    table = pd.read_csv(reference_data() / f"formulas/{problem}.csv")
    return table.assign(below=-1 * (table[CASES[problem][0]] == 0))


def by_credibly(problem, seed):
    import credibly as cr

    (target, fixed, rest, options), table, fit = CASES[problem], table_of(problem), cr.fit
    start = time.perf_counter()
    model = fit(f"{target} ~ {' + '.join(fixed)}{rest}", table, random_state=seed, **options)
    seconds, summary = time.perf_counter() - start, model.summary()
    return seconds, {"ess": summary["ess_bulk"].min(), "r_hat": summary["r_hat"].max()}


def by_numpyro(problem, seed):
    import jax.numpy as jnp
    from jax.scipy.special import log_ndtr
    from numpyro import distributions as dist
    from numpyro import factor, sample

    table, (target, fixed, *_) = table_of(problem), CASES[problem]
    y = table[target].to_numpy()

    def predictor(name, columns, mean, wide, unit=1.0):
        X = pd.get_dummies(table[columns], drop_first=True).to_numpy(float)
        slopes = sample(name, dist.Normal(0, 2.5).expand([X.shape[1]]))
        at_centre = mean + unit * sample(name + "_intercept", dist.Normal(0, wide))
        return at_centre + (X - X.mean(axis=0)) / X.std(axis=0) * unit @ slopes

    def wine():
        judges = sample("scale", dist.HalfNormal(2.5)) * sample("z", dist.Normal().expand([9]))
        eta = predictor("coef", fixed, 0, 10) + judges[table["judge"].to_numpy() - 1]
        cuts = jnp.cumsum(jnp.append(0.0, sample("gaps", dist.HalfNormal(5).expand([3]))))
        sample("y", dist.OrderedLogistic(eta, cuts - cuts[1]), obs=y - 1)

    def affairs_tobit():
        eta = predictor("coef", fixed, y.mean(), 100, y.std())
        sigma = jnp.exp(sample("log_sigma", dist.ImproperUniform(dist.constraints.real, (), ())))
        factor("below", log_ndtr(-eta[y == 0] / sigma).sum())
        sample("y", dist.Normal(eta[y > 0], sigma), obs=y[y > 0])

    def recreation_zinb():
        mean = jnp.exp(predictor("coef", fixed, np.log(y.mean()), 10))
        zero = predictor("zero", ["quality", "income"], 0, 2.5)
        concentration = sample("dispersion", dist.Exponential(1.0)) ** -2
        sample(
            "y", dist.ZeroInflatedNegativeBinomial2(mean, concentration, gate_logits=zero), obs=y
        )

    return timed_numpyro(locals()[problem], seed)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--run", nargs=3, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.run:
        seconds, figures = globals()[f"by_{given.run[0]}"](given.run[1], int(given.run[2]))
        return print(json.dumps(figures | {"seconds": seconds, "rate": figures["ess"] / seconds}))
    print_header(
        ["Problem", "Sampler", "Seconds", "Smallest ESS", "ESS/s", "Credibly's lead", "R-hat"]
    )
    for problem in given.problems:
        for sampler in ("credibly", "numpyro"):
            command = [sys.executable, __file__, "--run", sampler, problem]
            outputs = (subprocess.check_output([*command, str(seed)]) for seed in given.seeds)
            runs = pd.DataFrame(map(json.loads, outputs)).median()
            if sampler == "credibly":
                ours = runs.rate
            lead = f"{ours / runs.rate:.1f}×" * (sampler != "credibly")
            figures = f"{runs.seconds:.2f}", f"{runs.ess:,.0f}", f"{runs.rate:,.0f}"
            print_row([problem, sampler, *figures, lead, f"{runs.r_hat:.3f}"])


if __name__ == "__main__":
    main()
