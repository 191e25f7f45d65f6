"""What a Markov kernel provides, and what it is given to tune itself with."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, Self, TypeVar

import numpy as np

DOUBLINGS = 4  # a run goes on to at most 16 times its first length


@dataclass
class State:
    """Where some chains stand. Each field of a subclass is an array with a row for each chain."""

    def copy(self) -> Self:
        return type(self)(*(part.copy() for part in vars(self).values()))

    def of_chains(self, chains: np.ndarray) -> Self:
        return type(self)(*(part[chains] for part in vars(self).values()))

    def take(self, other: Self, chains: np.ndarray) -> None:
        """Move the chains of this mask to where they stand in `other`."""
        for part, theirs in zip(vars(self).values(), vars(other).values(), strict=True):
            part[chains] = theirs[chains]


@dataclass
class Points(State):
    """The state of a kernel that keeps nothing but where its chains are."""

    points: np.ndarray  # (chains, dimension)


class Info(NamedTuple):
    """What a step met. A kernel leaves out what does not apply to it."""

    acceptance: np.ndarray | None = None  # each chain's probability of moving
    divergences: int | None = None


class Schedule(NamedTuple):
    """How long a kernel runs where the user does not say."""

    chains: int
    warmup: int
    draws: int  # of each chain, before convergence is first judged
    most_draws: int = 0  # up to which a run that goes on keeps more draws, before it thins them
    doublings: int = DOUBLINGS
    # The chains that a process takes after the warm-up, if they can't diverge. 0 is all of them.
    group_size: int = 0


class StepSize:
    """Tuned towards a target acceptance rate by stochastic approximation (Robbins & Monro 1951)."""

    def __init__(self, value: float, least: float, most: float) -> None:
        self.value, self.adapting = value, True
        self._least, self._most, self._logs = least, most, list[float]()

    def update(self, acceptance: np.ndarray, target: float) -> None:
        if self.adapting:
            gain = 2 * (len(self._logs) + 3) ** -0.6
            value = self.value * math.exp(gain * (acceptance.mean() - target))
            self.value = min(max(value, self._least), self._most)
            self._logs.append(math.log(self.value))

    def end_window(self) -> None:
        """Go on from the average of the window's later half, and adapt quickly again."""
        if self._logs:
            self.value = math.exp(np.mean(self._logs[len(self._logs) // 2 :]))
        self._logs = []


class Tuning:
    """A kernel's step sizes. The driver owns them, and holds them fixed once warm-up ends."""

    def __init__(self) -> None:
        self.adapting, self.step_sizes = True, dict[object, StepSize]()

    def step_size(self, name: object, start: float, most: float, least: float = 1e-6) -> StepSize:
        if name not in self.step_sizes:
            self.step_sizes[name] = StepSize(start, least, most)
        self.step_sizes[name].adapting = self.adapting
        return self.step_sizes[name]


S = TypeVar("S", bound=State)


class Kernel(ABC, Generic[S]):
    """A transition that leaves the posterior alone. It moves its chains in step, as one array."""

    schedule: Schedule

    @abstractmethod
    def start(self, rng: np.random.Generator, chains: int) -> S: ...

    @abstractmethod
    def step(self, rng: np.random.Generator, state: S, tuning: Tuning) -> tuple[S, Info]:
        """The next state. `state` stays as it is."""

    @abstractmethod
    def position(self, state: S) -> np.ndarray:
        """(chains, dimension): what is kept of a state."""

    def adapt(self, state: S, window: list[S]) -> S:
        """Learn from a window of the warm-up, and give `state` as the changed kernel needs it."""
        return state

    def is_tuned(self, window: list[S], tuning: Tuning) -> bool:
        """Whether a warm-up of no given length may end here."""
        return False

    def evaluations(self, tuning: Tuning) -> float:
        """Of the density or its gradient, in one tuned step."""
        return 1

    def leap(self, rng: np.random.Generator, state: S, count: int) -> tuple[S, np.ndarray] | None:
        """The (chains, count, dimension) positions of many steps, if they can be had at once."""
        return None


def accepts(log_ratio: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Metropolis's test. It refuses NaN."""
    return rng.standard_exponential(log_ratio.shape) > -log_ratio


def acceptance(log_ratio: np.ndarray) -> np.ndarray:
    """The probability with which that test accepts."""
    return np.exp(np.fmax(np.minimum(log_ratio, 0), -np.inf))


def next_log_noise(
    log_sigma: np.ndarray,
    squares: np.ndarray,
    rows: float,
    log_prior: Callable[[np.ndarray], np.ndarray],
    rng: np.random.Generator,
) -> np.ndarray:
    """Two Metropolis steps of each chain's log σ, given the sum of so many rows' squared Gaussian
    residuals. The first is proposed from the likelihood, and the second nearby."""

    def log_likelihood(log_sigma: np.ndarray) -> np.ndarray:
        return -rows * log_sigma - squares * np.exp(-2 * log_sigma) / 2

    drawn = 0.5 * np.log(squares / rng.chisquare(rows, len(squares)))
    here, there = log_prior(log_sigma), log_prior(drawn)
    taken = accepts(there - here, rng)
    log_sigma, here = np.where(taken, drawn, log_sigma), np.where(taken, there, here)
    near = log_sigma + rng.normal(size=len(squares)) / math.sqrt(rows)
    log_ratio = log_prior(near) + log_likelihood(near) - here - log_likelihood(log_sigma)
    return np.where(accepts(log_ratio, rng), near, log_sigma)
