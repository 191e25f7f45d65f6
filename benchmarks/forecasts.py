"""Forecasts beside statsforecast's AutoETS and AutoTheta: scaled CRPS, coverage and time.

python benchmarks/forecasts.py [monthly] [quarterly] [daily]
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from common import print_header, print_row, reference_data
from statsforecast.models import AutoETS, AutoTheta

import credibly as cr

QUANTILES = np.arange(1, 20) / 20


def competition(name):
    table = pd.read_csv(reference_data() / f"series/m1_{name}.csv", parse_dates=["date"])
    return [(own[own.is_test == 0], own[own.is_test == 1]) for _, own in table.groupby("series")]


def ridership():
    """Four weeks from each of 13 origins, which cover the last year."""
    table = pd.read_csv(reference_data() / "mixed/ridership.csv", parse_dates=["date"])
    table = table.rename(columns={"ridership": "value"})
    return [(table[:end], table[end : end + 28]) for end in len(table) - 28 * np.arange(13, 0, -1)]


def credibly(past, horizon, _):
    found = cr.forecast(past, "value", "date", horizon, random_state=0)
    total = found.attrs["total"].loc[0, ["lower", "upper"]]
    return np.quantile(found.attrs["draws"], QUANTILES, axis=0), total


def peer(model):
    def quantiles(past, horizon, cycle):
        levels = list(range(10, 100, 10))
        found = model(season_length=cycle).forecast(past.value.to_numpy(), horizon, level=levels)
        names = [*(f"lo-{own}" for own in levels[::-1]), "mean", *(f"hi-{own}" for own in levels)]
        return np.array([found[name] for name in names]), None

    return quantiles


def measured(method, past, later, cycle):
    """The CRPS is twice the mean pinball loss, over the mean absolute change in a past cycle."""
    start, y, actual = time.process_time(), past.value.to_numpy(), later.value.to_numpy()
    quantiles, total = method(past, len(later), cycle)
    seconds, errors = time.process_time() - start, actual - quantiles
    loss = errors * (QUANTILES[:, None] - (errors < 0))
    return (
        2 * loss.mean() / np.abs(y[cycle:] - y[:-cycle]).mean(),
        np.mean((quantiles[0] <= actual) & (actual <= quantiles[-1])),
        np.nan if total is None else total.lower <= actual.sum() <= total.upper,
        seconds,
    )


SETS = {
    "monthly": (lambda: competition("monthly"), 12),
    "quarterly": (lambda: competition("quarterly"), 4),
    "daily": (ridership, 7),
}
METHODS = {"AutoETS": peer(AutoETS), "AutoTheta": peer(AutoTheta), "Credibly": credibly}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_header(
        ["Series", "Method", "Scaled CRPS", "Over AutoETS", "Steps held", "Totals held", "Seconds"]
    )
    for name in sys.argv[1:] or SETS:
        splits, cycle = SETS[name]
        each = [[measured(m, *split, cycle) for m in METHODS.values()] for split in splits()]
        means = np.mean(each, axis=0)
        for method, (crps, steps, totals, seconds) in zip(METHODS, means, strict=True):
            held = f"{steps:.1%}", "" if np.isnan(totals) else f"{totals:.1%}"
            print_row(
                [name, method, f"{crps:.3f}", f"{crps / means[0, 0]:.2f}", *held, f"{seconds:.3f}"]
            )
