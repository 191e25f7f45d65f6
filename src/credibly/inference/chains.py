"""The chain driver: warm any kernel up, and run it until its chains have converged."""

import math
import time
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic

import numpy as np

from credibly.inference import watched
from credibly.inference.diagnose import diagnose, diverged
from credibly.inference.kernel import DOUBLINGS, Kernel, S, Tuning
from credibly.posterior.diagnostics import Diagnostics, with_problems
from credibly.posterior.linear.draws import LinearDraws
from credibly.posterior.outcome import Outcome
from credibly.runtime import (
    Listener,
    process_map,
    progress,
    require_memory,
    single_threaded_blas,
    unheard,
)

WINDOW_ENDS = np.array([2, 6, 12, 15]) / 15  # of the warm-up; the last tunes only step sizes
LEAST_ACCEPTANCE = 0.3  # a chain that accepts less in a window starts again from another
MOST_DIVERGED = 0.05
# Of a chain's density, beyond which a run is not doubled again. Steps that need so many are the
# sign of a funnel, which no length would cure.
MOST_EVALUATIONS = 128_000
PATIENCE = 120.0  # seconds, after which a run is not doubled again either
WORTH_PROCESSES = 4.0  # seconds of steps
SEGMENTS = 4  # of a run in processes. Each shows progress, but sends them the kernel again.


@dataclass(frozen=True)
class Effort:
    """The user's arguments of these names. None leaves a number to the method."""

    chains: int | None = None
    warmup: int | None = None
    draws: int | None = None
    n_jobs: int | None = -1
    device: str = "cpu"
    share: float = 1.0  # of the method's usual length. Below 1, only predictions need to settle.


