"""A level that drifts as a random walk, and follows a slope that is damped towards 0.

This is the damped local linear trend (Gardner & McKenzie 1985), in continuous time so that any
gap is exact: the slope is an Ornstein–Uhlenbeck process, and the level is its integral.
"""

import math
from dataclasses import dataclass

import numpy as np

from credibly.model.formula.constructors import called
from credibly.model.formula.frame import ModelFrame
from credibly.model.priors import HalfNormal
from credibly.model.priors.learnt import LENGTH_SD, REACH, Hyperprior, log_length, log_sd
from credibly.model.priors.scale import in_words
from credibly.model.terms.base import TermContext
from credibly.model.terms.markov import InTime, Markov
from credibly.model.terms.varying import VaryingBy
from credibly.storage.state import stored

DRIFT = 2.0  # of the target's sds. A random walk ends about 2.4 of its own sds from its start.
MEMORY = 0.25  # of a series' span: how long a slope lasts, a priori


@stored("term/trend")
@dataclass(frozen=True)
class Trend(Markov):
    """The hyperparameters are the logs of: the sd of the walk's one step, whose prior is `scale`;
    the sd that the slope adds to the level over a series' span; the steps in which a slope falls
    to 1/e; and any sd of the series' first levels."""

    drift: HalfNormal  # the prior of the second
    start: HalfNormal | None  # and of the last. Without it, an intercept gives the first level.

    kind, scale_axis, parts, backwards = "trend", "trend_term", ("", ", slope"), (1, -1)

    @property
    def curved(self) -> frozenset[str]:
        return self.timeline.time.sources

    @property
    def hyperpriors(self) -> list[Hyperprior]:
        scales = filter(None, (self.scale, self.drift, self.start))
        walk, drift, *start = (log_sd(scale, start=0.25) for scale in scales)
        return [walk, drift, log_length(self._log_memory, self._log_memory), *start]

    def first_root(self, h: np.ndarray) -> np.ndarray:
        walk, slope, _ = self._parameters(h)
        level = np.exp(h[:, 3].clip(-100, 100)) if self.start else walk
        return np.eye(2) * np.column_stack([level, slope])[:, None]

    def move(self, h: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        walk, slope, memory = (values[:, None] for values in self._parameters(h))
        x = steps / memory
        lost = -np.expm1(-x)
        cubic = np.where(x < 1e-3, x**3 * (2 / 3 - x / 2), 2 * (x - lost) - lost**2)
        level = np.sqrt(walk**2 * steps + (slope * memory) ** 2 * cubic)
        shared = slope**2 * memory * lost**2 / level
        left = np.sqrt(slope**2 * lost * (2 - lost) - shared**2)
        moves = [[1 + 0 * x, memory * lost], [0 * x, 1 - lost]]
        roots = [[level, 0 * x], [shared, left]]
        return np.transpose(moves, (2, 3, 0, 1)), np.transpose(roots, (2, 3, 0, 1))

    def reported_scales(self, scale: np.ndarray, noise: np.ndarray | None) -> dict[str, np.ndarray]:
        walk, slope, memory = self._parameters(scale)
        scales = {"trend_scale": walk, "slope_scale": slope, "damping": np.exp(-1 / memory)}
        scales |= {"start_scale": np.exp(scale[..., 3])} if self.start else {}
        return {f"{row}[{self.name}]": values for row, values in scales.items()}

    def describe(self, has_noise: bool) -> list[str]:
        line, name = self.timeline, f"trend({self.timeline.name})"
        lines = [
            f"{name}: the sd of its level's step of {line.clock.step_in_words} ~ "
            f"{in_words(self.scale)}",
            f"{name}: the sd that its slope adds in {line.span:.0f} steps ~ "
            f"{in_words(self.drift)}, and the log of the steps that a slope lasts ~ "
            f"Normal({self._log_memory:.2g}, {LENGTH_SD:g})",
        ]
        if self.start:
            lines.append(f"{name}: the sd of the first levels ~ {in_words(self.start)}")
        return lines

    @property
    def _log_memory(self) -> float:
        return math.log(max(MEMORY * self.timeline.span, 2))

    def _parameters(self, h: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The sds of the walk's step and of the slope, and the slope's memory in steps."""
        walk, drift = (np.exp(h[..., j].clip(-100, 100)) for j in (0, 1))
        memory = np.exp(h[..., 2].clip(self._log_memory - REACH, self._log_memory + REACH))
        x = self.timeline.span / memory
        return walk, drift / memory / np.sqrt(2 * (x + np.expm1(-x))), memory


@called("trend")
@dataclass(frozen=True)
class TrendIn(InTime):
    to_cross = "For a trend in each g, write trend(t | g)."

    def terms(self, frame: ModelFrame, context: TermContext) -> list[Trend]:
        (name, timeline), unit = self.laid_out(frame, context), context.groups.unit
        has_intercepts = any(
            part.effects.intercept and set(part.grouping) == set(self.groups)
            for other in context.beside
            if isinstance(other, VaryingBy)
            for part in other.parts
        )
        start = HalfNormal(unit) if self.groups and not has_intercepts else None
        walk = HalfNormal(DRIFT * unit / math.sqrt(timeline.span))
        return [Trend(name, timeline, walk, HalfNormal(DRIFT * unit), start)]
