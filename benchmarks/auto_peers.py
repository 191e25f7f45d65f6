"""Auto beside CatBoost, and beside another copy of Credibly, such as the last release.

    git archive RELEASE src | tar -x -C FOLDER
    python benchmarks/auto_peers.py [TABLE …] [--other FOLDER/src] [--rows 2000] [--seed 0]

It needs `pip install catboost`. Up to three quarters of a table are fitted, and up to 4,000 other
rows are scored. Each fit has a fresh process, so Auto's CPU time includes compiling.

All are scored on one scale. A count has the probability of the numbers that round to it, and among
counts or amounts a 0 has that of all below it too. Errors are standard errors over the rows.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_header, print_row, reference_data, regression_scores
from scipy import stats
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split

FOLDERS, TEST_ROWS = ("mixed", "uci", "classification"), 4000


def paths():
    found = (sorted((reference_data() / folder).glob("*.csv")) for folder in FOLDERS)
    return {path.stem: path for folder in found for path in folder}


def split(name, rows, seed):
    """Training inputs and target, test inputs and target, and whether the target is a class."""
    path = paths()[name]
    table = pd.read_csv(path, na_values=["?"])
    table = table.assign(date=pd.to_datetime(table["date"])) if "date" in table else table
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    classify = path.parent.name == "classification" or not pd.api.types.is_numeric_dtype(y)
    train = min(rows, 3 * len(y) // 4)
    sizes = {"train_size": train, "test_size": min(TEST_ROWS, len(y) - train)}
    X, X_test, y, y_test = train_test_split(
        X, y, **sizes, stratify=y if classify else None, random_state=seed
    )
    return X, y.to_numpy(), X_test, y_test.to_numpy(), classify


def log_scores(predictive, y, seen):
    """`seen` is the training target."""
    with np.errstate(divide="ignore", invalid="ignore"):
        density = predictive.logpdf(y)
        if seen.min() < 0:
            return density
        if (seen == seen.round()).all():
            mass = predictive.cdf(y + 0.5) - np.where(y == 0, 0, predictive.cdf(y - 0.5))
            return np.where(mass > 1e-11, np.log(mass), density)
        piled = np.mean(seen == 0) > 0.02
        return np.where(piled & (y == 0), np.log(predictive.cdf(0 * y)), density)


class Errors:
    """Student-t errors around predictions of the target, or of log(target + shift)."""

    def __init__(self, centre, errors, shift):
        df, location, scale = stats.t.fit(errors)
        self.each, self.shift = stats.t(df, centre + location, scale), shift
        # A Student-t has no mean once it is exponentiated, so the errors themselves give it.
        smeared = 0 if shift is None else np.exp(centre) * np.exp(errors).mean() - shift
        self.mean = lambda: centre if shift is None else smeared

    def cdf(self, y):
        return self.each.cdf(y if self.shift is None else np.log((y + self.shift).clip(1e-300)))

    def logpdf(self, y):
        if self.shift is None:
            return self.each.logpdf(y)
        return self.each.logpdf(np.log(y + self.shift)) - np.log(y + self.shift)

    def rvs(self, size, random_state):
        """Without the outer thousandths, which would make the CRPS infinite."""
        shares = np.random.default_rng(random_state).uniform(0.001, 0.999, (size, 1))
        draws = self.each.ppf(shares)
        return draws if self.shift is None else np.exp(draws) - self.shift


def boosted(X, y, X_test, classify, seed):
    """Five models, each stopped early by its own fold: their held-out and mean test predictions."""
    from catboost import CatBoostClassifier, CatBoostRegressor

    def prepared(table):
        for name in table.select_dtypes("datetime"):
            dates = table[name].dt
            parts = {"weekday": dates.weekday, "day of year": dates.dayofyear}
            table = table.assign(**parts, **{name: table[name].astype("int64")})
        texts = table.select_dtypes(exclude="number")
        return table.assign(**texts.astype(object).fillna("").astype(str)), list(texts)

    (X, texts), (X_test, _), held, tests = prepared(X), prepared(X_test), np.zeros(len(y)), []
    folds = (StratifiedKFold if classify else KFold)(5, shuffle=True, random_state=seed)
    for train, test in folds.split(X, y):
        model = (CatBoostClassifier if classify else CatBoostRegressor)(
            cat_features=texts, random_seed=seed, verbose=False, allow_writing_files=False
        )
        stop = {"eval_set": (X.iloc[test], y[test]), "early_stopping_rounds": 50}
        model.fit(X.iloc[train], y[train], **stop)
        tests.append((model.predict_proba if classify else model.predict)(X_test))
        held[test] = 0 if classify else model.predict(X.iloc[test])
    return held, np.mean(tests, axis=0)


def by_catboost(X, y, X_test, classify, seed):
    if classify:
        return boosted(X, y, X_test, True, seed)[1], ""
    found = {}
    for shift in [None, *[float(y.min() == 0)] * bool(y.min() >= 0)]:
        target = y if shift is None else np.log(y + shift)
        held, centre = boosted(X, target, X_test, False, seed)
        score = log_scores(Errors(held, target - held, shift), y, y).mean()
        found[score] = Errors(centre, target - held, shift), "raw" if shift is None else "logged"
    return found[max(found)]


def by_auto(X, y, X_test, classify, seed):
    import credibly as cr

    model = (cr.AutoClassifier if classify else cr.AutoRegressor)(random_state=seed).fit(X, y)
    weights = ", ".join(f"{name} {own:.2f}" for name, own in model.weights_.items() if own)
    return (model.predict_proba if classify else model.predict_dist)(X_test), weights


def measure(contender, name, rows, seed):
    X, y, X_test, y_test, classify = split(name, int(rows), int(seed))
    __import__("catboost" if contender == "catboost" else "credibly.auto.estimators")
    start = time.process_time()
    found, about = globals()[f"by_{contender}"](X, y, X_test, classify, int(seed))
    figures = {"CPU": time.process_time() - start, "about": about, "rows": len(y)}
    if classify:
        right = found[np.arange(len(y_test)), np.searchsorted(np.unique(y), y_test)]
        return figures | {"scores": np.log(right).tolist()}
    on_grid = pd.Series(y).duplicated(keep=False).mean() > 0.5
    figures |= regression_scores(found, y_test) | {"grid": bool(on_grid)}
    return figures | {"scores": log_scores(found, y_test, y).tolist()}


def measured(contender, name, rows, seed, source=None):
    env = os.environ | ({"PYTHONPATH": source} if source else {})
    command = [sys.executable, __file__, "--run", contender, name, str(rows), str(seed)]
    output = subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output.splitlines()[-1])


def lead(ours, theirs):
    gains = np.subtract(ours["scores"], theirs["scores"])
    return f"{gains.mean():+.3f} ± {stats.sem(gains):.3f}"


def row(name, ours, peer, other):
    cells = [name, f"{ours['rows']:,}", f"{np.mean(ours['scores']):.3f}", lead(ours, peer)]
    if "RMSE" in ours:
        cells += [f"{ours[key] / peer[key]:.2f}" for key in ("RMSE", "CRPS")]
        cells.append(f"{ours['90% coverage']:.0%}" + " (grid)" * ours["grid"])
    else:
        cells += [""] * 3
    cells += [f"{ours['CPU']:.1f}", f"{peer['CPU']:.1f}"]
    return cells + ([f"{other['CPU']:.1f}", lead(ours, other)] if other else []) + [ours["about"]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*")
    parser.add_argument("--other")
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    given, runs = parser.parse_args(), []
    names = ["Table", "Rows", "Log score", "Less CatBoost's", "RMSE ratio", "CRPS ratio"]
    names += ["90% coverage", "CPU (s)", "CatBoost's"]
    print_header(
        [*names, *["The other's", "Score less the other's"] * bool(given.other), "Weights"]
    )
    for name in given.tables or paths():
        case = name, given.rows, given.seed
        ours, peer = measured("auto", *case, str(HERE)), measured("catboost", *case)
        other = given.other and measured("auto", *case, given.other)
        print_row(row(name, ours, peer, other))
        runs.append([ours["CPU"], peer["CPU"], other["CPU"] if other else np.nan])
    ours, peer, other = stats.gmean(runs)
    print(f"\nCPU, as a geometric mean: {ours / peer:.2f} of CatBoost's", end="")
    print(f", and {ours / other:.2f} of the other's." if given.other else ".")


HERE = Path(__file__).parents[1] / "src"

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(measure(*sys.argv[2:]))) if sys.argv[1:2] == ["--run"] else main()
