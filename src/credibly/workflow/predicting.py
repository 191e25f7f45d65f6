"""Predict the rows of a file, a chunk at a time."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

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
from credibly.workflow.drift import DriftCheck
from credibly.workflow.reading import format_for, inputs_for, numbered
from credibly.workflow.remarks import Remarks

FLAGGED = {
    "outside_range": "a value far outside the training range",
    "new_category": "a category that the model does not know",
    "missing_input": "a missing cell",
    "unusual": "a combination of values unlike the training rows",
    "beyond_follow_up": "an interval that reaches past the end of follow-up",
}


class Wanted(NamedTuple):
    """The flags that shape the output, as they were typed."""

    level: float
    keep: Sequence[str]
    costs: Sequence[str]
    above: Sequence[str]
    quantiles: Sequence[str]


def predict_file(
    fit: Fit, path: str, options: ReadOptions, out: str | None, wanted: Wanted, remarks: Remarks
) -> None:
    """Write a row of predictions for each row of the file."""
    tails(wanted.level)
    if fit.family.is_restricted:
        until = short(fit.family.horizon.until)
        remarks.notes.append(f"mean and std are of {fit.target.name!r} up to {until}.")
    remarks.warnings += fit.outcome.diagnostics.problems
    predictions = _of_numbers if fit.target.classes is None else _of_classes
    drift, flagged = DriftCheck(fit.encoding), Counter[str]()
    with table_writer(out) as writer:
        progress("Reading")
        chunks = read_chunks(path, options, like=format_for(fit), verbatim=wanted.keep)
        for chunk in numbered(chunks):
            progress("Predicting", chunk.fraction)
            kept = chunk.verbatim.reset_index(drop=True)
            blocks = fit.predictive(inputs_for(fit, chunk.frame, [*kept.columns, fit.target.name]))
            flags = Predictive(blocks, horizon=fit.family.horizon).flags
            table = pd.concat([predictions(fit, blocks, wanted), flags], axis=1)
            if clash := set(kept.columns) & set(table.columns):
                raise DataError(
                    f"--keep can't carry {clash.pop()!r}: the predictions have a column of that "
                    "name. Rename it in the file."
                )
            writer.write(pd.concat([kept, table], axis=1))
            drift.add(blocks.rows)
            flagged.update(flags.sum().to_dict())
            remarks.add(chunk.notes, chunk.warnings)
    if not wanted.keep and any(note.startswith("Skipped") for note in remarks.notes):
        remarks.notes.append(
            "Skipped rows get no prediction. To match rows safely, use --keep COL."
        )
    counts = [f"{counted(n, 'row')} with {FLAGGED[k]}: see {k}." for k, n in flagged.items() if n]
    remarks.add(counts, drift.sentences())


def _of_numbers(fit: Fit, blocks: Blocks[Mixture], wanted: Wanted) -> pd.DataFrame:
    if wanted.costs:
        raise DataError(
            f"--cost is for classes, and {fit.target.name!r} is a number. Use --quantile."
        )

    def figures(block: Mixture, _: slice) -> np.ndarray:
        """In one pass, since a large chunk's blocks are made anew for each."""
        mean, sd = block.mean(), np.sqrt(block.model_variance() + block.noise_variance())
        ends = [block.quantile(np.full(len(mean), q)) for q in tails(wanted.level)]
        return np.column_stack([mean, sd, *ends])

    table = pd.DataFrame(blocks.map(figures), columns=["mean", "std", "lower", "upper"])
    for text in wanted.above:
        table[f"p_above_{text}"] = 1 - Predictive(blocks).cdf(_number("--above", text))
    for text in wanted.quantiles:
        if not 0 < (share := _number("--quantile", text)) < 1:
            raise DataError("--quantile must lie between 0 and 1, such as 0.95.")
        table[f"q{text}"] = Predictive(blocks).ppf(share)
    return table


def _of_classes(fit: Fit, blocks: Blocks[Mixture], wanted: Wanted) -> pd.DataFrame:
    if wanted.above or wanted.quantiles:
        raise DataError(
            f"--above and --quantile are for a number, and {fit.target.name!r} has classes."
        )
    classes, probabilities = np.asarray(fit.target.classes), blocks.map(lambda b, _: b.mean())
    if classes.dtype.kind == "f" and not (classes % 1).any():
        classes = classes.astype(int)
    table = pd.DataFrame(probabilities, columns=[f"p_{label}" for label in classes])
    table.insert(0, "predicted", classes[probabilities.argmax(axis=1)])
    if wanted.costs:
        labels, _, texts = zip(*(text.rpartition("=") for text in wanted.costs), strict=True)
        if not all(labels):
            raise DataError(f"--cost takes CLASS=COST, as in {classes[-1]}=5.")
        costs = pd.Series([_number("--cost", text) for text in texts], labels)
        table["decision"] = Costs.of(costs, classes).cheapest(probabilities)
    return table


def _number(flag: str, text: str) -> float:
    if not np.isfinite(value := pd.to_numeric(text, errors="coerce")):
        raise DataError(f"{flag} needs a number, with a point for decimals; got {text!r}.")
    return float(value)
