"""What effects and an explanation cost beside a network's fit, and how exact they are.

python benchmarks/questions.py
"""

import time
import tracemalloc
import warnings
from unittest.mock import patch

import numpy as np
import pandas as pd
from common import print_header, print_row

import credibly as cr
from credibly.questions import averages


def table_of(rows):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows, 30))).add_prefix("v")
    signal = np.sin(2 * X.v0) + X.v1 * X.v2 + X.v3**2 + 0.5 * X.v4
    return X, signal + 0.3 * rng.normal(size=rows)


def timed(function, *arguments):
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def peak_megabytes(function, *arguments):
    tracemalloc.start()
    function(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{peak / 1e6:.0f}"


if __name__ == "__main__":
    warnings.simplefilter("ignore", cr.EffectWarning)
    X, y = table_of(2000)
    cr.NetworkRegressor(random_state=1).fit(X, y)  # so that the timed fit compiles nothing
    model, fit = timed(cr.NetworkRegressor(random_state=0).fit, X, y)
    many = table_of(20_000)[0]
    print(f"The fit takes {fit:.1f} s.\n")
    print_header(["", "Seconds", "Share of the fit", "Error", "Width", "MB", "MB, 20,000 rows"])
    for name, function, more, one in [
        ("All effects", cr.effects, (), ("v0",)),
        ("One explanation", cr.explain, (0,), (0,)),
    ]:
        found, seconds = timed(function, model, X, *more)
        with patch.object(averages, "WORK", 2**60):  # every row under every draw
            whole = function(model, X, *more)
        width = whole["upper"] - whole["lower"]
        error = ((found["mean"] - whole["mean"]).abs() / width).max()
        wider = (found["upper"] - found["lower"]).sum() / width.sum()
        memory = (peak_megabytes(function, model, rows, *one) for rows in (X, many))
        print_row(
            [
                name,
                f"{seconds:.1f}",
                f"{seconds / fit:.0%}",
                f"{error:.1%}",
                f"{wider:.2f}",
                *memory,
            ]
        )
