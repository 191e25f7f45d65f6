"""Times to an event: how often hazard ratios and restricted means are covered, and the time taken.

python benchmarks/survival.py [coverage] [speed] [--tables 400]
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from common import best_seconds, print_header, print_row
from survival_designs import DESIGNS, covered, simulated

import credibly as cr


def coverage(tables):
    print_header(["Design", "Hazard ratio", "Restricted mean"])
    for name, design in DESIGNS.items():
        shares = np.mean([covered(seed, **design) for seed in range(tables)], axis=0)
        print_row([name, *(f"{share:.1%}" for share in shares)])


def speed(_):
    from lifelines import CoxPHFitter

    print_header(["Rows", "Credibly", "Converged", "CoxPHFitter", "Ratio"])
    for rows in (1000, 10_000, 100_000):
        table = simulated(rng := np.random.default_rng(0), rows)
        table = table.join(pd.DataFrame(rng.normal(size=(rows, 8))).add_prefix("z"))
        ours = []
        for seed in range(3):
            start = time.perf_counter()
            model = cr.fit("time ~ .", table, event="died", random_state=seed)
            ours.append(time.perf_counter() - start)
        peer = best_seconds(lambda table=table: CoxPHFitter().fit(table, "time", "died"))
        figures = (
            f"{min(ours):.2f} s",
            model.diagnostics_.ok,
            f"{peer:.2f} s",
            f"{min(ours) / peer:.1f}",
        )
        print_row([f"{rows:,}", *figures])


if __name__ == "__main__":
    parts = {"coverage": coverage, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--tables", type=int, default=400)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in given.parts:
        parts[part](given.tables)
