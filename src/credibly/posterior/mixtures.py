"""The predictive distributions of a block of rows: mixtures over what the posterior allows."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import ndtri

from credibly.model.families import Numeric
from credibly.model.families.base import Params
from credibly.model.moments import MAD_TO_SD
from credibly.model.parameters import IDENTITY
from credibly.posterior.quantiles import OnLink, continuous_quantile, count_quantile
from credibly.tables.encoded import CENSORED, TRIALS

# Times the median draw's mean, at which another draw's is capped: 4 robust sds, within these.
CAP, HIGHEST_CAP = 20.0, 1000.0


class Mixture(ABC):
    """One distribution a row. Arguments and results have the shape (rows,) unless stated."""

    @property
    def discrete(self) -> bool:
        return False

    @abstractmethod
    def mean(self) -> np.ndarray: ...

    @abstractmethod
    def model_variance(self) -> np.ndarray:
        """The variance of the expected value."""

    @abstractmethod
    def noise_variance(self) -> np.ndarray:
        """The expected variance around it."""

    @abstractmethod
    def cdf(self, y: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def logpdf(self, y: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def sample(self, rng: np.random.Generator, picks: np.ndarray) -> np.ndarray:
        """(size, rows) draws. `picks`, uniform on [0, 1), choose the components.

        They have the shape (size, rows), or (size, 1) for one component across all rows.
        """

    @abstractmethod
    def expected(self) -> "Mixture":
        """The distribution of the expected value."""

    @abstractmethod
    def take(self, rows: np.ndarray) -> "Mixture": ...

    def by_draw(self) -> np.ndarray:
        """(rows, 1, draws): the values that `mean` averages, if it is a mixture over draws."""
        raise NotImplementedError

    def guess(self, q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the search for a quantile starts, and the size of its first steps."""
        sd = np.sqrt(self.model_variance() + self.noise_variance())
        return self.mean() + sd * ndtri(q), sd

    def quantile(self, q: np.ndarray) -> np.ndarray:
        """For 0 < q < 1."""
        return (count_quantile if self.discrete else continuous_quantile)(self, q)

    def atoms(self, y: np.ndarray) -> np.ndarray | bool:
        """Where `logpdf` is of a probability, and not of a density."""
        return self.discrete

    def support(self) -> tuple[np.ndarray | float, np.ndarray | float]:
        """The quantiles at 0 and 1."""
        return -np.inf, np.inf


