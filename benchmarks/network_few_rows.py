"""A network's log score on very few rows, less the linear model's.

python benchmarks/network_few_rows.py [REPEATS]
"""

import sys
import warnings

import numpy as np
import pandas as pd
from common import print_header, print_row, reference_data
from scipy import stats

import credibly as cr

TEST_ROWS = 200


def plane(rng, rows, columns, noise):
    X = rng.normal(size=(rows, columns))
    return X, X @ rng.normal(size=columns) / columns**0.5 + noise * rng.normal(size=rows)


def some_of(rng, rows, name):
    table = pd.read_csv(reference_data() / "uci" / f"{name}.csv").sample(rows, random_state=rng)
    return table.to_numpy()[:, :-1], table.to_numpy()[:, -1]


TABLES = {
    "A line": (plane, 1, 0.5),
    "A plane of 4 columns": (plane, 4, 0.3),
    "A noisy plane of 8": (plane, 8, 1.0),
    **{name: (some_of, name) for name in ("concrete", "power", "kin8nm")},
}


def lead(design, rows, seed):
    X, y = design[0](np.random.default_rng(seed), rows + TEST_ROWS, *design[1:])
    models = cr.NetworkRegressor(random_state=seed), cr.LinearRegressor()
    fitted = (model.fit(X[:rows], y[:rows]) for model in models)
    return np.subtract(*(model.predict_dist(X[rows:]).logpdf(y[rows:]).mean() for model in fitted))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_header(["Table", "15 rows", "40 rows"])
    for name, design in TABLES.items():
        seeds = range(int(sys.argv[1]) if sys.argv[1:] else 20)
        each = ([lead(design, rows, seed) for seed in seeds] for rows in (15, 40))
        print_row([name, *(f"{np.mean(own):+.3f} ± {stats.sem(own):.3f}" for own in each)])
