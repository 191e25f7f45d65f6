"""Split Hamiltonian Monte Carlo (Shahbaba et al. 2014), in the coordinates of a `Transport`.

There the posterior is nearly standard normal. That part of the Hamiltonian rotates position and
momentum exactly, and only the residual's gradient is integrated numerically. A trajectory of length
π/2 then gives an independent draw, often in one or two steps.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from credibly.inference.glm.mode import Mode
from credibly.inference.glm.rescaling import rescaled
from credibly.inference.glm.rows import Rows
from credibly.inference.glm.transport import Transport, fitted_transport
from credibly.inference.kernel import Info, Kernel, Schedule, State, Tuning, acceptance, accepts
from credibly.runtime import stop_if_interrupted

QUARTER_TURN = math.pi / 2
TARGET_ACCEPTANCE = 0.85
ONE_STEP_ACCEPTANCE = 0.94  # below which a second step more than pays for itself
MOST_STEPS = 128
MANY_STEPS, MANY_GROUPED_STEPS = 3, 12  # of a trajectory: the sign of classes that nearly separate
DIVERGENT_ERROR = 1000.0  # in the energy, as in Stan
FEWEST_TO_ADAPT = 40  # draws

# Given (chains, dimension) points: the log densities, if asked for, and their gradients.
Gradient = Callable[[np.ndarray, bool], tuple[np.ndarray, np.ndarray]]


@dataclass
class Point(State):
    z: np.ndarray
    log_density: np.ndarray
    residual: np.ndarray  # the gradient, less the standard normal's

    @classmethod
    def at(cls, gradient: Gradient, z: np.ndarray) -> "Point":
        value, d_z = gradient(z, True)
        return cls(z, value, d_z + z)


def transition(
    gradient: Gradient, state: Point, step_sizes: np.ndarray, steps: int, rng: np.random.Generator
) -> tuple[Point, np.ndarray]:
    """`steps` steps of each chain's (chains, 1) size: the next state, and the energy errors."""
    momentum = rng.standard_normal(state.z.shape)
    before = 0.5 * np.vecdot(momentum, momentum) - state.log_density
    cos, sin = np.cos(step_sizes), np.sin(step_sizes)
    z, residual = state.z, state.residual
    for step in range(steps):
        momentum += (step_sizes if step else step_sizes / 2) * residual
        z, momentum = cos * z + sin * momentum, cos * momentum - sin * z
        value, d_z = gradient(z, step == steps - 1)
        residual = d_z + z
    momentum += step_sizes / 2 * residual
    error = 0.5 * np.vecdot(momentum, momentum) - value - before
    error[~np.isfinite(error)] = np.inf
    proposed, refused = Point(z, value, residual), ~accepts(-error, rng)
    if refused.any():
        proposed.take(state, refused)
    return proposed, error


def trajectory(
    gradient: Gradient,
    state: Point,
    rng: np.random.Generator,
    tuning: Tuning,
    length: float = QUARTER_TURN,
) -> tuple[Point, Info, int]:
    """A `transition` of this length, in as many steps as the tuned step size needs."""
    step_size = tuning.step_size("hmc", QUARTER_TURN / 2, QUARTER_TURN, least=1e-4)
    steps = min(math.ceil(length / step_size.value - 0.005), MOST_STEPS)
    # Random sizes avoid resonance, and a rare short one frees a chain from a stiff spot.
    jitter = rng.random((len(state.z), 1))
    jitter = np.where(jitter < 0.02, 0.1 + 20 * jitter, 0.88 + 0.24 * jitter)
    sizes = min(step_size.value, length / steps) * jitter
    state, error = transition(gradient, state, sizes, steps, rng)
    chances = acceptance(-error)
    step_size.update(chances, ONE_STEP_ACCEPTANCE if steps == 1 else TARGET_ACCEPTANCE)
    return state, Info(chances, int(np.count_nonzero(error > DIVERGENT_ERROR))), steps


