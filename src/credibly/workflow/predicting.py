"""Predict the rows of a file, a chunk at a time."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from credibly.errors import DataError
from credibly.estimators.base import Estimator, fit_of
from credibly.estimators.spec import Fit
from credibly.posterior.blocks import Blocks, tails
from credibly.posterior.mixtures import Mixture
from credibly.runtime import progress
from credibly.tables.reading import ReadOptions, read_chunks
from credibly.tables.writing import table_writer
from credibly.words import counted
from credibly.workflow.drift import Drift
from credibly.workflow.new_rows import format_for, inputs_for, numbered

FLAGGED = {
    "outside_range": "a value far outside the training range",
    "new_category": "a category that the model never saw",
    "missing_input": "a missing cell",
    "unusual": "a combination of values unlike the training rows",
}


def predict_file(
    model: Estimator,
    path: str,
    options: ReadOptions,
    out: str | None,
    level: float,
    keep: Sequence[str],
) -> tuple[list[str], list[str]]:
    """Write a row of predictions for each row of the file. Returns the notes and the warnings."""
    tails(level)
    fit = fit_of(model)
    notes: list[str] = []
    warnings, flagged = list(model.diagnostics_.problems), Counter[str]()
    drift = Drift(fit.encoding)
    with table_writer(out) as writer:
        progress("Reading")
        for chunk in numbered(read_chunks(path, options, like=format_for(fit), verbatim=keep)):
            progress("Predicting", chunk.fraction)
            others = [*chunk.verbatim.columns, fit.target.name]
            blocks = fit.predictive(inputs_for(fit, chunk.frame, others))
            table = predictions(fit, blocks, level)
            drift.add(blocks.rows)
            if clash := set(chunk.verbatim.columns) & set(table.columns):
                raise DataError(
                    f"--keep can't carry {clash.pop()!r}: the predictions have a column of that "
                    "name. Rename it in the file."
                )
            writer.write(pd.concat([chunk.verbatim.reset_index(drop=True), table], axis=1))
            flagged.update({flag: int(table[flag].sum()) for flag in FLAGGED})
            notes += chunk.notes
            warnings += chunk.warnings
    if not keep and any(note.startswith("Skipped") for note in notes):
        notes.append("Skipped rows get no prediction. To match rows safely, use --keep COL.")
    notes += [
        f"{counted(n, 'row')} with {FLAGGED[flag]}: see {flag}." for flag, n in flagged.items() if n
    ]
    return notes, warnings + drift.sentences()


def predictions(fit: Fit, blocks: Blocks, level: float) -> pd.DataFrame:
    """`mean,std,lower,upper`, or `predicted` and a `p_<class>` for each class; then the flags."""
    classes = fit.target.classes
    if classes is None:
        table = pd.DataFrame(
            blocks.map(lambda block, _: _numbers(block, level)),
            columns=["mean", "std", "lower", "upper"],
        )
    else:
        probabilities = blocks.map(lambda block, _: block.mean())
        labels = classes.astype(int) if classes.dtype.kind == "f" else classes
        table = pd.DataFrame(probabilities, columns=[f"p_{label}" for label in labels])
        table.insert(0, "predicted", labels[probabilities.argmax(axis=1)])
    return pd.concat([table, blocks.rows.flag_table()], axis=1)


def _numbers(block: Mixture, level: float) -> np.ndarray:
    mean, sd = block.mean(), np.sqrt(block.model_variance() + block.noise_variance())
    return np.column_stack(
        [mean, sd, *(block.quantile(np.full(len(mean), q)) for q in tails(level))]
    )
