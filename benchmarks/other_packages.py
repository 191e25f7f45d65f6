"""Run the spellings of docs/other-packages.md beside ours, on simulated tables.

    pip install statsmodels lifelines bambi statsforecast prophet
    python benchmarks/other_packages.py [--cases cox …] [--packages survival …]

They are in other_packages.toml. R's need `Rscript` with the packages that are named there. A peer
agrees if its estimates are within half a posterior sd of ours, and any standard errors within a
fifth. Bambi's models are taken at their mode. brms is not fitted: its Stan code must hold
the given lines. The exit status is 1 if any peer differs or fails.
"""

import argparse
import contextlib
import io
import logging
import os
import subprocess
import sys
import tempfile
import tomllib
import warnings
from importlib import import_module, metadata
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_header, print_row
from scipy.special import expit

import credibly as cr

CASES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))
IMPORTS = {
    "statsmodels": "import statsmodels.api as sm, statsmodels.formula.api as smf",
    "lifelines": "from lifelines import *",
    "bambi": "import bambi as bmb",
    "statsforecast": "from statsforecast import StatsForecast, models",
    "prophet": "from prophet import Prophet",
}
# Each call prints one line: the package's version, and then its numbers or its error.
R_SCRIPT = """
d <- read.csv("d.csv", stringsAsFactors = TRUE)
sales <- read.csv("sales.csv")
stan <- function(model, lines) {
  for (line in lines) if (!grepl(line, model, fixed = TRUE)) stop("Its Stan code lacks ", line)
}
run <- function(package, code) cat("\\n@", tryCatch({
  library(package, character.only = TRUE)
  capture.output(numbers <- as.numeric(unlist(eval(code, new.env()))))
  if (package != "stats") detach(paste0("package:", package), character.only = TRUE, force = TRUE)
  c(format(packageVersion(package)), numbers)
}, error = function(e) c("failed", gsub("\\n", " ", conditionMessage(e)))), "\\n")
"""


def simulated(rng, n=600):
    """One table with a target of each kind, in which no effect is near 0, and a monthly series."""
    g, visit = np.divmod(np.arange(n), 15)
    x, t, f = rng.normal(size=n), rng.integers(0, 2, n), rng.choice(list("abc"), n)
    z, years, s = rng.uniform(0, 6, n), rng.uniform(1, 4, n), rng.uniform(0.5, 1.5, n)
    eta, level, slope = 0.5 + 0.6 * x, rng.normal(size=40)[g], rng.normal(0, 0.5, 40)[g]
    mean, is_zero = np.exp(eta), rng.random(n) < expit(x - 0.5)
    persistent = rng.normal(size=n)
    for row in np.flatnonzero(visit):
        persistent[row] = 0.8 * persistent[row - 1] + 0.6 * persistent[row]
    life = 5 * rng.weibull(1.5, n) * np.exp(0.5 * x + 0.5 * t)
    frail = life * np.exp(level / 2)
    d = pd.DataFrame({"g": g, "visit": visit, "x": x, "t": t, "f": f, "z": z, "years": years})
    d = d.assign(
        study=np.arange(n),
        s=s,
        n=10,
        w=np.exp(0.5 * x) * s,
        y=rng.normal(eta + t + (f == "b") * (1 + t) + (f == "c") * (x - 1)),
        mixed=rng.normal(eta + level + slope * x),
        serial=eta + persistent,
        blurred=rng.normal(eta + persistent, 0.6),
        curved=rng.normal(np.sin(z) + eta, 0.5),
        spread=rng.normal(eta, np.exp(x / 2)),
        wild=eta + rng.standard_t(3, n),
        gain=rng.normal(0.5, np.hypot(0.8, s)),
        ill=1 * (rng.logistic(eta + t) > 1),
        ill_by_group=1 * (rng.logistic(eta + level) > 0),
        k=rng.binomial(10, expit(eta)),
        count=rng.poisson(mean * years),
        clumped=rng.negative_binomial(3, 3 / (3 + 2 * mean)),
        inflated=rng.poisson(2 * mean) * ~is_zero,
        amount=rng.gamma(4, mean / 4),
        spend=rng.gamma(4, mean / 4) * ~is_zero,
        uneven=rng.gamma(4 / mean, mean * mean / 4),
        share=rng.beta(8 * expit(eta), 8 * expit(-eta)),
        rating=pd.cut(rng.logistic(eta), [-99, 0, 1.5, 99], labels=["1 low", "2 mid", "3 high"]),
        choice=np.array(list("abc"))[rng.gumbel(np.outer(x, [0.5, -0.5, 1])).argmax(axis=1)],
        time=life.clip(max=10),
        e=1 * (life < 10),
        frail=frail.clip(max=10),
        frail_e=1 * (frail < 10),
        t0=rng.uniform(0, 2, n),
        lo=np.floor(life) + 0.01,
        hi=np.floor(life) + 1.01,
    )
    d = d.assign(capped=d["y"].clip(upper=2), c=1 * (d["y"] > 2), failures=10 - d["k"])
    d["answer"] = np.where(d["ill"], "yes", "no")
    month, price = np.arange(102), rng.uniform(4, 6, 102)
    sales = pd.DataFrame({"ds": pd.date_range("2015", periods=102, freq="MS"), "price": price})
    sales["y"] = rng.normal(200 + month / 2 + 20 * np.sin(month * np.pi / 6), 3)
    sales["sold"] = sales["y"] - 15 * price
    return d, sales


