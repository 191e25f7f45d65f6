"""Auto against the best of its own candidates, and its time against one network fit.

    python benchmarks/auto.py scores [NAME …]
    python benchmarks/auto.py folds NAME …
    python benchmarks/auto.py speed
    python benchmarks/auto.py limit

For scores, a quarter of each table is set aside first; a third, if it has under 200 rows.
For folds, each quarter is set aside in turn.
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import print_header, print_row, reference_data
from sklearn.model_selection import KFold, StratifiedKFold, train_test_split

import credibly as cr

FOLDERS, MOST_ROWS = ("uci", "classification", "wide", "posteriordb"), 2000


def tables():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 55))
    yield (
        "linear, 50 irrelevant columns",
        X,
        X[:, :5] @ rng.normal(size=5) + rng.normal(size=400),
        False,
    )
    for folder in FOLDERS:
        for path in sorted((reference_data() / folder).glob("*.csv")):
            table = pd.read_csv(path, na_values=["?"])
            if len(table) <= MOST_ROWS:
                classify = folder == "classification" or path.stem == "ovarian"
                yield path.stem, table.iloc[:, :-1], table.iloc[:, -1], classify


def splits(y, classify, in_turn):
    rows = np.arange(len(y))
    if in_turn:
        return (StratifiedKFold if classify else KFold)(4, shuffle=True, random_state=0).split(
            rows, y
        )
    share, strata = 1 / 4 if len(y) >= 200 else 1 / 3, y if classify else None
    return [train_test_split(rows, test_size=share, stratify=strata, random_state=0)]


def log_scores(X, y, classify, train, test):
    """A column for each candidate, and one for Auto."""
    X, y = pd.DataFrame(X), pd.Series(y)
    model = (cr.AutoClassifier if classify else cr.AutoRegressor)(random_state=0)
    models = model.fit(X.iloc[train], y.iloc[train]).models_ | {"auto": model}
    return pd.DataFrame(
        {k: m.predict_dist(X.iloc[test]).logpdf(y.iloc[test]) for k, m in models.items()}
    )


def scores(names, in_turn):
    print_header(["Table", "Auto", "Best candidate", "Difference", "Within 0.05 or 2 SE"])
    for name, X, y, classify in tables():
        if names and not any(part in name for part in names):
            continue
        each = pd.concat(log_scores(X, y, classify, *rows) for rows in splits(y, classify, in_turn))
        ours = each.pop("auto")
        best = each.mean().idxmax()
        gap, error = (ours - each[best]).mean(), (ours - each[best]).sem()
        verdict = "yes" if gap > -max(0.05, 2 * error) else "no"
        theirs = f"{best}: {each[best].mean():.3f}"
        print_row([name, f"{ours.mean():.3f}", theirs, f"{gap:+.3f} ± {error:.3f}", verdict])


def speed():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 10))
    y = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + X[:, 3] + 0.3 * rng.normal(size=1000)

    def seconds(action):
        start = time.perf_counter()
        action()
        return time.perf_counter() - start

    def both(folder):
        auto = cr.AutoRegressor(random_state=0)
        return (
            seconds(lambda: cr.NetworkRegressor(random_state=0).fit(X, y)),
            seconds(lambda: cr.report(auto.fit(X, y), X, y, Path(folder, "r.html"))),
        )

    print_header(["Run", "One network (s)", "Auto and its report (s)", "Ratio"])
    with tempfile.TemporaryDirectory() as folder:
        for run in ("first, which compiles", "second", "third", "fourth"):
            network, auto = both(folder)
            print_row([run, f"{network:.1f}", f"{auto:.1f}", f"{auto / network:.1f}"])


def limit():
    X = pd.read_csv(reference_data() / "mixed" / "attrition.csv")
    y = X.pop("Attrition")
    print_header(["time_limit", "Seconds", "Candidates", "Rows held out"])
    for seconds in (5, 10, 20, 40):
        start = time.perf_counter()
        model = cr.AutoClassifier(time_limit=seconds, random_state=0).fit(X, y)
        taken, check = f"{time.perf_counter() - start:.1f}", model.held_out_
        print_row([seconds, taken, ", ".join(model.weights_), check.rows if check else 0])
        time.sleep(5)  # for what was left behind to stop


if __name__ == "__main__":
    warnings.simplefilter("ignore", cr.FitWarning)
    if timing := {"speed": speed, "limit": limit}.get("".join(sys.argv[1:2])):
        timing()
    else:
        scores(sys.argv[2:], sys.argv[1:2] == ["folds"])
