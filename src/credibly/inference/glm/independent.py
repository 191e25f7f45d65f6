"""The independence sampler (Tierney 1994), for a posterior that is very nearly standard normal.

Proposals do not depend on the chain, so all are weighed in one large matrix product, and no
gradient is needed. They are Student-t, whose tail covers that of any likelihood here.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from credibly.inference.glm.split_hmc import SplitHMC
from credibly.inference.kernel import Info, Kernel, Points, Schedule, Tuning

TRIAL = 256  # proposals
SETTLING = 12  # steps, after which a chain has left its start
BATCH_CELLS = 2**21
LEAST_ACCEPTANCE = 0.6  # below which HMC does better
AMPLE_ACCEPTANCE = 0.75  # below which a step makes two proposals
MOST_WEIGHT = 10.0  # times the mean. A larger one is the sign of a tail that proposals miss.
HYPER_DF, FEW_HYPERPARAMETERS = 6, 3


@dataclass
class Independent(Kernel[Points]):
    """The last `hyperparameters` coordinates get a heavier tail."""

    schedule: Schedule
    log_density: Callable[[np.ndarray], np.ndarray]  # of (points, dimension) z
    centre: np.ndarray
    hyperparameters: int
    proposals: int = 1  # in a step
    covers: bool = True  # whether no proposal so far has had too large a weight

    @classmethod
    @np.errstate(all="ignore")
    def in_place_of(cls, hmc: SplitHMC, rng: np.random.Generator) -> "Independent | None":
        """On the same density, if it is suited."""
        z = rng.standard_normal((16, hmc.transport.dimension))
        # Proposals are centred where the mean gradient of the log density is about zero.
        centre = hmc.gradient(np.vstack([z, -z]), False)[1].mean(axis=0)
        if not centre @ centre < 4:
            return None
        density, latent = partial(hmc.transport.log_density, hmc.rows), hmc.transport.latent
        # Heavy tails on many hyperparameters waste proposals, where many rows have pinned those.
        if (count := len(latent.hyperparameters)) > FEW_HYPERPARAMETERS:
            light = cls(hmc.schedule, density, centre, 0)
            if light.is_suited(rng) and light.proposals == 1:
                return light
        heavy = cls(hmc.schedule, density, centre, count)
        return heavy if heavy.is_suited(rng) else None

    @np.errstate(all="ignore")
    def is_suited(self, rng: np.random.Generator) -> bool:
        """Whether trial proposals show that most would be accepted. They also set `proposals`."""
        weights = _normalised(self._log_weights(self._proposed(TRIAL, rng)))
        acceptance = np.minimum(weights, weights[:, None]).mean()
        self.proposals = 1 if acceptance > AMPLE_ACCEPTANCE else 2
        # If that run is too short, the other kernel takes over.
        self.schedule = self.schedule._replace(warmup=0, doublings=0)
        return acceptance > LEAST_ACCEPTANCE and weights.max() < MOST_WEIGHT / 2

    def start(self, rng: np.random.Generator, chains: int) -> Points:
        return self.leap(rng, Points(self._proposed(chains, rng)), SETTLING)[0]

    def step(self, rng: np.random.Generator, state: Points, tuning: Tuning) -> tuple[Points, Info]:
        return self.leap(rng, state, 1)[0], Info()

    def position(self, state: Points) -> np.ndarray:
        return state.points

    def leap(
        self, rng: np.random.Generator, state: Points, count: int
    ) -> tuple[Points, np.ndarray]:
        z, chains, parts = state.points, len(state.points), []
        batch = max(1, BATCH_CELLS // (z.size * self.proposals))
        for start in range(0, count, batch):
            length = min(batch, count - start) * self.proposals
            points = np.vstack([z, self._proposed(chains * length, rng)])
            weights = self._log_weights(points)
            self.covers &= bool(_normalised(weights).max() < MOST_WEIGHT)
            # A proposal is accepted if its log weight, plus an exponential, beats the one held.
            raised = (weights + rng.standard_exponential(len(weights))).tolist()
            held, log_weights = list(range(len(points))), weights.tolist()
            for index in range(chains, len(points)):
                if not raised[index] > log_weights[held[index - chains]]:
                    held[index] = held[index - chains]
            kept = np.reshape(held, (-1, chains))[self.proposals :: self.proposals]
            parts.append(points[kept.T])
            z = parts[-1][:, -1]
        return Points(z), np.concatenate(parts, axis=1)

    @property
    def _blocks(self) -> list[tuple[slice, float]]:
        """Coordinates that share a Student-t, and its degrees of freedom."""
        size = len(self.centre) - self.hyperparameters
        each = [(slice(j, j + 1), HYPER_DF) for j in range(size, len(self.centre))]
        return [(slice(size), 50 + 10 * size), *each]

    def _proposed(self, count: int, rng: np.random.Generator) -> np.ndarray:
        z = rng.standard_normal((count, len(self.centre)))
        for span, df in self._blocks:
            z[:, span] *= np.sqrt(df / rng.chisquare(df, (count, 1)))
        return self.centre + z

    def _log_weights(self, z: np.ndarray) -> np.ndarray:
        """The log of the density over the proposal's, up to a constant."""
        weights = self.log_density(z)
        for span, df in self._blocks:
            offset = (z - self.centre)[:, span]
            weights += (df + offset.shape[1]) / 2 * np.log1p(np.vecdot(offset, offset) / df)
        return np.where(np.isnan(weights), -np.inf, weights)


def _normalised(log_weights: np.ndarray) -> np.ndarray:
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.mean()
