"""Proportional hazards on a smooth baseline: log H(t) = eta + s(log t) (Royston & Parmar 2002).

H is the cumulative hazard. The slope of s is a Weibull's shape, which here may change: it runs in
straight lines between knots, and is constant beyond them. So s is a quadratic spline that always
rises. The slope is `shape` at the middle knot, where s is 0, and each bend is the log of its ratio
between two knots. With no bends this is the Weibull, towards which their prior leans.
"""

import math
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, repeat
from types import ModuleType

import numpy as np
from scipy.special import exprel

from credibly.model.families.base import LARGEST, Params, offered
from credibly.model.families.support import POSITIVE
from credibly.model.families.weibull import ByHazard, K, capped_exp, cumulative_hazard
from credibly.model.parameters import IDENTITY, LOG, Array, Parameter
from credibly.tables.coarse import rounded_knots

STRATUM = "stratum"  # beside the parameters: each row's, by its place
BEFORE_THE_ORIGIN = -50.0  # the log score of an event there, of which the model says nothing
SHAPE_SD, BEND_SD = 1.5, 0.75
MOST_KNOTS, MOST_BENDS = 7, 42  # with more of the latter, strata share theirs and differ in shape
TIMES = replace(
    POSITIVE,
    rule="A time until an event must be above 0",
    remedy="Give an event at the very start a small time, such as half a day.",
)


def _normal(sd: float, value: Array, xp: ModuleType) -> Array:
    return -0.5 * (value / sd) ** 2 - math.log(sd * math.sqrt(2 * math.pi))


