"""The default candidates, and which of them suit a table's shape."""

from typing import Any

from credibly.estimators.base import Estimator
from credibly.estimators.linear.estimators import LinearClassifier, LinearRegressor
from credibly.estimators.network.estimators import NetworkClassifier, NetworkRegressor
from credibly.model.priors import Horseshoe
from credibly.tables.training import Labelled

FEWEST_NETWORK_ROWS = 40
MOST_NETWORK_COLUMNS = 2000
FEWEST_SPARSE_COLUMNS = 3
# With this many rows a column, the prior no longer matters to prediction.
AMPLE_ROWS, AMPLE_ROWS_A_COLUMN = 2000, 40
MOST_SPARSE_WORK = 5e8  # multiplications in one step of one chain


def default_candidates(
    classify: bool, group_by: Any = None, device: str = "auto", **likelihood: Any
) -> dict[str, Estimator]:
    """`likelihood` is a regressor's `family` and `exposure`."""
    linear = LinearClassifier if classify else LinearRegressor
    network = NetworkClassifier if classify else NetworkRegressor
    return {
        "linear": linear(group_by=group_by, **likelihood),
        "sparse": linear(prior=Horseshoe(), group_by=group_by, **likelihood),
        "network": network(device=device, **likelihood),
    }


def suited(
    candidates: dict[str, Estimator], labelled: Labelled, classes: Any
) -> tuple[dict[str, Estimator], list[str]]:
    """Those of the default candidates that suit the table, and a note for each that does not."""
    kept, notes, outputs = {}, [], 1 if classes is None else len(classes) - 1
    for name, model in candidates.items():
        columns = len(model._survey(labelled).without_identifiers().settled().features)
        if reason := _objection(name, len(labelled), columns, outputs):
            notes.append(f"Left out the {name} model, since {reason}.")
        else:
            kept[name] = model
    return kept, notes


def _objection(name: str, rows: int, columns: int, outputs: int) -> str | None:
    if name == "network":
        if rows < FEWEST_NETWORK_ROWS:
            return f"it needs {FEWEST_NETWORK_ROWS} rows"
        if columns > rows / 2:
            return f"{rows:,} rows are too few for it to learn from {columns:,} columns"
        if columns > MOST_NETWORK_COLUMNS:
            return f"it would be very slow on {columns:,} columns"
    if name == "sparse":
        if columns < FEWEST_SPARSE_COLUMNS:
            return "there are too few columns to choose among"
        if rows > max(AMPLE_ROWS, AMPLE_ROWS_A_COLUMN * columns * outputs):
            return "with so many rows a column it would predict as the linear model does"
        size = columns * outputs
        if outputs * size * min(size, rows * outputs) ** 2 > MOST_SPARSE_WORK:
            return f"it would be very slow on {rows:,} rows and {size:,} coefficients"
    return None
