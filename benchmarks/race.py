"""This code against another copy of Credibly, such as the last release, on a case of each kind.

    git archive RELEASE src | tar -x -C FOLDER
    python benchmarks/race.py FOLDER/src [CASE …] [--seeds 5]

Each copy runs in a process of its own, and they take turns, seed by seed, after one unmeasured run.
A sampled linear model's cost is its seconds for each effective draw of its worst parameter, and any
other's is its seconds. The score is the mean log density of a tenth of the rows, held out. Errors
are standard errors over the seeds.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_header, print_row, reference_data


@cache
def real(name):
    table = pd.read_csv(reference_data() / f"{name}.csv").sample(frac=1, random_state=0)
    return table.iloc[:, :-1], table.iloc[:, -1].to_numpy()


@cache
def simulated(rows, columns, kind="numbers", signals=None):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns))
    eta = X[:, :signals] @ rng.normal(0, 2 if signals else 2 / columns**0.5, signals or columns)
    if kind == "groups":
        X[:, 0] = rng.integers(200, size=rows)
        eta += rng.normal(size=200)[X[:, 0].astype(int)]
    if kind == "counts":
        return X, rng.poisson(np.exp(eta / 3) * rng.gamma(3, 1, rows))
    noisy = eta + rng.logistic(size=rows)
    return X, noisy > 0 if kind == "classes" else noisy


def fits(cr):
    line, classes, shoe = cr.LinearRegressor, cr.LinearClassifier, cr.Horseshoe()
    net, tall = cr.NetworkRegressor, (simulated, 1_000_000, 100)
    concrete, sonar = (real, "uci/concrete"), (real, "classification/sonar")
    return {
        "exact, tall": (line(), tall),
        "exact, wide": (line(), (simulated, 100, 20_000)),
        "bounded": (line(prior=cr.Uniform(low=0)), concrete),
        "logistic, pima": (classes(), (real, "evidence/pima532")),
        "logistic, tall": (classes(), (simulated, 20_000, 50, "classes")),
        "logistic, sonar": (classes(), sonar),
        "logistic, Laplace": (classes(method="laplace"), (simulated, 100_000, 50, "classes")),
        "softmax": (classes(), (real, "classification/glass")),
        "counts": (line(family="negative_binomial"), (simulated, 2000, 10, "counts")),
        "groups": (line(group_by=0, family="student_t"), (simulated, 3000, 10, "groups")),
        "horseshoe": (line(prior=shoe), concrete),
        "horseshoe, wide": (line(prior=shoe, draws=500), (simulated, 100, 300, "numbers", 5)),
        "horseshoe, classes": (classes(prior=shoe, draws=500), sonar),
        "network": (net(), concrete),
        "network, classes": (cr.NetworkClassifier(), (real, "classification/vehicle")),
        "network, Laplace": (net(method="laplace"), (real, "uci/yacht")),
        "network, minibatch": (net(method="minibatch", hidden=8, chains=2), (real, "uci/power")),
        "network, NUTS": (net(method="nuts", hidden=3, chains=2), (simulated, 100, 2)),
        "auto": (cr.AutoRegressor(), (real, "uci/yacht")),
    }


def run(cr, case, seed, folder):
    start = time.perf_counter()
    if case in JOBS:
        JOBS[case](cr, folder)
        return time.perf_counter() - start, np.nan
    model, (table, *arguments) = fits(cr)[case]
    X, y = table(*arguments)
    cut, start = len(y) * 9 // 10, time.perf_counter()
    model.set_params(random_state=seed).fit(X[:cut], y[:cut])
    cost = time.perf_counter() - start
    if model.method_ == "mcmc" and case.split(",")[0] != "network":
        cost /= model.diagnostics_.ess_bulk
    return cost, model.predict_dist(X[cut:][:5000]).logpdf(y[cut:][:5000]).mean()


def command(*arguments):
    subprocess.run([sys.executable, "-m", "credibly", *arguments], check=True, capture_output=True)


def intervals(cr, _):
    X, y = simulated(1_000_000, 100)
    cr.LinearRegressor().fit(X[:1000], y[:1000]).predict_interval(X[:300_000])


LINEAR = ("--model", "linear", "--target")
JOBS = {
    "intervals": intervals,
    "reading numbers": lambda cr, folder: cr.read_table(f"{folder}/numbers.csv"),
    "reading mixed": lambda cr, folder: cr.read_table(f"{folder}/mixed.csv"),
    "command": lambda cr, folder: command("fit", f"{folder}/small.csv", *LINEAR, "y"),
    "streaming": lambda cr, folder: command("fit", f"{folder}/numbers.csv", *LINEAR, "x0"),
}


def serve(folder):
    import credibly as cr

    warnings.simplefilter("ignore")
    for line in sys.stdin:
        print(json.dumps(run(cr, *json.loads(line), folder)), flush=True)


def write_files(folder):
    import reading

    X, y = real("uci/concrete")
    X.assign(y=y).to_csv(f"{folder}/small.csv", index=False)
    for make in (reading.numbers, reading.mixed):
        reading.write(Path(folder, f"{make.__name__}.csv"), make(np.random.default_rng(0)), 200)


def race(other, cases, seeds, folder):
    def started(source):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
        env = os.environ | {"PYTHONPATH": str(source)}
        return subprocess.Popen([sys.executable, __file__, "--serve", folder], env=env, **pipes)

    def asked(copy, case, seed):
        print(json.dumps([case, seed]), file=copy.stdin)
        return json.loads(copy.stdout.readline())

    print_header(["Case", "Cost, as a ratio to the other's", "Score", "Less the other's"])
    with started(Path(__file__).parents[1] / "src") as ours, started(other) as theirs:
        for case in cases:
            turns = [[asked(own, case, k) for own in (ours, theirs)] for k in range(seeds + 1)]
            (cost, score), (its_cost, its_score) = np.transpose(turns[1:], (1, 2, 0))
            logs, gains = np.log(cost / its_cost), score - its_score
            ratio, root = np.exp(logs.mean()), (seeds - 1) ** 0.5
            scores = [f"{score.mean():.3f}", f"{gains.mean():+.3f} ± {gains.std() / root:.3f}"]
            cells = ["", ""] if case in JOBS else scores
            print_row([case, f"{ratio:.2f} ± {ratio * logs.std() / root:.2f}", *cells])


def main():
    import credibly as cr

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other")
    parser.add_argument("cases", nargs="*", default=[*fits(cr), *JOBS])
    parser.add_argument("--seeds", type=int, default=5)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if set(given.cases) & set(JOBS):
            write_files(folder)
        race(given.other, given.cases, given.seeds, folder)


if __name__ == "__main__":
    serve(sys.argv[2]) if sys.argv[1:2] == ["--serve"] else main()
