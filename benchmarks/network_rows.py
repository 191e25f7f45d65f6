"""The network on many simulated rows, beside the linear model: scores, time and memory.

    python benchmarks/network_rows.py [--rows N] [--methods auto mcmc minibatch]

The table is Friedman's first function of 10 columns, 5 of them idle, with noise whose sd runs from
0.5 to 1.5. Scores are on 5,000 new rows. Memory is the process's peak so far, the table included.
"""

import argparse
import resource
import sys
import time

import numpy as np
from common import print_header, print_row, regression_scores
from scipy.stats import norm
from sklearn.datasets import make_friedman1

import credibly as cr

TEST = 5_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--methods", nargs="+", default=["auto"])
    arguments = parser.parse_args()
    X, truth = make_friedman1(arguments.rows + TEST, random_state=0)
    sd = 0.5 + X[:, 3]
    y = truth + sd * np.random.default_rng(0).normal(size=len(X))
    print(f"The true model scores {norm.logpdf(y, truth, sd)[:TEST].mean():.3f}.\n")
    networks = [cr.NetworkRegressor(method=name, random_state=0) for name in arguments.methods]
    names = ["log-likelihood", "RMSE", "CRPS", "90% coverage"]
    print_header(["method", *names, "seconds", "CPU seconds", "peak GB"])
    for model in [cr.LinearRegressor(), *networks]:
        start, used = time.perf_counter(), time.process_time()
        model.fit(X[TEST:], y[TEST:])
        seconds = time.perf_counter() - start, time.process_time() - used
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        scores = regression_scores(model.predict_dist(X[:TEST]), y[:TEST])
        print_row(
            [
                model.method_,
                *(f"{scores[name]:.3f}" for name in names),
                *(f"{value:.1f}" for value in seconds),
                f"{peak / (1e9 if sys.platform == 'darwin' else 1e6):.1f}",
            ]
        )


if __name__ == "__main__":
    main()