def randomised_pit(
    cdf: np.ndarray,
    log_prob: np.ndarray,
    atoms: np.ndarray | bool,
    side: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Spread over any jump or censored tail, so that a right model gives uniform values."""
    pit = np.where(side > 0, 1.0, cdf)
    if np.any(spread := atoms | (side != 0)):
        pit = pit - rng.random(len(pit)) * np.exp(np.where(spread, log_prob, -np.inf))
    return pit.clip(0, 1)


def log_mean_exp(values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The log of the average of exp(values), along the second axis."""
    top = values.max(axis=1, keepdims=True)
    top = np.where(np.isfinite(top), top, 0.0)
    with np.errstate(divide="ignore", over="ignore"):
        scaled = np.exp(values - top)
        return np.log(scaled.mean(axis=1) if weights is None else scaled @ weights) + top[:, 0]


@dataclass(frozen=True)
class DrawMixture(Mixture):
    """An equal mixture of a likelihood over posterior draws."""

    family: Numeric
    params: Params  # eta is (rows, draws), and the others broadcast against it

    @property
    def discrete(self) -> bool:
        return self.family.support.discrete

    @cached_property
    def means(self) -> np.ndarray:
        return self.family.mean(self.params)

    @cached_property
    def capped_means(self) -> np.ndarray:
        return self._capped(self.means, 1)

    def mean(self) -> np.ndarray:
        return self.capped_means.mean(axis=1)

    def by_draw(self) -> np.ndarray:
        return self.capped_means[:, None]

    def model_variance(self) -> np.ndarray:
        return self.capped_means.var(axis=1)

    def noise_variance(self) -> np.ndarray:
        variance = np.broadcast_to(self.family.variance(self.params), self.params["eta"].shape)
        return self._capped(variance, 2).mean(axis=1)

    def _capped(self, values: np.ndarray, power: int) -> np.ndarray:
        """Exponential moments are infinite, or set by the largest draw, where the rows say little:
        when they are few, or when all of a level's are 0."""
        if not self.family.grows_exponentially:
            return values
        # A count's mean varies widely for sound reasons, as in a new group, and is often tiny.
        lowest, least = (HIGHEST_CAP, CAP**power) if self.family.support.discrete else (CAP, 0)
        if (values.max(axis=1) <= np.maximum(lowest * values.min(axis=1), least)).all():
            return values
        eta, middle = self.params["eta"], partial(np.median, axis=1)
        reach = 4 * MAD_TO_SD * middle(np.abs(eta - middle(eta)[:, None]))
        times = np.exp(reach.clip(math.log(lowest), math.log(HIGHEST_CAP)))
        return np.minimum(values, np.maximum(middle(values) * times**power, least)[:, None])

    def atoms(self, y: np.ndarray) -> np.ndarray | bool:
        return self.family.support.atoms(y)

    def quantile(self, q: np.ndarray) -> np.ndarray:
        return self.quantile_of(self, q)

    def quantile_of(self, mixture: Mixture, q: np.ndarray) -> np.ndarray:
        """Of a mixture of the same rows with the same support, from a start that this one gives."""
        support = self.family.support
        if support.link is IDENTITY:
            return Mixture.quantile(mixture, q)
        quantiles = np.zeros(len(q))
        rows = np.flatnonzero(q > mixture.cdf(quantiles))  # beyond any atom at 0
        if len(rows):
            eta = self.family.usual_eta(self.params["eta"][rows])
            linked = OnLink(
                mixture.take(rows), support, np.median(eta, axis=1), 1 + eta.std(axis=1)
            )
            quantiles[rows] = linked.target(continuous_quantile(linked, q[rows]))
        return quantiles

    def cdfs(self, y: np.ndarray) -> np.ndarray:
        """(rows, draws): each row's distribution function under each draw."""
        return self.family.cdf(y[:, None], self.params)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self.cdfs(y).mean(axis=1)

    def log_densities(self, y: np.ndarray) -> np.ndarray:
        """(rows, draws): the log likelihood of each row under each draw."""
        with np.errstate(all="ignore"):
            values = self.family.log_prob(y[:, None], self.params)
        seen = np.ravel(self.params.get(CENSORED, 0)) == 0
        values[~self.family.support.contains(y) & ~np.isnan(y) & seen] = -np.inf
        return values

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        return log_mean_exp(self.log_densities(y))

    def sample(self, rng: np.random.Generator, picks: np.ndarray) -> np.ndarray:
        shape = self.params["eta"].shape
        return self.family.sample(rng, {k: pick(v, shape, picks) for k, v in self.params.items()})

    def support(self) -> tuple[np.ndarray | float, np.ndarray | float]:
        high = self.params[TRIALS][:, 0] if self.family.has_trials else self.family.support.high
        return self.family.support.low, high

    def expected(self) -> Mixture:
        return PointMixture(self.means)

    def take(self, rows: np.ndarray) -> "DrawMixture":
        params = {k: v[rows] if np.ndim(v) == 2 else v for k, v in self.params.items()}
        return DrawMixture(self.family, params)


@dataclass(frozen=True)
class PointMixture(Mixture):
    """Draws with no noise around them, joined by straight lines into a distribution function."""

    values: np.ndarray  # (rows, draws)

    @cached_property
    def _sorted(self) -> np.ndarray:
        return np.sort(self.values, axis=1)

    def mean(self) -> np.ndarray:
        return self.values.mean(axis=1)

    def by_draw(self) -> np.ndarray:
        return self.values[:, None]

    def model_variance(self) -> np.ndarray:
        return self.values.var(axis=1)

    def noise_variance(self) -> np.ndarray:
        return np.zeros(len(self.values))

    def _between(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's sorted draw at its `index`, and the next."""
        places = np.stack([index, index + 1]).clip(0, self.values.shape[1] - 1)
        low, high = self._sorted[np.arange(len(index)), places]
        return low, high

    def cdf(self, y: np.ndarray) -> np.ndarray:
        draws = self.values.shape[1]
        index = (self.values <= y[:, None]).sum(axis=1) - 1
        low, high = self._between(index)
        with np.errstate(divide="ignore", invalid="ignore"):
            inside = (index + (y - low) / (high - low)) / (draws - 1)
        return np.where(index < 0, 0.0, np.where(index == draws - 1, 1.0, inside))

    def quantile(self, q: np.ndarray) -> np.ndarray:
        index, fraction = np.divmod(q * (self.values.shape[1] - 1), 1)
        low, high = self._between(index.astype(int))
        return low + fraction * (high - low)

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        """An estimate: the slope of the distribution function over the nearest draws."""
        window, level = self.values.shape[1] ** -0.4, self.cdf(y)
        low, high = (level - window).clip(0, 1), (level + window).clip(0, 1)
        with np.errstate(divide="ignore"):
            slope = np.log(high - low) - np.log(self.quantile(high) - self.quantile(low))
        least, most = self.support()
        return np.where((y >= least) & (y <= most), slope, -np.inf)

    def sample(self, rng: np.random.Generator, picks: np.ndarray) -> np.ndarray:
        return pick(self.values, self.values.shape, picks)

    def support(self) -> tuple[np.ndarray | float, np.ndarray | float]:
        return self._sorted[:, 0], self._sorted[:, -1]

    def expected(self) -> Mixture:
        return self

    def take(self, rows: np.ndarray) -> Mixture:
        return PointMixture(self.values[rows])


def pick(values: np.ndarray | float, shape: tuple[int, ...], picks: np.ndarray) -> np.ndarray:
    """(size, rows): the entries of `values`, broadcast to (rows, draws), that `picks` choose."""
    rows, draws = shape
    return np.broadcast_to(values, shape)[np.arange(rows), (picks * draws).astype(np.intp)]
