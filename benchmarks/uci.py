"""The default network, or NGBoost, on the UCI regression sets, as a Markdown table.

    python benchmarks/uci.py [SET ...] [--splits N] [--model auto|mcmc|minibatch|…|ngboost]

Scores are means over the standard splits, with the standard error of the log-likelihood. Seconds
are those of the median fit, by the clock and summed over cores. "Warned" counts the fits that
reported a problem. NGBoost needs `pip install ngboost`.
"""

import argparse
import time
import warnings
from contextlib import redirect_stdout
from itertools import islice

import numpy as np
import pandas as pd
from common import print_header, print_row, regression_scores, uci_splits
from scipy.stats import norm

import credibly as cr

SPLITS = {
    "concrete": 20,
    "energy": 20,
    "yacht": 20,
    "wine-red": 20,
    "kin8nm": 5,
    "naval": 5,
    "power": 5,
    "protein": 2,
}
MODELS = ["auto", "mcmc", "minibatch", "laplace", "map", "nuts", "ngboost"]
COLUMNS = ["set", "splits", "log-likelihood", "RMSE", "CRPS", "90% coverage"]


class Normals:
    """A Gaussian for each row, as `regression_scores` takes it."""

    def __init__(self, mean: np.ndarray, sd: np.ndarray) -> None:
        self.each = norm(mean, sd)
        self.mean, self.cdf, self.logpdf = self.each.mean, self.each.cdf, self.each.logpdf

    def rvs(self, size: int, random_state: int) -> np.ndarray:
        return self.each.rvs((size, len(self.mean())), random_state)


class NGBoost:
    """Up to 500 rounds at the rate 0.05, stopped where a tenth of the rows, held out, say so."""

    def __init__(self, seed: int) -> None:
        from ngboost import NGBRegressor

        self.model = NGBRegressor(
            learning_rate=0.05,
            minibatch_frac=0.5,
            early_stopping_rounds=30,
            random_state=seed,
            verbose=False,
        )

    def fit(self, X: pd.DataFrame, y: pd.Series) -> "NGBoost":
        self.centre, self.unit = y.mean(), y.std()
        with redirect_stdout(None):
            self.model.fit(X.to_numpy(), (y.to_numpy() - self.centre) / self.unit)
        return self

    def predict_dist(self, X: pd.DataFrame) -> Normals:
        found = self.model.pred_dist(X.to_numpy(), self.model.best_val_loss_itr + 1)
        return Normals(self.centre + self.unit * found.loc, self.unit * found.scale)


def run(name: str, splits: int, method: str, n_jobs: int) -> pd.DataFrame:
    """A row of scores for each split."""
    rows = []
    for seed, (X, y, X_test, y_test) in enumerate(islice(uci_splits(name), splits)):
        ours = cr.NetworkRegressor(method=method, random_state=seed, n_jobs=n_jobs)
        model = NGBoost(seed) if method == "ngboost" else ours
        start, used = time.perf_counter(), time.process_time()
        with warnings.catch_warnings(action="ignore", category=cr.FitWarning):
            model.fit(X, y)
            times = {"seconds": time.perf_counter() - start, "CPU": time.process_time() - used}
            scores = regression_scores(model.predict_dist(X_test), y_test.to_numpy())
        rows.append({**scores, **times, "warned": model is ours and not ours.diagnostics_.ok})
    return pd.DataFrame(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="*", help=f"any of {', '.join(SPLITS)}; default: all")
    parser.add_argument("--splits", type=int, help="default: 20, or fewer for the large sets")
    parser.add_argument("--model", choices=MODELS, default="auto", help="a method, or the peer")
    parser.add_argument("--jobs", type=int, default=-1, help="cores to use; default: all")
    arguments = parser.parse_args()
    if unknown := set(arguments.sets) - set(SPLITS):
        parser.error(f"unknown sets: {', '.join(sorted(unknown))}")
    print_header([*COLUMNS, "seconds", "CPU seconds", "warned"])
    for name in arguments.sets or SPLITS:
        scores = run(name, arguments.splits or SPLITS[name], arguments.model, arguments.jobs)
        mean = scores.mean()
        error = f" ± {scores['log-likelihood'].sem():.3f}" if len(scores) > 1 else ""
        print_row(
            [
                name,
                len(scores),
                f"{mean['log-likelihood']:.3f}{error}",
                f"{mean['RMSE']:.3g}",
                f"{mean['CRPS']:.3g}",
                f"{mean['90% coverage']:.1%}",
                f"{scores['seconds'].median():.1f}",
                f"{scores['CPU'].median():.1f}",
                scores["warned"].sum(),
            ]
        )


if __name__ == "__main__":
    main()
