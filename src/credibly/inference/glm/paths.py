"""What block updates need more where a term is a path in time, with a state for almost every row.

Its scales can stand in for each other and for the noise, so their posterior has thin arms. In one
of them the path follows the rows, and there is hardly any noise.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from credibly.inference.glm.mode import Conditional, Mode, stepped
from credibly.inference.glm.rows import Rows

WIDE_DF = 3  # of the Student-t that `widened` gives
FARTHEST = 12.0  # from the mode, in a log scale. Far beyond that, rounding takes over.
SHARPER = 6.0  # the log of a factor in the noise precision
NEWTON_STEPS, SCORING_STEPS = 5, 3
RESCALING = 0.3  # the sd of the log of a path's scale, where classes hardly bound that


def widened(normal: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Student-t scores. Fresh normal ones reach an arm so seldom that a chain sticks there."""
    return normal * np.sqrt(WIDE_DF / rng.chisquare(WIDE_DF, (len(normal), 1)))


def log_widening(scores: np.ndarray) -> np.ndarray:
    """The log of their density over the standard normal's, up to a constant."""
    squares = np.vecdot(scores, scores)
    return squares / 2 - (WIDE_DF + scores.shape[1]) / 2 * np.log1p(squares / WIDE_DF)


def is_near(mode: Mode, hyper: np.ndarray) -> np.ndarray:
    return (np.abs(hyper - mode.hyper) < FARTHEST).all(axis=1)


def can_be_sharp(mode: Mode, rows: Rows) -> bool:
    """Whether the expansion is only approximate, and its errors grow as the noise shrinks.

    Without `sharpened` and `scored`, chains then mix up to twenty times more slowly.
    """
    return bool(mode.latent.has_paths and mode.expansion.power and not rows.likelihood.is_gaussian)


def sharpened(mode: Mode, rows: Rows, points: np.ndarray) -> Mode:
    """Expanded where the paths lie when there is hardly any noise, unless the draws bound that."""
    latent, hyper = mode.latent, mode.hyper.copy()
    if np.ptp(mode.expansion.power * points[:, latent.size]) < SHARPER / 2:
        return mode
    hyper[0] += SHARPER / mode.expansion.power
    sharp = Mode.at(latent, rows.expand, mode.theta, hyper)
    with suppress(np.linalg.LinAlgError):  # the noise may already be as small as rounding allows
        for _ in range(NEWTON_STEPS):
            sharp = stepped(sharp, rows.expand, sharp.newton_step(hyper)[0], hyper)
    return replace(mode, expansion=rows.expand(sharp.theta, mode.hyper[: latent.auxiliary]))


def scored(given: Conditional, rows: Rows, auxiliary: np.ndarray) -> np.ndarray:
    """The whitened mean, moved by Fisher scoring to the mode at these hyperparameters."""
    precision, factor, whitened = given
    best, highest = whitened, np.full(len(whitened), -np.inf)
    for _ in range(1 + SCORING_STEPS):
        theta = factor.colour(whitened)
        (value, gradient, _), pull = rows.gradient(theta, auxiliary, True), precision.times(theta)
        value = value - np.vecdot(pull, theta) / 2
        best = np.where((value > highest)[:, None], whitened, best)
        highest = np.fmax(value, highest)
        whitened = whitened + factor.whiten(gradient - pull)
    return best  # since the steps may diverge
