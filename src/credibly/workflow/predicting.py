"""Predict the rows of a file, a chunk at a time."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from credibly.errors import DataError
from credibly.posterior.blocks import Blocks, tails
from credibly.posterior.decisions import Costs
from credibly.posterior.fit import Fit
from credibly.posterior.mixtures import Mixture
from credibly.posterior.predictive import Predictive
from credibly.runtime import progress
from credibly.tables.reading import ReadOptions, read_chunks
from credibly.tables.writing import table_writer
from credibly.words import counted, short
from credibly.workflow.drift import Drift
from credibly.workflow.new_rows import format_for, inputs_for, numbered

FLAGGED = {
    "outside_range": "a value far outside the training range",
    "new_category": "a category that the model does not know",
    "missing_input": "a missing cell",
    "unusual": "a combination of values unlike the training rows",
    "beyond_follow_up": "an interval that reaches past the end of follow-up",
}


Added = dict[str, Callable[[Any], np.ndarray]]  # columns, each made from a block's mixture


class Extras(NamedTuple):
    """Further columns that were asked for, as they were typed."""

    costs: Sequence[str] = ()
    above: Sequence[str] = ()
    quantiles: Sequence[str] = ()

    def columns(self, fit: Fit) -> Added:
        classes, name = fit.target.classes, fit.target.name
        if classes is not None:
            if self.above or self.quantiles:
                raise DataError(
                    f"--above and --quantile are for a number, and {name!r} has classes."
                )
            given = [text.rpartition("=") for text in self.costs]
            if not all(label for label, _, _ in given):
                raise DataError(f"--cost takes CLASS=COST, as in {classes[-1]}=5.")
            costs = pd.Series(
                [_number("--cost", own[2]) for own in given], [own[0] for own in given]
            )
            choose = Costs.of(costs, _labels(classes)).cheapest
            return {"decision": lambda block: choose(block.mean())} if given else {}
        if self.costs:
            raise DataError(f"--cost is for classes, and {name!r} is a number. Use --quantile.")
        limits = {f"p_above_{text}": _number("--above", text) for text in self.above}
        shares = {f"q{text}": _number("--quantile", text) for text in self.quantiles}
        if not all(0 < share < 1 for share in shares.values()):
            raise DataError("--quantile must lie between 0 and 1, such as 0.95.")
        above: Added = {key: partial(_chance_above, limit) for key, limit in limits.items()}
        return above | {key: partial(_quantile, share) for key, share in shares.items()}


def predict_file(
    fit: Fit,
    path: str,
    options: ReadOptions,
    out: str | None,
    level: float,
    keep: Sequence[str],
    extras: Extras,
) -> tuple[list[str], list[str]]:
    """Write a row of predictions for each row of the file. Returns the notes and the warnings."""
    tails(level)
    added = extras.columns(fit)
    notes: list[str] = []
    if fit.family.is_restricted:
        notes.append(
            f"mean and std are of {fit.target.name!r} up to {short(fit.family.horizon.until)}."
        )
    warnings, flagged = list(fit.outcome.diagnostics.problems), Counter[str]()
    drift = Drift(fit.encoding)
    with table_writer(out) as writer:
        progress("Reading")
        for chunk in numbered(read_chunks(path, options, like=format_for(fit), verbatim=keep)):
            progress("Predicting", chunk.fraction)
            others = [*chunk.verbatim.columns, fit.target.name]
            blocks = fit.predictive(inputs_for(fit, chunk.frame, others))
            table = predictions(fit, blocks, level, added)
            drift.add(blocks.rows)
            if clash := set(chunk.verbatim.columns) & set(table.columns):
                raise DataError(
                    f"--keep can't carry {clash.pop()!r}: the predictions have a column of that "
                    "name. Rename it in the file."
                )
            writer.write(pd.concat([chunk.verbatim.reset_index(drop=True), table], axis=1))
            flagged.update({flag: int(table[flag].sum()) for flag in FLAGGED if flag in table})
            notes += chunk.notes
            warnings += chunk.warnings
    if not keep and any(note.startswith("Skipped") for note in notes):
        notes.append("Skipped rows get no prediction. To match rows safely, use --keep COL.")
    notes += [
        f"{counted(n, 'row')} with {FLAGGED[flag]}: see {flag}." for flag, n in flagged.items() if n
    ]
    return notes, warnings + drift.sentences()


def predictions(fit: Fit, blocks: Blocks, level: float, added: Added | None = None) -> pd.DataFrame:
    """`mean,std,lower,upper`, or `predicted` and each `p_<class>`; any `added`; then the flags."""
    classes = fit.target.classes
    if classes is None:
        table = pd.DataFrame(
            blocks.map(lambda block, _: _numbers(block, level)),
            columns=["mean", "std", "lower", "upper"],
        )
    else:
        probabilities = blocks.map(lambda block, _: block.mean())
        labels = _labels(classes)
        table = pd.DataFrame(probabilities, columns=[f"p_{label}" for label in labels])
        table.insert(0, "predicted", labels[probabilities.argmax(axis=1)])
    for name, column in (added or {}).items():
        table[name] = blocks.map(lambda block, _, column=column: column(block))  # type: ignore[misc]
    flags = Predictive(blocks, horizon=fit.family.horizon).flags
    return pd.concat([table, flags], axis=1)


def _numbers(block: Mixture, level: float) -> np.ndarray:
    mean, sd = block.mean(), np.sqrt(block.model_variance() + block.noise_variance())
    return np.column_stack(
        [mean, sd, *(block.quantile(np.full(len(mean), q)) for q in tails(level))]
    )


def _labels(classes: np.ndarray) -> np.ndarray:
    return classes.astype(int) if classes.dtype.kind == "f" and not (classes % 1).any() else classes


def _chance_above(limit: float, block: Mixture) -> np.ndarray:
    return (1 - block.cdf(np.full(len(block.mean()), limit))).clip(0, 1)


def _quantile(share: float, block: Mixture) -> np.ndarray:
    return block.quantile(np.full(len(block.mean()), share))


def _number(flag: str, text: str) -> float:
    if not np.isfinite(value := pd.to_numeric(text, errors="coerce")):
        raise DataError(f"{flag} needs a number, with a point for decimals; got {text!r}.")
    return float(value)