def mode(formula, data, **arguments):
    """The posterior mode of Bambi's model, which is far quicker to get than its draws."""
    model = import_module("bambi").Model(formula, data, center_predictors=False, **arguments)
    model.build()
    return import_module("pymc").find_MAP(model=model.backend.model, progressbar=False)


def evaluate(code, names):
    """The value of the last line."""
    *steps, last = code.strip().splitlines()
    with contextlib.redirect_stdout(io.StringIO()):
        exec("\n".join(steps), names := dict(names))
        return eval(last, names)


def in_python(package, code, names):
    try:
        numbers = evaluate(f"{IMPORTS[package]}\n{code.strip()}", names)
        return metadata.version(package), np.hstack([np.ravel(part) for part in numbers])
    except Exception as error:
        return "failed", repr(error)


def in_r(calls, d, sales):
    script = R_SCRIPT + "".join(f'run("{name}", quote({{{code}}}))\n' for name, code in calls)
    with tempfile.TemporaryDirectory() as folder:
        d.to_csv(Path(folder, "d.csv"), index=False)
        sales.to_csv(Path(folder, "sales.csv"), index=False)
        printed = subprocess.check_output(
            ["Rscript", "-"], input=script, cwd=folder, text=True, stderr=subprocess.DEVNULL
        )
    for _, version, *rest in (line.split() for line in printed.splitlines() if line[:1] == "@"):
        numbers = pd.to_numeric(rest, errors="coerce")
        yield version, " ".join(rest) if version == "failed" else numbers


def judged(ours, theirs):
    """The largest gap in our sds, the range of their standard errors over those, and a verdict."""
    if isinstance(theirs, str):
        return "", "", theirs
    if not len(theirs):
        return "", "", "agrees"  # in its Stan code
    mean, sd = ours["mean"].to_numpy(), ours["sd"].to_numpy()
    if len(theirs) not in (len(mean), 2 * len(mean)):
        return "", "", f"gave {len(theirs)} numbers for {len(mean)}"
    estimates, *errors = theirs.reshape(-1, len(mean))
    gap, ratios = np.max(np.abs(estimates - mean) / sd), np.reshape(errors, (-1, len(sd))) / sd
    agrees = gap < 0.5 and np.all(np.abs(ratios - 1) < 0.2)
    verdict = "agrees" if agrees else f"{theirs.round(3)} against {mean.round(3)} ± {sd.round(3)}"
    return f"{gap:.2f}", f"{ratios.min():.2f} to {ratios.max():.2f}" if errors else "", verdict


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=CASES)
    parser.add_argument("--packages", nargs="+")
    given = parser.parse_args()
    os.environ.setdefault("PYTENSOR_FLAGS", "mode=FAST_COMPILE,cxx=")  # Bambi compiles nothing
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    d, sales = simulated(np.random.default_rng(0))

    def fit(formula, data=d, **arguments):
        return cr.fit(formula, data, random_state=0, **arguments)

    names = {"np": np, "pd": pd, "cr": cr, "d": d, "sales": sales, "fit": fit, "mode": mode}
    peers = [
        (case, package, code)
        for case in given.cases
        for package, code in CASES[case].items()
        if package != "ours" and package in (given.packages or [package])
    ]
    of_r = in_r([(name, code) for _, name, code in peers if name not in IMPORTS], d, sales)
    ours, verdicts = {}, set()
    print_header(["Case", "Package", "Version", "Gap, in sds", "Standard errors", "Verdict"])
    for case, package, code in peers:
        if case not in ours:
            ours[case] = evaluate(CASES[case]["ours"], names)
        version, theirs = in_python(package, code, names) if package in IMPORTS else next(of_r)
        *figures, verdict = judged(ours[case], theirs)
        print_row([case, package, version, *figures, verdict])
        verdicts.add(verdict)
    sys.exit(verdicts != {"agrees"})


if __name__ == "__main__":
    main()
