"""Exact linear regression against a bare matrix product and scikit-learn's BayesianRidge."""

import tracemalloc

import numpy as np
from common import best_seconds, print_header, print_row
from sklearn.linear_model import BayesianRidge

import credibly as cr


def peak_bytes(action):
    tracemalloc.start()
    action()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def timed_row(task, ours, peer, theirs):
    print_row([task, f"{ours:.2f} s", f"{peer}: {theirs:.2f} s", f"{ours / theirs:.2f}"])


def main():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1_000_000, 100))
    y = X @ rng.standard_normal(100) + rng.standard_normal(len(X))
    model, ridge = cr.LinearRegressor(), BayesianRidge()
    print_header(["Task", "Credibly", "Beside", "Ratio"])

    tenth = best_seconds(lambda: model.fit(X[:100_000], y[:100_000]), 5)
    fit = best_seconds(lambda: model.fit(X, y), 5)
    timed_row("Fit 1,000,000 × 100", fit, "`X.T @ X`", best_seconds(lambda: X.T @ X, 5))
    timed_row("The same", fit, "`BayesianRidge`", best_seconds(lambda: ridge.fit(X, y), 1))
    timed_row("The same", fit, "a tenth of the rows", tenth)
    extra = peak_bytes(lambda: model.fit(X, y))
    print_row(["Its extra memory", f"{extra / 1e6:.0f} MB", "X: 800 MB", f"{extra / X.nbytes:.2f}"])

    theirs = best_seconds(lambda: ridge.predict(X, return_std=True))
    for rows in (1_000_000, 1000):
        model.fit(X[:rows], y[:rows])
        task = f"Intervals for 1,000,000 rows, fitted on {rows:,}"
        timed_row(
            task, best_seconds(lambda: model.predict_interval(X), 2), "`BayesianRidge`", theirs
        )
    extra = peak_bytes(lambda: model.predict_interval(X))
    print_row(
        ["Their extra memory", f"{extra / 1e6:.0f} MB", "X: 800 MB", f"{extra / X.nbytes:.2f}"]
    )

    wide, target = rng.standard_normal((100, 20_000)), y[:100]
    seconds = best_seconds(lambda: model.fit(wide, target).coef_std_)
    extra = peak_bytes(lambda: model.fit(wide, target).coef_std_)
    ours = f"{seconds:.2f} s, {extra / 1e6:.0f} MB"
    print_row(["Fit 100 × 20,000", ours, "a 20,000² matrix: 3,200 MB", f"{extra / 3.2e9:.2f}"])


if __name__ == "__main__":
    main()
