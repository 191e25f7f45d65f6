"""The choice whose expected cost is least."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from credibly.tables.cells import level_text, match_levels
from credibly.words import listed, shown


class Costs(NamedTuple):
    table: np.ndarray  # (true classes, choices)
    choices: np.ndarray

    @classmethod
    def of(cls, costs: Any, classes: np.ndarray) -> "Costs":
        """From what `decide` takes."""
        if isinstance(costs, Mapping | pd.Series):
            given, of_missing = list(costs.items()), np.ones(len(classes))
            places = _places([name for name, _ in given], classes)
            of_missing[places] = _numbers([cost for _, cost in given], 1)
            if (of_missing < 0).any():
                raise ValueError("The cost of missing a class can't be negative.")
            return cls(of_missing[:, None] * (1 - np.eye(len(classes))), classes)
        table, choices = _numbers(costs, 2), classes
        if isinstance(costs, pd.DataFrame):
            choices = costs.columns.to_numpy()
            table = table[np.argsort(_places(costs.index.tolist(), classes))]
        if table.shape != (len(classes), len(choices)) or not table.size:
            raise ValueError(
                f"The table of costs needs a row for each true class ({listed(classes.tolist())}) "
                f"and a column for each choice; got the shape {table.shape}."
            )
        return cls(table, choices)

    def cheapest(self, probabilities: np.ndarray) -> np.ndarray:
        return self.choices[(probabilities @ self.table).argmin(axis=1)]


def _places(names: list[Any], classes: np.ndarray) -> np.ndarray:
    known = classes.tolist()
    places = match_levels(list(map(level_text, names)), tuple(map(level_text, known)))
    for at in np.flatnonzero(places < 0):
        if names[at] not in known:  # as 1 is, among False and True
            raise ValueError(
                f"There is a cost for {shown(names[at])}, which is no class. The classes are "
                f"{listed(known)}."
            )
        places[at] = known.index(names[at])
    if len(set(places)) < len(places):
        raise ValueError(f"A class has more than one cost among {listed(names)}.")
    return places


def _numbers(costs: Any, axes: int) -> np.ndarray:
    try:
        values = np.asarray(costs, dtype=float)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if values.ndim != axes or not np.isfinite(values).all():
        raise ValueError(
            "costs must map classes to finite numbers, or be a table of them with a row for each "
            "true class and a column for each choice."
        )
    return values
