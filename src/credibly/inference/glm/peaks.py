"""Where the rows contradict a prior with heavy tails, the posterior has a peak near each.

Chains seldom cross between the two, so they must start at the heavier one.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from credibly.inference.glm.mode import Mode, find_mode
from credibly.inference.glm.problem import Problem
from credibly.inference.glm.warped import WarpedRows
from credibly.posterior.linear.draws import LinearDraws
from credibly.posterior.outcome import Outcome

NEGLIGIBLE = 4.6  # nats: a peak so much lower holds under 1% of the mass
MOST_SEARCHES = 50
APART = 3.0  # sds, within which two searches have found the same peak


class Rival(NamedTuple):
    """A lesser peak that still counts."""

    place: int  # in θ, of the coefficient that differs
    valley: float  # a value of that coordinate between the peaks


def heaviest_peak(mode: Mode, rows: WarpedRows) -> tuple[Mode, list[Rival]]:
    """Each coefficient in turn is moved to the peak that it is not at, until none gains."""
    places, marginals = rows.warp
    heavy, searches = np.flatnonzero(np.isfinite(marginals.df)).tolist(), 0
    waiting, rivals = list(heavy), list[Rival]()
    while waiting and searches < MOST_SEARCHES:
        index = waiting.pop()
        start, sd = _towards_the_other_peak(mode, rows, index)
        if start is None:
            continue
        searches, place = searches + 1, int(places[index])
        from_there = replace(mode, expansion=replace(mode.expansion, theta=start))
        other = find_mode(mode.latent, rows.expand, rough=True, start=from_there)
        if abs(other.theta[place] - mode.theta[place]) < APART * sd:
            continue
        gain = other.marginal(other.hyper)[0] - mode.marginal(mode.hyper)[0]
        if gain > 0:
            mode, waiting, rivals = other, list(heavy), []
        elif gain > -NEGLIGIBLE:
            rivals.append(Rival(place, (other.theta[place] + mode.theta[place]) / 2))
    return mode, rivals


def unvisited(rivals: list[Rival], problem: Problem, outcome: Outcome) -> list[str]:
    """The coefficients whose draws all lie on one side of the valley. Where chains do cross
    between peaks, R-hat tells whether they did so often enough."""
    assert isinstance(outcome.posterior, LinearDraws)
    points = problem.points(outcome.posterior)
    names = {
        span.start + place: term.qualified(term.labels[column])
        for term, span, *_ in problem.coordinates.placements
        if (marginals := term.prior.marginals)
        for place, column in zip(term.prior.places, marginals.columns, strict=True)
    }
    return [names[at] for at, valley in rivals if not np.ptp(np.sign(points[:, at] - valley))]


def _towards_the_other_peak(
    mode: Mode, rows: WarpedRows, index: int
) -> tuple[np.ndarray | None, float]:
    """A θ to search from, if a quadratic likelihood has another peak; and the coordinate's sd."""
    places, marginals = rows.warp
    place, prior = places[index], marginals.chosen(np.arange(len(places)) == index)
    z, unit = mode.theta[[place]], np.eye(1, mode.latent.size, place)
    covariances = mode.factor.colour(mode.factor.whiten(unit))[0]
    variance, pull = covariances[place], mode.expansion.gradient[place]
    (slope,), (bend,), (here,) = *prior.derivatives(z), prior.value(z)
    # What the rest of the model says of this coefficient: the cavity of expectation propagation.
    profiled = (mode.expansion.information @ covariances)[place] / variance
    precision = max(profiled - max(-pull * bend, 0), 1e-100) / slope**2
    likeliest = here + pull / slope / precision
    with np.errstate(all="ignore"):
        far = np.nan_to_num(prior.score(np.array([likeliest]))).clip(-20, 20)[0]
    grid = np.linspace(min(far, 0) - 1, max(far, 0) + 1, 400)
    grid = np.sort(np.append(grid, far))  # since the rows' peak may be narrow
    values = prior.value(grid[:, None])[:, 0]
    height = -(grid**2 + precision * (values - likeliest) ** 2) / 2
    peaks = 1 + np.flatnonzero((height[1:-1] > height[:-2]) & (height[1:-1] > height[2:]))
    if len(peaks) < 2:
        return None, variance**0.5
    peak = peaks[np.abs(grid[peaks] - z).argmax()]
    moved = mode.theta + covariances / variance * (values[peak] - here) / slope
    moved[places] = mode.theta[places]
    moved[place] = grid[peak]
    return moved, variance**0.5
