"""A whole posterior against lme4's point estimate, each as a whole process.

    python benchmarks/lme4.py [--problems …] [--seeds 0 1 2] [--without-lme4]

It needs `Rscript` with lme4. Each process starts its language, reads a CSV file, fits the formula
with its defaults, and makes a summary. Times are medians over the seeds.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_header, print_row, reference_data

OURS = """
import json, os, resource, sys, time, pandas as pd, credibly as cr
path, formula, family, seed = sys.argv[1:]
table, fit = pd.read_csv(path), cr.fit
start = time.perf_counter()
model = fit(formula, table, family=family, random_state=int(seed))
seconds, summary, found = time.perf_counter() - start, model.summary(), model.diagnostics_
memory, size = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, 0
if "SAVE" in os.environ:
    model.save(path + ".credibly")
    size = os.path.getsize(path + ".credibly") / 1e6
print(json.dumps([seconds, found.ess_bulk, found.ok, memory, size]))
"""
THEIRS = """
suppressMessages(library(lme4))
table <- read.csv({path}, stringsAsFactors = TRUE)
time <- system.time(model <- {call}{formula}, data = table))
invisible(summary(model))
cat(time[["elapsed"]])
"""
CALLS = {
    "gaussian": "lmer(",
    "poisson": "glmer(family = poisson, ",
    "bernoulli": "glmer(family = binomial, ",
}


def shared(name):
    return lambda _: pd.read_csv(reference_data() / f"{name}.csv")


def effects(rng, codes, sd):
    return sd * rng.normal(size=codes.max() + 1)[codes]


def pupils(rng):
    """10,000 pupils have a teacher in each of 1 to 4 years. One in fifty changes school."""
    pupil = np.repeat(np.arange(10_000), rng.integers(1, 5, 10_000))
    year = pd.Series(pupil).groupby(pupil).cumcount().to_numpy()
    school = rng.integers(0, 80, 10_000)[pupil]
    moves = (rng.random(10_000) < 0.02)[pupil] & (year > 1)
    school = np.where(moves, rng.integers(0, 80, 10_000)[pupil], school)
    teacher = 16 * school + 4 * year + rng.integers(0, 4, len(pupil))
    small = rng.random(teacher.max() + 1)[teacher] < 0.3
    y = 0.5 * year + 0.2 * small + effects(rng, pupil, 1) + effects(rng, teacher, 0.5)
    y += effects(rng, school, 0.4) + 0.6 * rng.normal(size=len(y))
    codes = {"pupil": pupil, "teacher": teacher, "school": school}
    return pd.DataFrame({**codes, "year": year, "small": 1 * small, "y": y})


def mothers(rng):
    """1,600 mothers in 160 villages have one or two children."""
    mother = np.repeat(np.arange(1600), 1 + (rng.random(1600) < 0.35))
    village = rng.integers(0, 160, 1600)[mother]
    age, rural = rng.normal(size=len(mother)), 1 * (rng.random(160) < 0.7)[village]
    logit = 0.5 * age - 0.7 * rural + effects(rng, mother, 1.8) + effects(rng, village, 0.9)
    y = 1 * (logit + rng.logistic(size=len(mother)) > 0)
    return pd.DataFrame({"mother": mother, "village": village, "age": age, "rural": rural, "y": y})


def chicks(rng):
    """Ticks on 400 chicks, in 120 broods at 60 places."""
    brood = rng.integers(0, 120, 400)
    place = rng.integers(0, 60, 120)[brood]
    height, year = rng.normal(size=60)[place], rng.choice(list("abc"), 120)[brood]
    eta = 0.5 - 0.8 * height + (year == "b") + effects(rng, brood, 0.8) + effects(rng, place, 0.5)
    columns = {"brood": brood, "place": place, "height": height, "year": year}
    return pd.DataFrame({**columns, "y": rng.poisson(np.exp(eta))})


def many(rows, crossed):
    def table(rng):
        a, b = rng.integers(0, rows // 10, rows), rng.integers(0, rows // 200, rows)
        x = rng.normal(size=rows)
        y = x + effects(rng, a, 0.7) + crossed * effects(rng, b, 0.5) + rng.normal(size=rows)
        return pd.DataFrame({"a": a, "b": b, "x": x, "y": y})

    return table, "y ~ x + (1 | a)" + crossed * " + (1 | b)", "gaussian"


PROBLEMS = {
    "sleepstudy": (shared("formulas/sleepstudy"), "Reaction ~ Days + (Days | Subject)", "gaussian"),
    "epil2": (
        shared("formulas/epil2_negbin"),
        "y ~ Base*trt + Age + Visit + (Visit | subject)",
        "poisson",
    ),
    "chicks": (chicks, "y ~ year + height + (1 | brood) + (1 | place)", "poisson"),
    "mothers": (mothers, "y ~ age + rural + (1 | mother) + (1 | village)", "bernoulli"),
    "verbagg": (
        shared("formulas/verbagg"),
        "r2 ~ Anger + Gender + btype + situ + (situ | id) + (1 | item)",
        "bernoulli",
    ),
    "pupils": (pupils, "y ~ year + small + (1 | pupil) + (1 | teacher) + (1 | school)", "gaussian"),
    "chem97": (
        shared("studies/chem97"),
        "score ~ gcsescore + gender + (gcsescore | school) + (1 | lea)",
        "gaussian",
    ),
    "insteval": (
        shared("formulas/insteval"),
        "y ~ service*factor(dept) + (1 | s) + (1 | d)",
        "gaussian",
    ),
}
LARGE = {
    "tenth": many(10**5, False),
    "million": many(10**6, False),
    "crossed_tenth": many(10**5, True),
    "crossed_million": many(10**6, True),
}


def timed(command, script=None):
    start = time.perf_counter()
    done = subprocess.run(command, input=script, stdout=subprocess.PIPE, text=True, check=True)
    return time.perf_counter() - start, json.loads(done.stdout.splitlines()[-1])


def race(path, formula, family, seeds, with_lme4):
    ours = [
        timed([sys.executable, "-W", "ignore", "-c", OURS, path, formula, family, str(seed)])
        for seed in seeds
    ]
    whole = statistics.median(seconds for seconds, _ in ours)
    fit, ess, _, memory, size = np.median([figures for _, figures in ours], axis=0)
    converged = f"{sum(figures[2] for _, figures in ours)} of {len(ours)}"
    cells = [f"{whole:.1f} ({fit:.1f})", f"{ess:,.0f}", converged, f"{memory:.2f}", f"{size:.1f}"]
    if not with_lme4:
        return cells
    script = THEIRS.format(path=json.dumps(path), call=CALLS[family], formula=formula)
    peer, its_fit = np.median([timed(["Rscript", "-"], script) for _ in seeds], axis=0)
    return [*cells, f"{peer:.1f} ({its_fit:.1f})", f"{whole / peer:.2f}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS | LARGE, default=PROBLEMS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--without-lme4", action="store_true")
    given = parser.parse_args()
    names = ["Problem", "Seconds (the fit's)", "Least ESS", "Converged", "GB", "File (MB)"]
    print_header(names + ["lme4's", "Ratio"] * (not given.without_lme4))
    with tempfile.TemporaryDirectory() as folder:
        for name in given.problems:
            table, formula, family = (PROBLEMS | LARGE)[name]
            table(np.random.default_rng(0)).to_csv(path := str(Path(folder, "a.csv")), index=False)
            print_row([name, *race(path, formula, family, given.seeds, not given.without_lme4)])


if __name__ == "__main__":
    main()
