"""How the time and memory of a fit with ar1() or trend() grow with the steps and the series.

python benchmarks/paths.py
"""

import resource
import time
import warnings
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from common import print_header, print_row
from scipy.signal import lfilter

import credibly as cr

CASES = [(term, 1, steps) for term in ("ar1(t)", "trend(t)") for steps in (1000, 10_000)]
CASES += [("ar1(t | g)", series, 50) for series in (100, 1000)]


def measured(term, series, steps):
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    kept, sd = (0.7, 1) if term.startswith("ar1") else (1, 0.1)
    path = lfilter([sd], [1, -kept], rng.normal(size=(series, steps))).ravel()
    g, t = np.divmod(np.arange(len(path)), steps)
    table = pd.DataFrame({"g": g, "t": t, "x": rng.normal(size=len(g))})
    table["y"] = 0.5 * table["x"] + path + rng.normal(size=len(g))
    start = time.perf_counter()
    model = cr.fit(f"y ~ x + {term}", table, random_state=0)
    seconds, found = time.perf_counter() - start, model.diagnostics_
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return (
        f"{seconds:.1f}",
        f"{megabytes:.0f}",
        found.chains * found.draws,
        "Yes" if found.ok else "No",
    )


def main():
    print_header(["Term", "Series", "Steps", "Seconds", "Peak MB", "Draws", "Converged"])
    for term, series, steps in CASES:
        with ProcessPoolExecutor(1) as fresh:
            figures = fresh.submit(measured, term, series, steps).result()
        print_row([f"`{term}`".replace("|", r"\|"), f"{series:,}", f"{steps:,}", *figures])


if __name__ == "__main__":
    main()
