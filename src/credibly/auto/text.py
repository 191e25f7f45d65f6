"""Learn what the words of free text say of the target, by ridge regression on hashed words."""

import numpy as np
import pandas as pd
import scipy
from scipy import sparse
from scipy.special import ndtri

from credibly.assess.scores import sum_and_error
from credibly.matrices import as_dense
from credibly.runtime import progress, single_threaded_blas
from credibly.tables.columns import CategoryColumn, Column, TextColumn
from credibly.tables.encoding import Encoding
from credibly.tables.text import hashed_words
from credibly.tables.training import Labelled, Training

FOLDS = 8
PENALTIES = (8.0, 2.0, 0.5, 0.12)
FEWEST_ROWS, MOST_ROWS = 50, 50_000
FEWEST_USES = 3  # rows. The weight of a rarer word would tell the target of its row.
FEWEST_WORDS, FEWEST_TEXTS = 3, 200  # in the average cell, and different cells, if many repeat
MOST_OTHER_CELLS = 10**7


def may_be_text(column: Column) -> bool:
    """Whether a category, as surveyed, is rather free text."""
    if not isinstance(column, CategoryColumn) or column.grouping:
        return False
    levels = column.levels[:: 1 + len(column.levels) // FEWEST_TEXTS]
    words = hashed_words(pd.Series(levels, dtype=object), column.name)[1].sum() / max(
        len(levels), 1
    )
    if column.is_identifier:
        return bool(words >= 1.5)
    is_varied = len(column.levels) >= max(FEWEST_TEXTS, column.counts.sum() / 10)
    return bool(is_varied and words >= FEWEST_WORDS)


def text_columns(
    names: list[str], labelled: Labelled, others: Encoding, classes: np.ndarray | None
) -> dict[str, TextColumn | None]:
    """None for one whose words don't help to predict. `others` encodes the other columns."""
    if not names or len(labelled) < FEWEST_ROWS:
        return dict.fromkeys(names)
    progress("Reading the text")
    labelled = labelled.take(slice(None, None, 1 + len(labelled) // MOST_ROWS))
    data = Training.of(labelled, others, classes)
    if classes is None:
        targets = ndtri((pd.Series(data.y).rank().to_numpy()[:, None] - 0.5) / len(data.y))
    else:
        targets = np.eye(len(classes))[data.y][:, int(len(classes) == 2) :]
    weights = np.ones(len(targets)) if data.weights is None else data.weights / data.weights.mean()
    cells = {name: labelled.inputs.column(labelled.inputs.names.index(name)) for name in names}
    with single_threaded_blas:
        beside = _orthogonal_columns(data)
        return {name: _learnt(name, cells[name], beside, targets, weights) for name in names}


def _orthogonal_columns(data: Training) -> sparse.csr_array:
    """They span an intercept and the other columns, and are so long that the penalty spares them.
    Words then get no credit for what those explain."""
    rows, width = data.rows.values.shape
    has_room = width < rows / 4 and rows * width <= MOST_OTHER_CELLS
    values = as_dense(data.rows.values) if has_room else np.empty((rows, 0))
    centred = values - values.mean(axis=0)
    standard = np.column_stack([np.ones(rows), centred / centred.std(axis=0).clip(1e-300)])
    axes, sizes, _ = np.linalg.svd(standard, full_matrices=False)
    return sparse.csr_array(30 * axes[:, sizes > 1e-6 * sizes[0]])


def _learnt(
    name: str, cells: pd.Series, beside: sparse.csr_array, targets: np.ndarray, weights: np.ndarray
) -> TextColumn | None:
    counts, _, hashes = hashed_words(cells, name)
    distinct = counts[np.unique(hashes, return_index=True)[1]]
    uses = np.bincount(distinct.indices, minlength=counts.shape[1])
    buckets, folds = np.flatnonzero(uses >= FEWEST_USES), hashes % FOLDS
    if not len(buckets):
        return None
    rarity = np.sqrt(1 + np.log(distinct.shape[0] / uses[buckets]))
    words = counts[:, buckets] * (rarity := rarity / rarity.mean())

    def ridge(design: sparse.csr_array, penalty: float) -> tuple[np.ndarray, np.ndarray]:
        """(folds, columns, outputs) weights, and each row's squared error out of fold."""
        by_fold, errors = [], np.zeros(len(targets))
        for fold in range(FOLDS):
            roots = np.sqrt(weights * (folds != fold))[:, None]
            rows, sides = sparse.csr_array(design * roots), (targets * roots).T
            solved = (scipy.sparse.linalg.lsqr(rows, y, penalty**0.5, 1e-4, 1e-4)[0] for y in sides)
            by_fold.append(np.column_stack(list(solved)))
            errors += (folds == fold) * ((targets - design @ by_fold[-1]) ** 2).sum(axis=1)
        return np.array(by_fold), errors

    design, without = sparse.hstack([words, beside], "csr"), ridge(beside, 1.0)[1]
    best, errors = ridge(design, PENALTIES[0])
    for penalty in PENALTIES[1:]:
        if weights @ (trial := ridge(design, penalty))[1] > weights @ errors:
            break
        best, errors = trial
    gain, error = sum_and_error(without - errors, weights)
    if gain <= error:
        return None
    by_word = (best[:, : len(buckets)] * rarity[:, None]).astype(np.float32)
    centre = (weights / weights.sum()) @ counts[:, buckets] @ by_word
    return TextColumn(name, "text", {}, buckets.astype(np.int16), by_word, centre)
