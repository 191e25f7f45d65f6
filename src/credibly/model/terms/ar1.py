"""Errors that persist: a stationary autoregression, in continuous time if the steps are uneven."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, log_expit

from credibly.model.formula.constructors import called
from credibly.model.formula.frame import ModelFrame
from credibly.model.priors import HalfNormal
from credibly.model.priors.learnt import MOST_ANGLE, Hyperprior, angle, log_sd
from credibly.model.priors.scale import in_words
from credibly.model.terms.base import Straightening, TermContext
from credibly.model.terms.markov import InTime, Markov
from credibly.model.timeline import Located
from credibly.storage.state import stored
from credibly.tables.encoded import Encoded

REPLICATED = 1.5  # rows to a state, from which they tell its errors from the noise


@stored("term/ar1")
@dataclass(frozen=True)
class Autoregression(Markov):
    """Its sd is s, and its correlation over k steps is ρᵏ. The hyperparameters are log s, and the
    atanh of ρ's place between −1 and 1. Where k may be a fraction, ρ lies between 0 and 1."""

    kind, scale_axis, parts, backwards = "ar1", "ar1_term", ("",), (1,)

    @property
    def hyperpriors(self) -> list[Hyperprior]:
        return [log_sd(self.scale), angle(1.0, start=0.5)]

    def first_root(self, h: np.ndarray) -> np.ndarray:
        return np.exp(h[:, :1, None].clip(-200, 200))

    def move(self, h: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        kept = (self._coefficient(h)[:, None] ** steps)[..., None, None]
        return kept, self.first_root(h)[:, None] * np.sqrt(1 - kept**2)

    def straightening(self, place: int, rows: float, power: float) -> Straightening | None:
        if rows > REPLICATED * len(self.timeline.gaps):
            return None
        return BesideNoise(place, rows**0.5, self._least < 0, -power / 2)

    def locate(self, rows: Encoded) -> Located:
        """An error stays with its row, when an effect moves that row in time."""
        return super().locate(replace(rows, values=rows.seen) if rows.keeps_errors else rows)

    def reported_scales(self, scale: np.ndarray, noise: np.ndarray | None) -> dict[str, np.ndarray]:
        """The autocorrelation is that of the whole error, as nlme's is."""
        sd, coefficient = np.exp(scale[..., 0]), self._coefficient(scale)
        scales = {"autocorrelation": coefficient, "ar1_scale": sd}
        if noise is not None:
            whole = coefficient * sd**2 / (sd**2 + noise**2)
            scales |= {"autocorrelation": whole, "ar1_coefficient": coefficient}
        return {f"{row}[{self.name}]": values for row, values in scales.items()}

    def describe(self, has_noise: bool) -> list[str]:
        line = self.timeline
        return [
            f"ar1({line.name}): its scale ~ {in_words(self.scale)}, and its coefficient over a "
            f"step of {line.clock.step_in_words} ~ Uniform({self._least}, 1)"
        ]

    @property
    def _least(self) -> int:
        return -1 if self.timeline.clock.ticks_a_step == 1 else 0

    def _coefficient(self, h: np.ndarray) -> np.ndarray:
        place = np.tanh(h[..., 1].clip(-MOST_ANGLE, MOST_ANGLE))
        return place if self._least else (1 + place) / 2


@dataclass(frozen=True)
class BesideNoise(Straightening):
    """The rows show σ² + s²(1 − ρ), which is half the mean square of a step, far better than the
    share q that is the second part's. And they show q·ρ better than ρ, once q passes 1/√rows."""

    place: int  # of log s
    sharpness: float  # √rows
    is_signed: bool
    rate: float = 1.0  # log σ, over the first hyperparameter

    def straight(self, hyper: np.ndarray) -> np.ndarray:
        straight, (noise, sd, angle) = hyper.copy(), hyper.T[self._places]
        odds = sd + self._half_log_renewed(angle) - self.rate * noise
        gain = self._gain(odds)
        angle = np.arcsinh(gain * np.sinh(angle)) if self.is_signed else angle + np.log(gain) / 2
        straight.T[self._places] = noise - log_expit(-2 * odds) / 2 / self.rate, odds, angle
        return straight

    def hyper(self, straight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hyper, (step, odds, given) = straight.copy(), straight.T[self._places]
        noise, gain = step + log_expit(-2 * odds) / 2 / self.rate, self._gain(odds)
        angle = np.arcsinh(np.sinh(given) / gain) if self.is_signed else given - np.log(gain) / 2
        sd = self.rate * noise + odds - self._half_log_renewed(angle)
        hyper.T[self._places] = noise, sd, angle
        return hyper, np.log(gain * np.cosh(angle) / np.cosh(given)) * self.is_signed

    @property
    def _places(self) -> list[int]:
        return [0, self.place, self.place + 1]

    def _gain(self, odds: np.ndarray) -> np.ndarray:
        return np.hypot(1, self.sharpness * expit(2 * odds))

    def _half_log_renewed(self, angle: np.ndarray) -> np.ndarray:
        """log √(1 − ρ)."""
        return (log_expit(-2 * angle) + math.log(2) * self.is_signed) / 2


@called("ar1")
@dataclass(frozen=True)
class AutoregressionIn(InTime):
    to_cross = "For a series in each g, write ar1(t | g)."

    def terms(self, frame: ModelFrame, context: TermContext) -> list[Autoregression]:
        return [Autoregression(*self.laid_out(frame, context), HalfNormal(context.groups.unit))]
