"""A summary of coefficients under clusters or survey weights, and beside their correction."""

import numpy as np
import pandas as pd
from scipy.special import chdtri, ndtri, stdtrit

from credibly.posterior.blocks import tails
from credibly.posterior.correction import Correction
from credibly.words import listed

FAR = 0.75  # sds between a coefficient and its corrected value: the interval then covers 81%
WIDER, FALSE_ALARM = 1.5, 0.01  # the ratio of variances at which it covers 82%


def design_based(
    table: pd.DataFrame, gradients: np.ndarray, correction: Correction, level: float
) -> pd.DataFrame:
    """The table's first rows are `gradients` times the working regression's coefficients.

    As by Williams & Savitsky (2021), the design effect stretches the posterior about its mean.
    """
    sandwich, count = correction.sandwich, len(gradients)
    mean, sd = (table[name].to_numpy()[:count] for name in ("mean", "sd"))
    robust, inverse_df, _ = sandwich.variances(gradients)
    modelled, df = np.vecdot(gradients @ sandwich.modelled, gradients), 1 / inverse_df.clip(1e-9)
    is_shown = (sandwich.inverse.aliased_share(gradients) < 1e-6) & (modelled > 0) & (sd > 0)
    # Variance beyond the working regression's, as of groups or curves, is left as it is.
    with np.errstate(all="ignore"):
        ratios = np.where(is_shown, 1 + (robust - modelled) / np.maximum(modelled, sd**2), 1).clip(
            0
        )
    notes = correction.notes
    is_off = is_shown & (np.abs(gradients @ sandwich.step) > FAR * sd)
    if correction.is_design_based:
        table, tail = table.copy(), tails(level)[1]
        stretch = np.sqrt(ratios) * np.where(is_shown, stdtrit(df, tail) / ndtri(tail), 1)
        figures = {"sd": sd * np.sqrt(ratios)}
        figures |= {
            end: mean + stretch * (table[end].to_numpy()[:count] - mean)
            for end in ("lower", "upper")
        }
        for name, values in figures.items():
            table[name] = np.append(values, table[name].to_numpy()[count:])
        notes = ["The coefficients' intervals are design-based.", *notes]
    else:
        is_off |= ratios > np.maximum(WIDER, chdtri(df, FALSE_ALARM / max(count, 1)) / df)
    if names := [name for name in table.index[:count][is_off] if not _is_a_level(name)]:
        notes.append(
            f"This is the posterior of the model as written. For {listed(names, 4)}, the rows tell "
            "otherwise: read effects, which is corrected."
        )
    table.attrs["notes"] = notes
    return table


def _is_a_level(name: str) -> bool:
    """And no effect."""
    return name.endswith("intercept") or name.startswith("threshold[")
