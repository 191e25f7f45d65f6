"""Residuals that are standard normal under any family."""

from typing import Any

import numpy as np
from scipy.special import ndtri, ndtri_exp

from credibly.assess.cautions.reference import Reference
from credibly.model.families import Gaussian, Numeric
from credibly.posterior.mixtures import randomised_pit
from credibly.tables.encoded import CENSORED


def quantile_residuals(reference: Reference) -> np.ndarray:
    """Those of Dunn & Smyth (1996), allowing for leverage."""
    family, y, p = reference.regression.family, reference.regression.y, reference.regression.params
    if isinstance(family, Gaussian):
        return reference.residuals
    assert isinstance(family, Numeric)
    given = family.cdf(y, p), family.log_prob(y, p), family.support.atoms(y), p.get(CENSORED, 0)
    pit = randomised_pit(*given, np.random.default_rng(0))
    return ndtri(pit.clip(1e-15, 1 - 1e-15)) / np.sqrt(1 - reference.leverage)


def surprises(reference: Reference, rows: np.ndarray, doubt: Any) -> np.ndarray:
    """How far out each of the rows' targets lies, in normal sds, if eta is `doubt` nearer to it."""
    own = reference.regression.take(rows)
    family, y = own.family, own.y
    side = np.sign(family.gradient(y, own.params)["eta"])
    p = {**own.params, "eta": own.params["eta"] + side * doubt}
    log_tail = family.log_prob(y, p)
    if isinstance(family, Numeric):
        beyond = np.where(side > 0, family.log_tail(y, p, 1), family.log_tail(y, p, -1))
        log_tail = np.where(p.get(CENSORED, 0), log_tail, beyond)
    return np.nan_to_num(-ndtri_exp(np.minimum(log_tail, np.log(0.5))), nan=40.0)
