"""How often an effect's 90% interval covers the truth, how wide it is, and what that costs.

python benchmarks/verdict.py [coverage] [width] [cost] [acic] [--tables 400] [--rows 50 400 5000]
    [--models formula linear network auto] [--only DESIGN …]
"""

import argparse
import time
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from common import best_seconds, print_header, print_row, reference_data
from designs import CLEAN, FAULTY, linear_models
from joblib import Parallel, delayed

import credibly as cr
from credibly.posterior.fit import spec_of


def over_tables(given, design, model, rows, measure):
    def one(seed):
        warnings.simplefilter("ignore")
        simulated = design(np.random.default_rng(seed), rows)
        return measure(simulated, simulated.fit(model, n_jobs=1, random_state=seed))

    return np.mean(Parallel(given.jobs)(map(delayed(one), range(given.tables))), axis=0)


def cells(given, designs, measure, text):
    print_header(["Design", "Model", *(f"{rows:,} rows" for rows in given.rows)])
    for design in (own for own in designs if not given.only or own.__name__ in given.only):
        for model in given.models or linear_models(design):
            found = (over_tables(given, design, model, rows, measure) for rows in given.rows)
            print_row([design.__name__.replace("_", " "), model, *map(text, found)])


def coverage(given):
    def covers(simulated, model):
        return simulated.covers(simulated.effect(model))

    cells(given, FAULTY, covers, lambda share: f"{100 * share:.1f}")


def width(given):
    """Over that of the model's own interval; and in brackets, the coverage."""

    def widths(simulated, model):
        both = [simulated.effect(model, corrected=own) for own in (True, False)]
        return [*(own["upper"] - own["lower"] for own in both), simulated.covers(both[0])]

    cells(given, CLEAN, widths, lambda found: f"{found[0] / found[1]:.2f} ({100 * found[2]:.1f})")


def cost(_):
    rng = np.random.default_rng(0)
    print_header(["Fit", "Seconds without", "With", "Ratio", "Times X.T @ X"])
    for name, model, rows, columns in [
        ("Exact", cr.LinearRegressor(), 1000, 10),
        ("Exact", cr.LinearRegressor(), 10**6, 100),
        ("Logistic", cr.LinearClassifier(random_state=0), 1000, 10),
        ("Logistic", cr.LinearClassifier(random_state=0), 20_000, 20),
        ("Network", cr.NetworkRegressor(random_state=0), 1000, 10),
    ]:
        X = rng.normal(size=(rows, columns))
        y, spec = (
            X @ rng.normal(size=columns) / columns**0.5 + rng.normal(size=rows),
            spec_of(model),
        )
        labelled, seconds = spec.labelled(X, y > 0 if spec.classify else y), ([], [])
        for _ in range(9 if name == "Exact" else 3):
            for own, times in zip((replace(spec, is_fold=True), spec), seconds, strict=True):
                start = time.perf_counter()
                own.fit(labelled)
                times.append(time.perf_counter() - start)
        without, whole = map(min, seconds)
        gram = f"{whole / best_seconds(lambda X=X: X.T @ X):.2f}" if rows == 10**6 else ""
        figures = f"{without:.3f}", f"{whole:.3f}", f"{whole / without:.2f}", gram
        print_row([f"{name}, {rows:,} × {columns}", *figures])


def acic(_):
    """The average effect on the treated, beside DoubleML's with boosted trees."""
    from doubleml import DoubleMLData, DoubleMLIRM
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    folder = reference_data() / "acic"
    print_header(["Table", "Truth", "Auto", "Auto's own", "DoubleML"])
    for number in (1, 2, 3):
        table = pd.read_csv(folder / f"{number}.csv")
        X, treated = pd.read_csv(folder / "x.csv").assign(z=table["z"]), table["z"] == 1
        model = cr.AutoRegressor(random_state=0).fit(X, table["y"])
        found = [
            cr.effects(model, X[treated], "z", corrected=own).loc[0, ["mean", "lower", "upper"]]
            for own in (True, False)
        ]
        np.random.seed(0)  # noqa: NPY002  (by which DoubleML splits)
        data = DoubleMLData(pd.get_dummies(X, dtype=float).assign(y=table["y"]), "y", "z")
        learners = (
            HistGradientBoostingRegressor(),
            HistGradientBoostingClassifier(early_stopping=True),
        )
        peer = DoubleMLIRM(data, *learners, score="ATTE").fit()
        found.append([peer.coef[0], *peer.confint(level=0.9).iloc[0]])
        truth = table["true_effect"][treated].mean()
        print_row(
            [number, f"{truth:.2f}", *("{:.2f} ({:.2f} to {:.2f})".format(*f) for f in found)]
        )


def main():
    parts = {part.__name__: part for part in (coverage, width, cost, acic)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--tables", type=int, default=400)
    parser.add_argument("--rows", type=int, nargs="+", default=[50, 400, 5000])
    parser.add_argument("--models", nargs="+")
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--jobs", type=int, default=-1)
    given = parser.parse_args()
    for name in given.parts:
        parts[name](given)
        print()


if __name__ == "__main__":
    main()
