"""A summary of coefficients under clusters or survey weights, and beside their correction."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import chdtri, ndtri, stdtrit

from credibly.posterior.blocks import tails
from credibly.posterior.correction import Correction, Sandwich
from credibly.words import listed

FAR = 0.75  # sds between a coefficient and its corrected value: the interval then covers 81%
WIDER, FALSE_ALARM = 1.5, 0.01  # the ratio of variances at which it covers 82%
LEAST_EFFECT = 0.6  # of a design, that counts and classes can show


def design_based(
    table: pd.DataFrame,
    gradients: np.ndarray,
    correction: Correction,
    level: float,
    is_discrete: bool,
) -> pd.DataFrame:
    """The table's first rows are `gradients` times the working regression's coefficients.

    As by Williams & Savitsky (2021), the design effect stretches the posterior about its mean.
    """
    sandwich, count, notes = correction.sandwich, len(gradients), correction.notes
    columns = correction.columns
    gradients = columns.padded(gradients.reshape(-1, 1 + len(columns.centre)))
    gradients = gradients.reshape(count, len(sandwich.score))
    mean, sd = (table[name].to_numpy()[:count] for name in ("mean", "sd"))
    ratios, df = _design_effects(sandwich, gradients, sd)
    if correction.is_design_based:  # by the design that the user gave, and nothing that was found
        given = (
            sandwich if len(sandwich.meats) == 1 else replace(sandwich, meats=sandwich.meats[:1])
        )
        (effects, given_df), tail = _design_effects(given, gradients, sd), tails(level)[1]
        if is_discrete:  # residuals say nothing of a level in which no event came
            effects = np.where(effects < LEAST_EFFECT, 1, effects)
        stretch = np.sqrt(effects) * stdtrit(given_df, tail) / ndtri(tail)
        table, sd, ratios = table.copy(), sd * np.sqrt(effects), ratios / effects.clip(1e-300)
        ends = {
            end: mean + stretch * (table[end].to_numpy()[:count] - mean)
            for end in ("lower", "upper")
        }
        for name, values in {"sd": sd, **ends}.items():
            table[name] = np.append(values, table[name].to_numpy()[count:])
        notes = ["The coefficients' intervals are design-based.", *notes]
    is_off = np.abs(gradients @ sandwich.step) > FAR * sd
    is_off |= ratios > np.maximum(WIDER, chdtri(df, FALSE_ALARM / max(count, 1)) / df)
    if names := [name for name in table.index[:count][is_off] if not _is_a_level(name)]:
        notes.append(
            f"This is the posterior of the model as written. For {listed(names, 4)}, the rows tell "
            "otherwise: read effects, which is corrected."
        )
    table.attrs["notes"] = notes
    return table


def _design_effects(
    sandwich: Sandwich, gradients: np.ndarray, sd: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each variance by the sandwich over the posterior's, and its degrees of freedom."""
    robust, inverse_df, _ = sandwich.variances(gradients)
    modelled = np.vecdot(gradients @ sandwich.modelled, gradients)
    is_shown = (sandwich.inverse.aliased_share(gradients) < 1e-6) & (modelled > 0) & (sd > 0)
    # Variance beyond the working regression's, as of groups or curves, is left as it is.
    ratios = 1 + (robust - modelled) / np.where(is_shown, np.maximum(modelled, sd**2), np.inf)
    return ratios.clip(0), 1 / (inverse_df * is_shown).clip(1e-9)


def _is_a_level(name: str) -> bool:
    """And no effect."""
    return name.endswith("intercept") or name.startswith("threshold[")
