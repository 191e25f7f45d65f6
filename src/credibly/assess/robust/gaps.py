"""The rows on which a model that fills its gaps beside an indicator is corrected.

A mean hides what a confounder's cell would have told, so filled rows can't serve. The complete rows
do, whatever the shape of the model, unless the gaps depend on the target. Then they are imputed.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from credibly.matrices import as_dense
from credibly.tables.encode import MISSING
from credibly.tables.encoded import Encoded
from credibly.tables.encoding import Encoding
from credibly.tables.training import Training

FEWEST_COMPLETE, ROWS_A_COLUMN = 0.25, 3  # as a share of the rows; and for each column
FEW_GAPS = 0.01  # as a share of the rows: too few to bias much
FALSE_ALARM = 0.05
FORESEEN = 0.5  # R²: gaps that other columns tell so well are those of a whole kind of row
TESTED_CELLS = 2 * 10**6


def complete_rows(data: Training) -> np.ndarray:
    """A mask."""
    has_indicators = any(feature.role == "missing" for feature in data.encoding.features)
    return ~(data.rows.flags[:, MISSING] & has_indicators)


def complete_rows_serve(data: Training, outcome: np.ndarray) -> bool:
    """`outcome` is the target as (rows, k) columns."""
    complete, features = complete_rows(data), data.encoding.features
    if complete.mean() > 1 - FEW_GAPS:
        return True
    if complete.mean() < FEWEST_COMPLETE or complete.sum() < ROWS_A_COLUMN * len(features):
        return False
    gapped = {feature.source for feature in features if feature.role == "missing"}
    sample = slice(None, None, 1 + len(complete) * len(features) // TESTED_CELLS)
    seen = as_dense(data.rows.values[sample])[:, [f.source not in gapped for f in features]]
    both = np.column_stack([complete[sample], outcome[sample]]) * 1.0
    seen, both = seen - seen.mean(axis=0), both - both.mean(axis=0)
    seen /= np.abs(seen).max(axis=0, initial=1e-300)
    left = both - seen @ np.linalg.lstsq(seen, both)[0]
    products = left[:, :1] * left[:, 1:]
    z = np.abs(products.sum(axis=0)) / np.linalg.norm(products, axis=0).clip(1e-300)
    is_foreseen = left[:, 0].var() < (1 - FORESEEN) * both[:, 0].var()
    return not is_foreseen and bool(z.max() < -ndtri(FALSE_ALARM / 2 / len(z)))


def completed_like(table: Training, encoding: Encoding, rows: Encoded) -> Encoded:
    """`rows`, with the cells of a completed `table` of the same rows, and no indicator set."""
    theirs = {feature: j for j, feature in enumerate(table.encoding.features)}
    values, drawn = np.array(rows.dense()), table.rows.dense()
    for j, feature in enumerate(encoding.features):
        if feature.role == "missing" or feature in theirs:
            values[:, j] = drawn[:, theirs[feature]] if feature in theirs else 0
    return replace(rows, values=values, filled_in=())
