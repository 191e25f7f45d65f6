"""A linear model's coefficients as odds, rate or hazard ratios."""

import numpy as np
import pandas as pd

from credibly.model.families import Family
from credibly.model.families.classes import Classes
from credibly.model.parameters import LOG, LOGIT
from credibly.posterior.fit import Fit

NO_WIDTH = 1e-9  # the level of an interval whose ends are the median


def ratio_name(family: Family) -> str | None:
    """What the exponential of a coefficient is called, if it is a ratio."""
    is_chance = isinstance(family, Classes) or family.has_trials
    if family.name == "cox" or getattr(family, "link_name", "") == "cloglog":
        return "hazard ratio" if not family.has_thresholds else "ratio of the hazards of stopping"
    if family.outputs > 1:
        return "relative risk ratio"
    if family.link is LOGIT:
        return "odds ratio"
    if family.link is not LOG:
        return None
    if is_chance or family.counts:
        return "risk ratio" if is_chance else "rate ratio"
    return "time ratio" if family.horizon else "ratio of means"


def ratios(fit: Fit, level: float) -> pd.DataFrame:
    """The rows of the summary that are coefficients. A mean is geometric."""
    if not fit.posterior.has_coefficients:
        raise ValueError("This model has no coefficients. For ratios, use effects(ratio=True).")
    if (name := ratio_name(fit.family)) is None:
        raise ValueError(
            f"Under the family {fit.family.name}, a coefficient is no log of a ratio. For ratios, "
            "use effects(ratio=True)."
        )
    summary = fit.summary(level)
    summary["median"] = fit.summary(NO_WIDTH)["lower"]
    logs = summary.iloc[fit.posterior.coefficient_rows()][["mean", "median", "lower", "upper"]]
    if fit.family.has_thresholds and name != "odds ratio":  # eta lowers that hazard
        logs = -logs.assign(lower=logs["upper"], upper=logs["lower"])
    with np.errstate(over="ignore"):
        table = np.exp(logs).assign(ratio=name)
    table.attrs = summary.attrs
    return table