@offered("cox")
class Cox(ByHazard):
    knots: tuple[float, ...] = (0.0, 1.0)  # in the log of the time since the origin
    strata: tuple[str, ...] = ("",)
    start: tuple[float, ...] = (0.0,)  # of a search: the log shape, and then the bends
    origin: float = 0.0  # before any row enters. Nothing shows the hazard until then, so it is 0.

    takes = "the time until something happens"
    support, link, meaning = TIMES, LOG, "the log hazard of {}"

    def for_events(self, times: np.ndarray, rows: float) -> "Cox":
        """With knots at quantiles of the `times` of the events among so many `rows`."""
        times = self._since(times)
        count = int(np.clip(round(len(times) ** (1 / 3)), 2, MOST_KNOTS))
        knots = np.unique(np.quantile(times, np.linspace(0.02, 0.98, count)))
        knots = 10 ** rounded_knots(np.log10(knots if len(knots) > 1 else knots * [1, 2]))
        shares = np.searchsorted(np.sort(times), knots, "right") / max(rows, len(times))
        hazards = -np.log1p(-shares.clip(0.5 / rows, 0.95))
        between = np.log((np.diff(np.log(hazards)) / np.diff(np.log(knots))).clip(0.02, 20))
        at = np.convolve(np.pad(between, 1, "edge"), [0.5, 0.5], "valid")
        start = np.round([at[len(knots) // 2], *np.diff(at)], 1)
        return replace(self, knots=tuple(np.log(knots).tolist()), start=tuple(start.tolist()))  # type: ignore[type-var]

    @cached_property
    def shapes(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        words = f"log {K} ~ Normal(0, {SHAPE_SD:g})"
        shape = Parameter(K, partial(_normal, SHAPE_SD), words, start=self.start[0])
        words = f"each bend of the baseline ~ Normal(0, {BEND_SD:g})"
        bends = (
            Parameter(name, partial(_normal, BEND_SD), words, IDENTITY, start)
            for name, start in zip(self._bends, chain(self.start[1:], repeat(0.0)), strict=False)
        )
        return shape, *bends

    def typical_eta(self, mean: Array, rows: float, exposure: Array = 1.0) -> Array:
        return -1.0

    def usual_eta(self, eta: Array) -> Array:
        """About the log time, from which a quantile is searched."""
        return np.logaddexp(self.knots[self._middle] - eta, np.log(self.origin or 1e-300))

    def log_prob(self, y: Array, p: Params, xp: ModuleType = np) -> Array:
        (heights, slopes), k = self._basis(y, p), self._slopes(p)
        z = p["eta"] + p[K] * _dot(k, heights)
        density = np.log(p[K] * _dot(k, slopes) / self._since(y)) + z - cumulative_hazard(z, np)
        return np.where(y > self.origin, density, BEFORE_THE_ORIGIN)

    def right_censored_sum(
        self, y: Array, p: Params, is_seen: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """(points,): Σ log hazard over the events − Σ H over all. Samplers spend their time here,
        and it takes a fifth of that of `log_prob` and `log_tail` row by row."""
        (heights, slopes), k = self._basis(y, p), self._slopes(p) * p[K][..., None]
        k, is_seen = k[:, 0, 0], is_seen & (y > self.origin)
        events = np.flatnonzero(is_seen)
        z = k @ heights.T
        z += p["eta"][:, 0]
        rates = k @ (slopes[events].T / self._since(y[events]))  # of z, in time
        total = z @ (weights * is_seen) + np.log(rates) @ weights[events]
        return total - np.exp(z, out=z) @ weights

    def gradient(self, y: Array, p: Params) -> dict[str, Array]:
        (heights, slopes), k = self._basis(y, p), self._slopes(p)
        s = p[K] * _dot(k, heights)
        by_z, slope = 1 - capped_exp(p["eta"] + s), _dot(k, slopes)
        gradient = self._through_z(by_z, s, k, heights, p)
        for name, moves in self._bends.items():
            gradient[name] += _dot(k * moves, slopes) / slope
        gradient[K] += 1
        return {name: values * (y > self.origin) for name, values in gradient.items()}

    def information(self, y: Array, p: Params) -> Array:
        return capped_exp(self._z(y, p))

    def tail_gradient(self, y: Array, p: Params, side: int) -> dict[str, Array]:
        heights, k = self._basis(y, p)[0], self._slopes(p)
        s = p[K] * _dot(k, heights)
        hazard = capped_exp(p["eta"] + s)
        return self._through_z(-hazard if side > 0 else 1 / exprel(hazard), s, k, heights, p)

    def mean(self, p: Params) -> Array:
        raise NotImplementedError("Past the last knot the baseline is a guess: see Horizon.")

    variance = mean

    def sample(self, rng: np.random.Generator, p: Params) -> Array:
        """By solving s(log t) = log(an exponential draw) − eta, within its segment."""
        shape, count = np.shape(p["eta"]), len(self.knots)
        s = (-rng.gumbel(size=shape) - p["eta"]) / p[K]
        slopes = self._slopes(p).reshape(*np.shape(p[next(iter(self._bends))]), -1, count)
        slopes = np.broadcast_to(slopes, (*shape, *slopes.shape[-2:]))
        stratum = np.broadcast_to(p.get(STRATUM, 0), shape).astype(int)
        k = np.take_along_axis(slopes, stratum[..., None, None], -2)[..., 0, :]
        at_knots = k @ self._at_knots.T
        passed = (at_knots <= s[..., None]).sum(axis=-1)
        left, right = (passed - 1).clip(0), passed.clip(max=count - 1)

        def of(values: np.ndarray, knot: np.ndarray) -> np.ndarray:
            return np.take_along_axis(values, knot[..., None], -1)[..., 0]

        knots, rise, slope = np.array(self.knots), s - of(at_knots, left), of(k, left)
        bend = (of(k, right) - slope) / np.where(right > left, knots[right] - knots[left], 1)
        logs = knots[left] + 2 * rise / (slope + np.sqrt((slope**2 + 2 * bend * rise).clip(0)))
        return TIMES.inside(self.origin + np.exp(np.minimum(logs, LARGEST)))

    def _since(self, y: Array) -> Array:
        return np.maximum(np.subtract(y, self.origin), 1e-300)

    def _z(self, y: Array, p: Params) -> Array:
        """log H(y)."""
        return p["eta"] + p[K] * _dot(self._slopes(p), self._basis(y, p)[0])

    def _through_z(
        self, by_z: Array, s: Array, k: np.ndarray, heights: np.ndarray, p: Params
    ) -> dict[str, Array]:
        scaled = by_z * p[K]
        bends = {name: scaled * _dot(k * moves, heights) for name, moves in self._bends.items()}
        return {"eta": by_z, K: by_z * s, **bends}

    def _slopes(self, p: Params) -> np.ndarray:
        """(…, strata × knots), relative to `shape`."""
        bends = np.stack(np.broadcast_arrays(*(p[name] for name in self._bends)), axis=-1)
        return np.exp((bends @ np.array(list(self._bends.values()))).clip(-30, 30))

    def _basis(self, y: Array, p: Params) -> tuple[np.ndarray, np.ndarray]:
        """Each (…, strata × knots): what a knot's slope adds to s at y, and to the slope there."""
        knots, logs = np.array(self.knots), np.log(self._since(y))[..., None]
        inside, widths = logs.clip(knots[0], knots[-1]), np.diff(knots)
        covered = ((inside - knots[:-1]) / widths).clip(0, 1)  # of each segment
        left, right = np.eye(len(knots))[:-1], np.eye(len(knots))[1:]
        slopes = left[0] + covered @ (right - left)
        heights = (widths * covered) @ left + (widths * covered**2 / 2) @ (right - left)
        heights += (logs - inside) * slopes - self._below_the_middle
        if len(self.strata) == 1:
            return heights, slopes
        is_in = (
            np.asarray(p.get(STRATUM, 0))[..., None, None] == np.arange(len(self.strata))[:, None]
        )
        both = (is_in * part[..., None, :] for part in (heights, slopes))
        heights, slopes = (part.reshape(*part.shape[:-2], -1) for part in both)
        return heights, slopes

    @property
    def _middle(self) -> int:
        return len(self.knots) // 2

    @cached_property
    def _below_the_middle(self) -> np.ndarray:
        halves = np.diff(self.knots) / 2 * (np.arange(len(self.knots) - 1) < self._middle)
        return np.append(halves, 0) + np.append(0, halves)

    @cached_property
    def _at_knots(self) -> np.ndarray:
        return replace(self, strata=("",), origin=0.0)._basis(np.exp(self.knots), {})[0]  # type: ignore[type-var]

    @cached_property
    def _bends(self) -> dict[str, np.ndarray]:
        """By name, how far each moves the log of each of the (strata × knots) slopes. A later
        stratum has a tilt, and bends that add to the first one's."""
        places, count = np.arange(len(self.knots)), len(self.strata)
        outward = [places > j if j >= self._middle else -1 * (places <= j) for j in places[:-1]]
        bends = {f"bend[{j}]": np.tile(moves, count) for j, moves in enumerate(outward, 1)}
        later: dict[object, np.ndarray] = {"tilt": 1 + 0 * places}
        later |= dict(enumerate(outward, 1)) if count * len(places) <= MOST_BENDS else {}
        for place, name in enumerate(self.strata[1:], 1):
            for j, moves in later.items():
                bends[f"bend[{name}, {j}]"] = np.kron(np.arange(count) == place, moves)
        return {name: moves.astype(float) for name, moves in bends.items()}


def _dot(slopes: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Along the last axis, with the others broadcast. One has draws and the other rows, so as a
    rule that is a matrix product."""
    shape = np.broadcast_shapes(slopes.shape[:-1], basis.shape[:-1])
    left, right = (part.reshape(-1, part.shape[-1]) for part in (slopes, basis))
    if len(left) * len(right) != math.prod(shape):
        return np.vecdot(slopes, basis)
    are_rows_last = basis.ndim > 1 and basis.shape[-2] > 1
    return (left @ right.T if are_rows_last else right @ left.T).reshape(shape)
