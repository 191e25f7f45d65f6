"""The default network on the UCI regression sets, as a Markdown table.

    python benchmarks/uci.py [SET ...] [--splits N]

Scores are means over the standard splits, with the standard error of the log-likelihood. Seconds
are those of the median fit. "Warned" counts the fits that reported a problem.
"""

import argparse
import time
import warnings
from itertools import islice

import pandas as pd
from common import print_header, print_row, regression_scores, uci_splits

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
COLUMNS = ["set", "splits", "log-likelihood", "RMSE", "CRPS", "90% coverage", "seconds", "warned"]


def run(name: str, splits: int, n_jobs: int) -> pd.DataFrame:
    """A row of scores for each split."""
    rows = []
    for seed, (X, y, X_test, y_test) in enumerate(islice(uci_splits(name), splits)):
        start = time.perf_counter()
        with warnings.catch_warnings(action="ignore", category=cr.FitWarning):
            model = cr.NetworkRegressor(random_state=seed, n_jobs=n_jobs).fit(X, y)
        seconds = time.perf_counter() - start
        scores = regression_scores(model.predict_dist(X_test), y_test.to_numpy())
        rows.append({**scores, "seconds": seconds, "warned": not model.diagnostics_.ok})
    return pd.DataFrame(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="*", help=f"any of {', '.join(SPLITS)}; default: all")
    parser.add_argument("--splits", type=int, help="default: 20, or fewer for the large sets")
    parser.add_argument("--jobs", type=int, default=-1, help="cores to use; default: all")
    arguments = parser.parse_args()
    if unknown := set(arguments.sets) - set(SPLITS):
        parser.error(f"unknown sets: {', '.join(sorted(unknown))}")
    print_header(COLUMNS)
    for name in arguments.sets or SPLITS:
        scores = run(name, arguments.splits or SPLITS[name], arguments.jobs)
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
                scores["warned"].sum(),
            ]
        )


if __name__ == "__main__":
    main()
