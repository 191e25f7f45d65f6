"""Which rows of a long table are examined, so that the checks cost little beside its fit."""

import numpy as np

from credibly.assess.cautions.outliers import middle, wildness
from credibly.model.matrices import as_dense
from credibly.tables.columns import NumberColumn
from credibly.tables.training import Training

CELLS, FEWEST_ROWS, MOST_ROWS = 600_000, 3000, 6000
GROUPED_CELLS = 8_000_000  # a sample would thin the groups out, and their fit costs far more
EXTREME = 2.0  # the wildness from which a row joins the sample
MOST_EXTREME, MOST_REREAD = 50, 5  # rows of a column; and columns


def sample_size(width: int, has_groups: bool) -> int:
    size = int(np.clip(CELLS // width, FEWEST_ROWS, MOST_ROWS))
    return max(size, GROUPED_CELLS // width) if has_groups else size


def chosen_rows(data: Training, among: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Their places, and how many rows each stands for.

    They are pairs of neighbours at random, which show errors that are alike along time; and any row
    with a cell that is far out.
    """
    if len(among) <= size:
        return among, np.ones(len(among))
    pairs = 2 * np.random.default_rng(0).choice(len(among) // 2, size // 2, replace=False)
    sample = np.sort(among[np.append(pairs, pairs + 1)])
    extremes = _extremes(data, sample)
    places = np.union1d(sample, extremes[np.isin(extremes, among)])
    return places, np.where(np.isin(places, extremes), 1, len(among) / size)


def _extremes(data: Training, sample: np.ndarray) -> np.ndarray:
    """A column is read again only if its range shows that it has any. The target comes first."""
    columns, found = data.encoding.columns, [np.zeros(0, int)]
    starts = np.cumsum([0, *(len(column.features) for column in columns)])
    numbers = {at: c for at, c in zip(starts, columns, strict=False) if isinstance(c, NumberColumn)}
    places = list(numbers)
    ranges = [(data.y.min(), data.y.max()), *((c.low, c.high) for c in numbers.values())]
    ends = middle(np.column_stack([data.y[sample], as_dense(data.rows.values[sample])[:, places]]))
    reach = wildness(np.transpose(ranges), ends).max(axis=0)
    for j in np.argsort(-reach)[: min(MOST_REREAD, np.sum(reach > EXTREME))]:
        values = as_dense(data.rows.values[:, [places[j - 1]]])[:, 0] if j else data.y
        rows = np.flatnonzero((wild := wildness(values, ends[:, j])) > EXTREME)
        found.append(rows[np.argsort(-wild[rows])[:MOST_EXTREME]])
    return np.concatenate(found)