@dataclass
class SplitHMC(Kernel[Point]):
    """Warm-up fits the transport to the draws, and the trajectory's length to what it misses."""

    schedule: Schedule
    transport: Transport
    exact_rows: Rows
    rows: Rows  # in float32, where that is exact enough
    length: float = QUARTER_TURN

    @classmethod
    def about(
        cls, mode: Mode, rows: Rows, schedule: Schedule, rng: np.random.Generator
    ) -> "SplitHMC":
        transport = Transport.of(mode, np.linalg.inv(mode.hyper_precision()))
        kernel = cls(schedule, transport, rows, rows)
        with np.errstate(all="ignore"):
            kernel._choose_precision(kernel.start(rng, schedule.chains).z)
        return kernel

    def gradient(self, z: np.ndarray, value: bool) -> tuple[np.ndarray, np.ndarray]:
        stop_if_interrupted()
        return self.transport.gradient(self.rows, z, value)

    def start(self, rng: np.random.Generator, chains: int) -> Point:
        """Draws from the Gaussian at the mode, drawn in where the true density is far lower."""
        z = rng.standard_normal((chains, self.transport.dimension))
        least = self.gradient(0 * z[:1], True)[0] - 2 * z.shape[1] - 10
        for _ in range(30):
            state = Point.at(self.gradient, z)
            if (state.log_density > least).all():
                break
            z = np.where(state.log_density[:, None] > least, z, 0.6 * z)
        return state

    def step(self, rng: np.random.Generator, state: Point, tuning: Tuning) -> tuple[Point, Info]:
        state, info, steps = trajectory(self.gradient, state, rng, tuning, self.length)
        transport, latent = self.transport, self.transport.latent
        scaled = len(latent.hyperparameters) > latent.auxiliary
        # Groups of few rows take more steps too, and gain nothing by rescaling.
        is_creeping = steps > (MANY_GROUPED_STEPS if latent.lead else MANY_STEPS)
        if is_creeping and scaled and not self.rows.likelihood.learns_noise:
            log_scale_sd = float(np.linalg.norm(transport.root[latent.auxiliary]))
            points = rescaled(latent, self.rows, transport.points(state.z), log_scale_sd, rng)
            state = Point.at(self.gradient, transport.coordinates(points))
        return state, info

    def position(self, state: Point) -> np.ndarray:
        return state.z

    def is_tuned(self, window: list[Point], tuning: Tuning) -> bool:
        long_steps = tuning.step_sizes["hmc"].value > QUARTER_TURN / 2
        return long_steps and _widest_sd(np.vstack([state.z for state in window])) < 1.1

    def evaluations(self, tuning: Tuning) -> float:
        step_size = tuning.step_sizes.get("hmc")
        return min(self.length / step_size.value, MOST_STEPS) if step_size else 1

    def adapt(self, state: Point, window: list[Point]) -> Point:
        points = self.transport.points(np.vstack([earlier.z for earlier in window]))
        if len(points) < FEWEST_TO_ADAPT:
            return state
        now = self.transport.points(state.z)
        transport = self.transport = fitted_transport(
            self.transport.latent, self.exact_rows, points
        )
        self.length = QUARTER_TURN * min(max(_widest_sd(transport.coordinates(points)), 1), 8)
        self._choose_precision(z := transport.coordinates(now))
        return Point.at(self.gradient, z)

    def _choose_precision(self, z: np.ndarray) -> None:
        latent, points = self.transport.latent, self.transport.points(np.vstack([z, -z, z / 2]))
        theta, hyper = latent.split(points)
        self.rows = self.exact_rows.fastest(theta, hyper[:, : latent.auxiliary])


def _widest_sd(z: np.ndarray) -> float:
    """The largest root mean square of a coordinate, less what chance would give."""
    chance = 1 + math.sqrt(2 * math.log(1 + z.shape[1]) / len(z))
    return math.sqrt((z * z).mean(axis=0).max()) / chance