class Chains(Generic[S]):
    """Some chains of a kernel. Each step reports its progress, which is where Ctrl-C is heard."""

    def __init__(
        self, kernel: Kernel[S], count: int, rng: np.random.Generator, report: Listener = progress
    ) -> None:
        self.kernel, self.count, self.rng, self.report = kernel, count, rng, report
        self.tuning, self.transitions = Tuning(), 0
        self.divergences: int | None = None
        with np.errstate(all="ignore"):  # a proposal may overflow, and is then refused
            self.state = kernel.start(rng, count)

    @np.errstate(all="ignore")
    def warm_up(self, length: int | None) -> None:
        """In windows, as in Stan. Unless `length` is given, it ends once the kernel is tuned."""
        kernel, schedule = self.kernel, self.kernel.schedule
        default = round(schedule.warmup * math.sqrt(max(schedule.chains / self.count, 1)))
        total, done = default if length is None else length, 0
        for end in np.rint(WINDOW_ENDS * total).astype(int).tolist():
            if end > done:
                window, done = self._window(range(done, end), total), end
                if done == total or (length is None and kernel.is_tuned(window, self.tuning)):
                    break
                self.state = kernel.adapt(self.state, window)
        self.tuning.adapting = False

    @np.errstate(all="ignore")
    def advance(self, count: int, thin: int) -> np.ndarray:
        """(chains, count, dimension) further draws, `thin` steps apart."""
        kernel, steps = self.kernel, count * thin
        self.transitions += self.count * steps
        if leapt := kernel.leap(self.rng, self.state, steps):
            self.state, draws = leapt
            return draws[:, thin - 1 :: thin]
        draws = np.empty((self.count, count, kernel.position(self.state).shape[1]))
        for index in range(steps):
            self.report(_stage(thin), index / steps)
            self.state, info = kernel.step(self.rng, self.state, self.tuning)
            if info.divergences is not None:
                self.divergences = (self.divergences or 0) + info.divergences
            if (index + 1) % thin == 0:
                draws[:, index // thin] = kernel.position(self.state)
        return draws

    def _window(self, steps: range, total: int) -> list[S]:
        """Take the steps, restart chains that hardly moved, and give the others' later states."""
        states, acceptance = [], np.zeros(self.count)
        for step in steps:
            self.report("Warming up", step / total)
            self.state, info = self.kernel.step(self.rng, self.state, self.tuning)
            acceptance += (1 if info.acceptance is None else info.acceptance) / len(steps)
            states.append(self.state)
        for step_size in self.tuning.step_sizes.values():
            step_size.end_window()
        states = states[len(steps) // 4 :]
        moving = acceptance >= min(LEAST_ACCEPTANCE, acceptance.max())
        if moving.all():
            return states
        others = self.rng.choice(np.flatnonzero(moving), self.count)
        self.state = self.state.of_chains(np.where(moving, np.arange(self.count), others))
        return [state.of_chains(moving) for state in states]


class ChainGroups:
    """Warmed-up chains in groups, each with random numbers of its own. So the draws are the same
    whether the groups take turns or have a process each."""

    def __init__(self, chains: Chains, size: int, n_jobs: int | None, step_seconds: float) -> None:
        self.n_jobs, self.step_seconds, self.groups = n_jobs, step_seconds, list[Chains]()
        for first in range(0, chains.count, size):
            members, group = np.arange(chains.count)[first : first + size], copy(chains)
            group.count, group.state = len(members), chains.state.of_chains(members)
            group.rng = np.random.default_rng(chains.rng.integers(2**63))
            self.groups.append(group)

    def advance(self, count: int, thin: int) -> np.ndarray:
        n_jobs = self.n_jobs if count * thin * self.step_seconds > WORTH_PROCESSES else 1
        length, segments = math.ceil(count / SEGMENTS), []
        for done in range(0, count, length):
            progress(_stage(thin), done / count)
            segment = partial(_advanced, count=min(length, count - done), thin=thin)
            results = process_map(segment, self.groups, n_jobs)
            for group, (state, rng, _) in zip(self.groups, results, strict=True):
                group.state, group.rng = state, rng
            segments.append(np.concatenate([draws for *_, draws in results]))
        return np.concatenate(segments, axis=1)


def _advanced(group: Chains[S], count: int, thin: int) -> tuple[S, np.random.Generator, np.ndarray]:
    with single_threaded_blas, unheard():
        draws = group.advance(count, thin)
    return group.state, group.rng, draws


def _stage(thin: int) -> str:
    return "Sampling" if thin == 1 else f"Sampling on, to {thin} times the length"


def sample(
    kernel: Kernel,
    posterior_of: Callable[[np.ndarray], LinearDraws],
    parameters: int,
    effort: Effort,
    rng: np.random.Generator,
) -> Outcome:
    """`posterior_of` takes the (chain, draw, dimension) positions, and reports so many parameters.

    The cores go to the kernel's passes over rows, so BLAS is held to one thread.
    """
    schedule, latest = kernel.schedule, list[LinearDraws]()
    count = effort.chains or schedule.chains
    draws = max(schedule.chains * schedule.draws // count, schedule.draws // 2)
    most_draws = draws * schedule.most_draws // schedule.draws
    draws = round(draws * effort.share)
    require_room(count, effort.draws or max(draws, most_draws), parameters)

    def watch(positions: np.ndarray) -> tuple[np.ndarray, Sequence[str]]:
        latest[:] = [posterior_of(positions)]
        return (watched.for_a_summary if effort.share == 1 else watched.for_predictions)(latest[0])

    with single_threaded_blas:
        chains = Chains(kernel, count, rng)
        start, advance = time.perf_counter(), chains.advance
        chains.warm_up(effort.warmup)
        if 0 < schedule.group_size < count and effort.share == 1:
            step_seconds = (time.perf_counter() - start) / (effort.warmup or schedule.warmup)
            advance = ChainGroups(chains, schedule.group_size, effort.n_jobs, step_seconds).advance
        affordable = MOST_EVALUATIONS / (kernel.evaluations(chains.tuning) * schedule.draws)
        doublings = min(schedule.doublings, int(math.log2(max(affordable, 1))))
        doublings -= round(math.log2(effort.share))
        _, diagnostics = run_chains(advance, watch, effort.draws, draws, doublings, most_draws)
    if (chains.divergences or 0) > MOST_DIVERGED * chains.transitions:
        problem = diverged(chains.divergences or 0, chains.transitions, "HMC", "a narrower prior")
        diagnostics = with_problems(diagnostics, problem)
    return Outcome(latest[0], "mcmc", replace(diagnostics, divergences=chains.divergences))


def run_chains(
    advance: Callable[[int, int], np.ndarray],
    watch: Callable[[np.ndarray], tuple[np.ndarray, Sequence[str]]],
    draws: int | None,
    default_draws: int = 500,
    doublings: int = DOUBLINGS,
    most_draws: int = 0,
) -> tuple[np.ndarray, Diagnostics]:
    """(chain, draw, dimension) draws, and their diagnostics.

    `advance(count, thin)` goes on from where the warmed-up chains stand, and returns `count` draws
    of each, `thin` steps apart. `watch(draws)` gives the (chain, draw, parameter) values that must
    converge, and their names; its last call is with the draws that are returned.

    Unless `draws` is given, a run that has not converged doubles in length. Beyond `most_draws` it
    keeps every other draw, so that its memory stays the same.
    """
    first = default_draws if draws is None else draws
    deadline = time.monotonic() + PATIENCE
    kept, thin = advance(first, 1), 1
    while True:
        progress("Checking convergence")
        count = kept.shape[1]
        last = count * thin == first * 2**doublings or time.monotonic() > deadline
        diagnostics = diagnose(*watch(kept), thin=thin, capped=last)
        if diagnostics.ok or draws is not None or last:
            return kept, diagnostics
        if 2 * count <= most_draws:
            count *= 2
        else:
            kept, thin = kept[:, ::-2][:, ::-1], 2 * thin
        kept = np.concatenate([kept, advance(count - kept.shape[1], thin)], axis=1)


def require_room(chains: int, draws: int, parameters: int) -> None:
    """Refuse a run whose draws, with their working copies, would not fit in memory."""
    require_memory(
        40 * chains * draws * parameters,
        f"Keeping {chains * draws:,} draws of {parameters:,} parameters",
        "Ask for fewer draws or chains, or use fewer columns.",
    )
