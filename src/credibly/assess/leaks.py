"""Find columns that give the target away."""

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from credibly.words import listed

MOST_ROWS, MOST_COLUMNS = 5000, 2000
NUMBERS, CLASSES = 0.002, 0.02  # how much disagreement may be left, as a share of that by chance


def leak_warnings(table: pd.DataFrame, y: pd.Series, classify: bool) -> list[str]:
    leaks = giveaways(table, y, classify)
    return (
        [
            f"{listed(leaks)} alone all but gives {y.name!r} away. If it is not known when "
            "predictions are needed, the scores are too good: leave it out (--drop)."
        ]
        if leaks
        else []
    )


def giveaways(table: pd.DataFrame, y: pd.Series, classify: bool) -> list[str]:
    """The columns in whose order neighbouring rows all but always agree about the target."""
    if len(y) < 30 or table.shape[1] > MOST_COLUMNS:
        return []
    rows = np.random.default_rng(0).permutation(len(y))[:MOST_ROWS]  # also breaks ties at random
    table, y = table.iloc[rows], y.iloc[rows]
    target = pd.factorize(y)[0] if classify else y.rank(method="dense").to_numpy(float)

    def disagreement(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return first != second if classify else (first - second) ** 2

    chance = disagreement(target[1:], target[:-1]).mean()
    leaks = []
    for name, column in table.items():
        ordered = column.dtype.kind in "iufM" or infer_dtype(column) == "datetime"
        codes = pd.factorize(column, sort=ordered)[0]
        order = np.argsort(codes, kind="stable")
        steps = disagreement(target[order][1:], target[order][:-1])
        if not ordered:  # only rows of one level are neighbours
            steps = steps[np.diff(codes[order]) == 0]
        # Passing from one class to the next must take one disagreement.
        left = steps.sum() - (target.max() if classify and ordered else 0)
        enough = len(steps) > len(y) / 2 and (not classify or chance * len(steps) > 15)
        if enough and left < (CLASSES if classify else NUMBERS) * chance * len(steps):
            leaks.append(str(name))
    return leaks
