"""Links other than a family's usual one, each as a map from its eta to the usual eta."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx, log_ndtr, logit, ndtr, ndtri

from credibly.model.families.base import LARGEST
from credibly.model.parameters import IDENTITY, LOG, LOGIT, Array, Link

FARTHEST = 30.0  # eta, beyond which the complementary log-log is as good as at its limits
EDGE = 1e-8  # how near a probability, or the mean of a count, may come to a bound


class Relink(NamedTuple):
    link: Link
    usual: Callable[[Array], Array]  # of eta
    slope: Callable[[Array], Array]  # of that
    scale: str  # in words
    low: float = -math.inf  # the range of eta in which the mean is a possible one
    high: float = math.inf


def _probit_slope(eta: Array) -> Array:
    """φ / (Φ(1 − Φ)), which is even."""
    return math.sqrt(2 / math.pi) / erfcx(np.abs(eta) / math.sqrt(2)) / ndtr(np.abs(eta))


def _cloglog_logit(eta: Array) -> Array:
    """Straight beyond `FARTHEST`, so that it neither overflows nor stops rising."""
    hazard = np.exp(near := np.clip(eta, -FARTHEST, FARTHEST))
    return hazard + np.log(-np.expm1(-hazard)) + (eta - near) * np.maximum(hazard, 1)


def _cloglog_slope(eta: Array) -> Array:
    hazard = np.exp(np.clip(eta, -FARTHEST, FARTHEST))
    return hazard / -np.expm1(-hazard)


def _bounded_exp(eta: Array) -> Array:
    return np.exp(np.minimum(eta, LARGEST))


PROBIT = Link(ndtri, lambda eta, xp: ndtr(eta))
CLOGLOG = Link(
    lambda chance: np.log(-np.log1p(-chance)), lambda eta, xp: -np.expm1(-_bounded_exp(eta))
)
# By the usual link, and the other's name.
RELINKS = {
    (LOGIT, "logit"): Relink(LOGIT, lambda eta: eta, lambda eta: 1.0, "log-odds"),
    (LOGIT, "probit"): Relink(
        PROBIT, lambda eta: log_ndtr(eta) - log_ndtr(-eta), _probit_slope, "probit"
    ),
    (LOGIT, "cloglog"): Relink(CLOGLOG, _cloglog_logit, _cloglog_slope, "complementary log-log"),
    (LOGIT, "log"): Relink(
        LOG,
        lambda eta: eta - np.log(-np.expm1(eta)),
        lambda eta: -1 / np.expm1(eta),
        "log probability",
        high=-EDGE,
    ),
    (LOGIT, "identity"): Relink(
        IDENTITY, logit, lambda eta: 1 / (eta * (1 - eta)), "probability", EDGE, 1 - EDGE
    ),
    (LOG, "identity"): Relink(IDENTITY, np.log, np.reciprocal, "", EDGE),
    (IDENTITY, "log"): Relink(LOG, _bounded_exp, _bounded_exp, ""),
}
