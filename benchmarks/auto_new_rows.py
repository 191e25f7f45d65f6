"""The score that Auto claims, beside the one that the next rows of a simulated table get.

python benchmarks/auto_new_rows.py [TABLES]
"""

import sys
import warnings

import numpy as np
from auto_designs import customers, houses, reviews, sales, spectra
from common import print_header, print_row

import credibly as cr

ROWS = {  # fitted, and new
    customers: (1200, 2000),
    sales: (1500, 270),
    reviews: (2000, 1000),
    spectra: (160, 400),
    houses: (1100, 360),
}


def figures(design, seed):
    fitted, new = ROWS[design]
    X, y = design(np.random.default_rng(seed), fitted + new)
    model = cr.AutoRegressor(random_state=seed).fit(X[:fitted], y[:fitted])
    claimed, got = model.held_out_, cr.check(model, X[fitted:], y[fitted:])
    return [
        *(own.scores.loc["log_score", "model"] for own in (claimed, got)),
        got.gain,
        *(own.coverage.loc[0.9, "model"] for own in (claimed, got)),
    ]


def main(tables=4):
    scores = ["Log score, claimed", "On new rows", "Gain on ignoring the inputs"]
    print_header(["Table", *scores, "90% coverage, claimed", "On new rows"])
    for design in ROWS:
        mean = np.mean([figures(design, seed) for seed in range(tables)], axis=0)
        cells = [*(f"{own:.2f}" for own in mean[:3]), *(f"{own:.0%}" for own in mean[3:])]
        print_row([design.__name__, *cells])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(*map(int, sys.argv[1:]))
