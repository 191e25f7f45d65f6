"""Why a row's prediction differs from the average one."""

from typing import Any

import numpy as np
import pandas as pd

from credibly.errors import DataError
from credibly.posterior.annotated import Annotated
from credibly.posterior.blocks import tails
from credibly.posterior.fit import Fit, Fitted
from credibly.posterior.steps import fit_to_ask
from credibly.questions.averages import POOLED_DRAWS, described, pooled
from credibly.questions.population import outcomes_of
from credibly.questions.shapley import Explainer
from credibly.runtime import progress
from credibly.tables.frames import Inputs, as_inputs
from credibly.tables.pairing import collected

BATCH_CELLS = 2**22


def explain(model: Fitted, X: Any, rows: Any = None, level: float = 0.9) -> pd.DataFrame:
    """How much each column moves a row's prediction away from the average over X.

    These are Shapley contributions, in the target's units or as probabilities. They are exact
    where no more than six columns interact, and sampled otherwise. They describe the model, and
    are no effects: columns that go together share their credit as the model happens to.

    Args:
        model: A fitted estimator, or a Pipeline that ends in one.
        X: The table. All of its rows are the background.
        rows: The position of a row to explain, from 0, or a list of them. Left out, every row.
        level: The probability inside each interval.

    Returns:
        `row`, `column`, the cell's `value`, and the contribution's `mean`, `lower` and `upper`. A
        row's means sum to its prediction less `attrs["baseline"]`, and `attrs["sampling_error"]`
        is their largest standard error. Of two classes, the second is explained. More get a
        column `class`, and a baseline each.
    """
    tails(level)
    fit = fit_to_ask(model, inputs := as_inputs(*collected(X)))
    chosen, outcomes = _positions(rows, len(inputs)), outcomes_of(fit)
    parts = [(weight, part, Explainer(part, part.encode(inputs))) for weight, part in fit.parts]
    weights = [weight for weight, _, _ in parts]
    baseline: Any = sum(weight * explainer.baseline() for weight, _, explainer in parts)
    draws = max(POOLED_DRAWS, *(explainer.posterior.size for _, _, explainer in parts))
    step = max(1, BATCH_CELLS // (len(fit.encoding.columns) * len(outcomes) * draws))
    figures, error = [], 0.0
    for start in range(0, len(chosen), step):
        progress("Explaining", start / len(chosen))
        explained = inputs.take(chosen[start : start + step])
        each, errors = zip(
            *(e.contributions(part.encode(explained)) for _, part, e in parts), strict=True
        )
        summary = described(pooled(each, weights), level)
        figures.append(_summing_to(summary, _predicted(fit, explained) - baseline))
        error = max(error, np.tensordot(weights, errors, 1).max())
    table = _labels(fit, inputs, chosen).assign(
        **{name: np.concatenate([batch[name] for batch in figures]).ravel() for name in figures[0]}
    )
    table = table[table["column"] != fit.spec.target].reset_index(drop=True)
    several = len(outcomes) > 1
    baseline = pd.Series(baseline, outcomes).to_dict() if several else float(baseline[0])
    return Annotated.of(table, baseline=baseline, sampling_error=float(error), level=level)


def likeliest_class(table: pd.DataFrame, only: Any = None) -> tuple[pd.DataFrame, float, Any]:
    """Of one row's explanation: that class's part, its baseline, and the class. A table without
    classes is about the `only` outcome."""
    baseline = table.attrs["baseline"]
    if "class" not in table:
        return table, baseline, only
    best = (table.groupby("class")["mean"].sum() + pd.Series(baseline)).idxmax()
    return table[table["class"] == best], baseline[best], best


def _predicted(fit: Fit, inputs: Inputs) -> np.ndarray:
    """(rows, outcomes)."""
    return fit.mean(inputs).reshape(len(inputs), -1)[:, -len(outcomes_of(fit)) :]


def _summing_to(figures: dict[str, np.ndarray], total: np.ndarray) -> dict[str, np.ndarray]:
    """A prediction may use other draws. That little is shared out, by each column's doubt."""
    doubt = np.where(np.isnan(figures["sd"]), np.abs(figures["mean"]), figures["sd"])
    shares = doubt / doubt.sum(axis=1, keepdims=True).clip(1e-300)
    shift = shares * (total - figures["mean"].sum(axis=1))[:, None]
    return {name: figures[name] + shift for name in ("mean", "lower", "upper")}


def _labels(fit: Fit, inputs: Inputs, chosen: np.ndarray) -> pd.DataFrame:
    outcomes, explained = outcomes_of(fit), inputs.take(chosen)
    axes = {"row": chosen, "column": fit.encoding.column_names, "class": outcomes}
    table = pd.MultiIndex.from_product(axes.values(), names=list(axes)).to_frame(index=False)
    cells = np.full((len(chosen), len(fit.encoding.columns)), None)
    for index, position in enumerate(fit.encoding.locate(inputs)):
        cells[:, index] = explained.column(position).tolist() if position >= 0 else None
    table.insert(2, "value", pd.Series(cells.repeat(len(outcomes)), dtype=object))
    return table if len(outcomes) > 1 else table.drop(columns="class")


def _positions(rows: Any, count: int) -> np.ndarray:
    chosen = np.arange(count) if rows is None else np.ravel(rows)
    if not len(chosen) or chosen.dtype.kind not in "iu":
        raise DataError(f"rows must be one or more positions, counted from 0; got {rows!r}.")
    for row in chosen[(chosen < 0) | (chosen >= count)][:1]:
        raise DataError(f"Row {row} is out of range: X has the rows 0 to {count - 1}.")
    return chosen
