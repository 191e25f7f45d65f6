"""Chains of split HMC that tune themselves: the transport, the step and the path's length.

Where the transport leaves hardly anything to correct, independent proposals take HMC's place.
"""

import math
from functools import partial

import numpy as np

from credibly.inference.glm.dilation import dilation
from credibly.inference.glm.independent import Independent
from credibly.inference.glm.mode import Mode
from credibly.inference.glm.rows import Rows
from credibly.inference.glm.split_hmc import State, transition
from credibly.inference.glm.transport import Transport, fitted_transport
from credibly.runtime import progress

QUARTER_TURN = math.pi / 2
TARGET_ACCEPTANCE = 0.85
ONE_STEP_ACCEPTANCE = 0.94  # below which a second step more than pays for itself
MOST_STEPS = 128
SETTLING = 12  # independent proposals, after which a chain has left its start
WINDOWS = np.array(
    [20, 40, 60, 30]
)  # of the warm-up, for eight chains; the last keeps its transport


class Sampler:
    """`advance` gives draws of θ and then the scalars, once `warm_up` has run."""

    state: State
    independent: Independent | None = None

    def __init__(self, mode: Mode, rows: Rows, chains: int, rng: np.random.Generator) -> None:
        self.latent, self.rng, self.chains = mode.latent, rng, chains
        self.exact_rows = self.rows = rows
        self.transport = Transport.of(mode, np.linalg.inv(mode.scalar_curvature()))
        self.angle, self.path = QUARTER_TURN / 2, QUARTER_TURN
        self.diverged = self.transitions = 0
        self._reached = ("Warming up", 0.0)
        with np.errstate(all="ignore"):
            self._place(self._start(mode))

    def warm_up(self, length: int | None) -> None:
        """Unless `length` is given, it ends early if the Gaussian at the mode serves well."""
        if length is not None or not self._try_independent():
            self._warm_up(length)

    def _warm_up(self, length: int | None) -> None:
        if length is None:
            windows = np.ceil(WINDOWS * max(1, math.sqrt(8 / self.chains))).astype(int)
        else:
            windows = np.diff(np.rint(WINDOWS.cumsum() * length / WINDOWS.sum()), prepend=0)
        for index, window in enumerate(windows[windows > 0].astype(int)):
            with np.errstate(all="ignore"):
                z = self._tune(window, index / len(WINDOWS))
                if length is None and self.angle > QUARTER_TURN / 2 and self._stretch(z) < 1.1:
                    return
                if index < len(WINDOWS) - 1 and len(z) >= 40:
                    self._refit(z)

    def advance(self, count: int, thin: int) -> np.ndarray:
        if self.independent and thin == 1:
            with np.errstate(all="ignore"):
                z = self.independent.advance(self.state.z, SETTLING + count)[:, SETTLING:]
                self.state = State.at(self._slopes, z[:, -1])
            if self.independent.covers:
                self.transitions += self.chains * count
                return np.stack([self.transport.points(chain) for chain in z])
        if self.independent:  # it was not enough, and HMC has yet to be tuned
            self.independent = None
            self._warm_up(None)
        z = np.empty((self.chains, count, self.state.z.shape[1]))
        stage = "Sampling" if thin == 1 else f"Sampling on, to {thin} times the length"
        with np.errstate(all="ignore"):
            for index in range(count):
                for _ in range(thin):
                    self._reached = (stage, index / count)
                    self.diverged += int((self._step() > 1000).sum())
                z[:, index] = self.state.z
        self.transitions += self.chains * count * thin
        return np.stack([self.transport.points(chain) for chain in z])

    @property
    def steps(self) -> int:
        return min(math.ceil(self.path / self.angle - 0.005), MOST_STEPS)

    def _try_independent(self) -> bool:
        """Proposals are centred where the mean gradient of the log density is about zero."""
        with np.errstate(all="ignore"):
            z = self.rng.standard_normal((16, self.state.z.shape[1]))
            centre = self._slopes(np.vstack([z, -z]), False)[1].mean(axis=0)
            if not centre @ centre < 4:
                return False
            log_density = partial(self.transport.log_density, self.rows)
            independent = Independent(log_density, centre, len(self.latent.scalars), self.rng)
            if not independent.suits():
                return False
        self.independent = independent
        return True

    def _step(self) -> np.ndarray:
        # Random angles avoid resonance, and a rare short one frees a chain from a stiff spot.
        jitter = self.rng.random((self.chains, 1))
        angles = min(self.angle, self.path / self.steps) * np.where(
            jitter < 0.02, 0.1 + 20 * jitter, 0.88 + 0.24 * jitter
        )
        self.state, error = transition(self._slopes, self.state, angles, self.steps, self.rng)
        if self.steps > 3 and self._dilates:
            self._dilate()
        return error

    @property
    def _dilates(self) -> bool:
        return len(self.latent.scalars) > self.latent.own and not self.rows.likelihood.learns_noise

    def _dilate(self) -> None:
        points = self.transport.points(self.state.z)
        spread = float(np.linalg.norm(self.transport.root[self.latent.own]))
        points = dilation(self.latent, self.rows, points, spread, self.rng)
        self.state = State.at(self._slopes, self.transport.coordinates(points))

    def _slopes(self, z: np.ndarray, value: bool) -> tuple[np.ndarray, np.ndarray]:
        progress(*self._reached)
        return self.transport.slopes(self.rows, z, value)

    def _tune(self, length: int, done: float) -> np.ndarray:
        """Adapt the angle, restart chains that hardly move, and return the later draws."""
        z, angles, acceptance = [], [], np.zeros(self.chains)
        for index in range(length):
            self._reached = ("Warming up", done + index / length / len(WINDOWS))
            chances = np.exp(-self._step().clip(0))
            acceptance += chances / length
            gain = 2 * (index + 3) ** -0.6 * min(1, self.chains / 4)
            target = ONE_STEP_ACCEPTANCE if self.steps == 1 else TARGET_ACCEPTANCE
            angle = self.angle * math.exp(gain * (chances.mean() - target))
            self.angle = min(max(angle, 1e-4), QUARTER_TURN)
            z.append(self.state.z)
            angles.append(self.angle)
        self.angle = float(np.exp(np.log(angles[length // 2 :]).mean()))
        lively = acceptance >= min(0.3, acceptance.max())
        if not lively.all():
            sources = self.rng.choice(np.flatnonzero(lively), self.chains)
            sources = np.where(lively, np.arange(self.chains), sources)
            self.state = State(*(part[sources] for part in self.state))
        return np.stack(z[length // 4 :])[:, lively].reshape(-1, self.state.z.shape[1])

    def _refit(self, z: np.ndarray) -> None:
        points, now = self.transport.points(z), self.transport.points(self.state.z)
        self.transport = fitted_transport(self.latent, self.exact_rows, points)
        self.path = QUARTER_TURN * min(max(self._stretch(self.transport.coordinates(points)), 1), 8)
        self._place(self.transport.coordinates(now))

    def _stretch(self, z: np.ndarray) -> float:
        """The largest root mean square of a coordinate, less what chance would give."""
        chance = 1 + math.sqrt(2 * math.log(1 + z.shape[1]) / len(z))
        return math.sqrt((z * z).mean(axis=0).max()) / chance

    def _start(self, mode: Mode) -> np.ndarray:
        """Draws from the Gaussian at the mode, pulled in where the true density is far lower."""
        slopes = partial(self.transport.slopes, self.rows)
        z = self.rng.standard_normal((self.chains, self.latent.size + len(mode.scalars)))
        top = slopes(0 * z[:1], True)[0]
        for _ in range(30):
            poor = ~(slopes(z, True)[0] > top - 2 * z.shape[1] - 10)
            if not poor.any():
                break
            z[poor] *= 0.6
        return z

    def _place(self, z: np.ndarray) -> None:
        points = self.transport.points(np.vstack([z, -z, z / 2]))
        theta, scalars = np.split(points, [self.latent.size], axis=1)
        self.rows = self.exact_rows.fastest(theta, scalars[:, : self.latent.own])
        self.state = State.at(self._slopes, z)
