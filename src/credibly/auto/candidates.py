"""The default candidates, and which of them suit a table's shape."""

from dataclasses import replace
from typing import Any

from credibly.estimators.linear.spec import LinearSpec
from credibly.estimators.network.spec import NetworkSpec
from credibly.estimators.spec import Spec
from credibly.model.priors import Horseshoe
from credibly.tables.training import Labelled

FEWEST_NETWORK_ROWS = 40
MOST_NETWORK_COLUMNS = 2000
FEWEST_SPARSE_COLUMNS = 3
# With this many rows a column, the prior no longer matters to prediction.
AMPLE_ROWS, AMPLE_ROWS_A_COLUMN = 2000, 40
MOST_SPARSE_WORK = 5e8  # multiplications in one step of one chain


def default_candidates(asked: Spec, device: str) -> dict[str, Spec]:
    """With the task, family, exposure and groups of `asked`."""
    given = asked.family or (None if asked.exposure is None else "negative_binomial")
    linear, network = (
        (None, None) if asked.classify else (given or "gaussian", given or "student_t")
    )
    shared: dict[str, Any] = {"classify": asked.classify, "exposure": asked.exposure}
    plain = LinearSpec(**shared, family=linear, group_by=asked.group_by)
    return {
        "linear": plain,
        "sparse": replace(plain, prior=Horseshoe()),
        "network": NetworkSpec(**shared, family=network, device=device),
    }


def suited(
    candidates: dict[str, Spec], labelled: Labelled, classes: Any
) -> tuple[dict[str, Spec], list[str]]:
    """Those of the default candidates that suit the table, and a note for each that does not."""
    kept, notes, outputs = {}, [], 1 if classes is None else len(classes) - 1
    for name, spec in candidates.items():
        columns = len(spec.survey(labelled).without_identifiers().settled().features)
        if reason := _objection(name, len(labelled), columns, outputs):
            notes.append(f"Left out the {name} model, since {reason}.")
        else:
            kept[name] = spec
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
