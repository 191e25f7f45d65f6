"""How often a fault is either harmless or told, whether its remedy works, and what it all costs.

python benchmarks/cautions.py [faults] [remedies] [clean] [cost] [--tables 200] [--only NAME …]
"""

import argparse
import time
import tracemalloc
import warnings
from dataclasses import replace

import numpy as np
from common import print_header, print_row
from faults import CLEAN, FAULTS
from joblib import Parallel, delayed

import credibly as cr
from credibly.posterior.fit import spec_of

ROWS, STRENGTHS = (50, 500, 5000), ("mild", "middling", "gross")


def over_tables(function, tables, *arguments):
    def one(seed):
        warnings.simplefilter("ignore")
        return function(np.random.default_rng(seed), *arguments)

    return np.mean(Parallel(n_jobs=-1)(delayed(one)(seed) for seed in range(tables)), axis=0)


def faults(tables, chosen):
    def one(rng, fault, rows, strength):
        covered, caution = fault(rng, rows, strength).judged()
        return covered, covered or bool(caution)

    print_header(["Fault", "Strength", *(f"{rows:,} rows" for rows in ROWS)])
    for fault in chosen(FAULTS):
        for strength, name in enumerate(STRENGTHS):
            found = (over_tables(one, tables, fault, rows, strength) for rows in ROWS)
            print_row([fault.__name__, name, *(f"{a:.0%} → {b:.1%}" for a, b in found)])


def remedies(tables, chosen):
    def one(rng, fault):
        simulated = fault(rng, 500, 2)
        covered, caution = simulated.judged()
        return covered, simulated.following(caution).judged()[0] if caution else covered

    print_header(["Fault", "Covered at first", "After the remedy"])
    for fault in chosen(FAULTS):
        print_row([fault.__name__, *(f"{own:.1%}" for own in over_tables(one, tables, fault))])


def clean(tables, chosen):
    def one(rng, shape, rows):
        both = shape(rng, 2 * rows)
        is_new = rng.permutation(2 * rows) < rows  # since later dates alone would be a drift
        model, new = both._replace(table=both.table[~is_new]).fit(), both.table[is_new]
        found = model.diagnostics_, cr.check(model, new, new["y"])
        return bool(found[0].cautions), bool(
            found[0].cautions or found[0].problems or found[1].problems
        )

    print_header(["Table", *(f"{rows:,} rows" for rows in ROWS)])
    for shape in chosen(CLEAN):
        found = (over_tables(one, tables, shape, rows) for rows in ROWS)
        print_row([shape.__name__, *(f"{b:.1%} ({a:.1%})" for a, b in found)])


def cost(*_):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_000_000, 100))
    spec = spec_of(cr.LinearRegressor())
    rows = spec.labelled(X, X @ rng.normal(size=100) + rng.normal(size=len(X)))
    specs, seconds = {"without": replace(spec, is_fold=True), "with": spec}, {}
    for _ in range(31):
        for name, own in specs.items():
            start = time.perf_counter()
            own.fit(rows)
            seconds.setdefault(name, []).append(time.perf_counter() - start)
    print_header(["Cautions", "Seconds", "Memory beyond the table"])
    for name, own in specs.items():
        tracemalloc.start()
        own.fit(rows)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        print_row([name, f"{np.median(seconds[name]):.3f}", f"{peak / 1e6:.0f} MB"])


def main():
    parts = {part.__name__: part for part in (faults, remedies, clean, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--tables", type=int, default=200)
    parser.add_argument("--only", nargs="+")
    given = parser.parse_args()
    for name in given.parts:
        parts[name](
            given.tables,
            lambda all_: [f for f in all_ if not given.only or f.__name__ in given.only],
        )
        print()


if __name__ == "__main__":
    main()
