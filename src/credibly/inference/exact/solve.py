"""The exact posterior of a Gaussian linear model, with the scales integrated out.

Given the prior's scale t and the noise σ, everything is Gaussian and diagonal (see `Spectrum`).
Where the prior is relative to σ and σ² is inverse-gamma, σ integrates out in closed form. Any other
unknown scale goes on a grid, so the posterior is a mixture with a component for each node.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import gammaln, logsumexp

from credibly.errors import DataError
from credibly.inference.exact.quadrature import NATS, quadrature
from credibly.model.linear import ImproperError, LinearModel
from credibly.model.priors import Flat, InverseGamma, ScalePrior
from credibly.model.priors.scale import log_scale_log_density
from credibly.posterior.linear.spectrum import Nodes, Spectrum

LOG_TWO_PI = math.log(2 * math.pi)
MAX_LOG_TAU = 40.0
EXACT_FIT = 1e-10  # residuals below this share of the target's size count as none
TOO_FEW_FOR_FLAT_NOISE = (
    "There are too few rows to bound a flat prior on the noise, so the posterior is improper. "
    "Leave noise out, or give it a proper prior such as HalfNormal."
)


class _Grid(NamedTuple):
    tau: np.ndarray
    sigma: np.ndarray
    log_weight: np.ndarray


def solve(
    spectrum: Spectrum, model: LinearModel, target_size: float, at_mode: bool
) -> tuple[Nodes, float | None]:
    """The mixture's nodes, and the log evidence. With `at_mode`, unknown scales are set where their
    own posterior peaks, not integrated. `target_size` is the root mean square of y."""
    scales = _Scales(spectrum, model)
    scales.refuse_impossible(target_size)
    grid = scales.peak() if at_mode else scales.integrate()
    total = float(logsumexp(grid.log_weight))
    # A node of little weight still counts if its variance is large.
    size = np.log(grid.sigma + 1e-300)
    kept = grid.log_weight + 2 * (size - size[grid.log_weight.argmax()]).clip(0) > total - NATS
    shares = np.exp(grid.log_weight[kept] - total)
    tau, sigma = grid.tau[kept], grid.sigma[kept]
    df = 2 * scales.posterior_shape if scales.conjugate and not at_mode else math.inf
    learnt, prior_scale = tau if scales.learnt else None, scales.prior_scale(tau, sigma)
    nodes = Nodes(shares / shares.sum(), prior_scale, sigma, df, learnt, scales.updated)
    degenerate = model.noise == 0 and scales.rows > np.count_nonzero(spectrum.singular_values)
    return nodes, total if model.proper and not degenerate else None


class _Scales:
    """The posterior of τ and σ, with the weights and the intercept integrated out."""

    def __init__(self, spectrum: Spectrum, model: LinearModel) -> None:
        self.spectrum, self.model, self.noise = spectrum, model, model.noise
        self.prior, intercept = model.fixed.prior, model.intercept
        self.learnt, self.relative = self.prior.scale is not None, self.prior.relative
        # Rows left for the noise, once the intercept and any flat weights have taken theirs.
        taken = (intercept is not None) + spectrum.flat * len(spectrum.projections)
        self.rows = spectrum.weight - taken
        self.conjugate = (
            (self.relative or spectrum.flat)
            and isinstance(self.noise, InverseGamma | Flat)
            and not (intercept and intercept.at_zero and intercept.proper)
        )
        # In the conjugate case the default intercept prior, 100 times wider than the target's
        # sd, is taken as flat over the likelihood: only its height enters the evidence.
        self.updated = bool(intercept and intercept.proper and not self.conjugate)
        self.shape, self.rate = -0.5, 0.0  # flat on σ
        if isinstance(self.noise, InverseGamma):
            self.shape, self.rate = self.noise.shape, self.noise.scale
        self.posterior_shape = self.shape + self.rows / 2

    def refuse_impossible(self, target_size: float) -> None:
        rms = math.sqrt(self.spectrum.residual_squares / self.spectrum.weight)
        fits_exactly = rms <= EXACT_FIT * self.model.target_scale + 1e-14 * target_size
        if self.noise == 0 and not fits_exactly:
            raise DataError(no_exact_fit(rms))
        if self.rows < -1e-9:
            raise ImproperError(
                f"The weights sum to {self.spectrum.weight:g}, too little for this model. Weight k "
                "means k copies of a row, so scale them to sum to the number of rows."
            )
        if isinstance(self.noise, Flat) and self.rows <= 1:
            raise ImproperError(TOO_FEW_FOR_FLAT_NOISE)
        is_constant = not (self.spectrum.residual_squares or self.spectrum.projections.any())
        if isinstance(self.noise, Flat) and is_constant:
            raise ImproperError(
                "The rows fit exactly, so the posterior is improper under a flat prior on the "
                "noise. Leave noise out, or set noise=0."
            )

    def prior_scale(self, tau: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        if not self.relative:
            return np.ones_like(sigma)
        return tau * (self.model.target_scale if self.noise == 0 else sigma)

    def integrate(self) -> _Grid:
        if not self.learnt or not self.spectrum.singular_values.any():
            return self._over_noise(np.ones(1))[0]
        # log τ = s − exp(knee − s) crowds the long, featureless left tail into a few nodes.
        knee = min(-math.log(self.spectrum.singular_values.max()), 0) - 2

        def grids(s: np.ndarray) -> list[_Grid]:
            log_tau = s - np.exp(knee - s)
            prior = self._tau_log_prior(log_tau) + np.log1p(np.exp(knee - s))
            parts = zip(self._over_noise(np.exp(log_tau)), prior, strict=True)
            return [grid._replace(log_weight=grid.log_weight + extra) for grid, extra in parts]

        def log_density(s: np.ndarray) -> np.ndarray:
            return np.array([np.logaddexp.reduce(grid.log_weight) for grid in grids(s)])

        s, _ = quadrature(log_density, knee - 4, MAX_LOG_TAU)
        tau, sigma, log_weight = (np.concatenate(part) for part in zip(*grids(s), strict=True))
        return _Grid(tau, sigma, log_weight + math.log(s[1] - s[0]))

    def peak(self) -> _Grid:
        """One node, weighted by the evidence given its scales."""
        grid = self.integrate()
        best = grid.log_weight.argmax()
        unknown = np.array([self.learnt, not isinstance(self.noise, float)])
        scales = np.array([grid.tau[best], grid.sigma[best]])

        def loss(logs: np.ndarray) -> float:
            scales[unknown] = np.exp(logs)
            tau, sigma = scales[:1], scales[1:]
            prior = self._tau_log_prior(np.log(tau)) if self.learnt else 0
            return -float((self._log_posterior(tau, sigma) + prior)[0])

        if unknown.any():
            start = np.log(scales[unknown])
            simplex = start + np.vstack([0 * start, 0.1 * np.eye(len(start))])
            options = {"initial_simplex": simplex, "xatol": 1e-7}
            loss(scipy.optimize.minimize(loss, start, method="Nelder-Mead", options=options).x)
        return _Grid(scales[:1], scales[1:], self._log_likelihood(scales[:1], scales[1:]))

    def _over_noise(self, tau: np.ndarray) -> list[_Grid]:
        """For each τ, the nodes that integrate σ out."""
        if self.conjugate:
            sigma, log_weight = self._conjugate(tau)
        elif isinstance(self.noise, float):
            sigma = np.full(len(tau), self.noise)
            log_weight = self._log_likelihood(tau, sigma)
        else:
            return [self._noise_grid(value) for value in tau]
        return [_Grid(*node[:, None]) for node in np.column_stack([tau, sigma, log_weight])]

    def _noise_grid(self, tau: float) -> _Grid:
        def log_density(log_sigma: np.ndarray) -> np.ndarray:
            return self._log_posterior(np.full(len(log_sigma), tau), np.exp(log_sigma))

        size = math.log(self.model.target_scale)
        guess = math.log(getattr(self.noise, "scale", 0) or math.exp(size))
        guess = guess / 2 if isinstance(self.noise, InverseGamma) else guess
        low, high = min(size - 36, guess - 8), max(size, guess) + 25
        log_sigma, log_weight = quadrature(log_density, low, high, tilt=2)
        return _Grid(np.full(len(log_sigma), tau), np.exp(log_sigma), log_weight)

    def _conjugate(self, tau: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """σ² | τ, y ~ InvGamma(a, b): its typical σ = √(b/a), and log p(y | τ)."""
        spectrum, shape = self.spectrum, self.posterior_shape
        inflation = 1 + (tau[:, None] * spectrum.singular_values * (not spectrum.flat)) ** 2
        squares = spectrum.residual_squares + (spectrum.projections**2 / inflation).sum(axis=1)
        rate = self.rate + squares / 2
        value = gammaln(shape) - shape * np.log(rate) - np.log(inflation).sum(axis=1) / 2
        if self.rate:
            value += self.shape * math.log(self.rate) - gammaln(self.shape)
        return np.sqrt(rate / shape), value + self._constant()

    def _log_likelihood(self, tau: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        """log p(y | τ, σ), with the weights and the intercept integrated out."""
        spectrum, scale = self.spectrum, self.prior_scale(tau, sigma)
        live = (spectrum.singular_values > 0) & (not spectrum.flat)
        variance = (scale[:, None] * spectrum.singular_values[live]) ** 2 + sigma[:, None] ** 2
        deviance = (np.log(variance) + spectrum.projections[live] ** 2 / variance).sum(axis=1)
        if self.noise != 0:
            deviance += 2 * (self.rows - live.sum()) * np.log(sigma)
            deviance += spectrum.residual_squares / sigma**2
        if self.updated:
            update = spectrum.update(self.model, scale, sigma)
            deviance += LOG_TWO_PI + np.log(update.variance)
            deviance += update.innovation**2 / update.variance
        return self._constant() - deviance / 2

    def _log_posterior(self, tau: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        """That, and the prior of log σ."""
        value = self._log_likelihood(tau, sigma)
        if isinstance(self.noise, ScalePrior):
            value += log_scale_log_density(self.noise, np.log(sigma))
        return value

    def _constant(self) -> float:
        value, intercept = -self.rows * LOG_TWO_PI / 2, self.model.intercept
        if intercept:
            value -= math.log(self.spectrum.weight) / 2
            if intercept.proper and not self.updated:
                value -= LOG_TWO_PI / 2 + math.log(intercept.sd)
        return value

    def _tau_log_prior(self, log_tau: np.ndarray) -> np.ndarray:
        assert self.prior.scale is not None
        return log_scale_log_density(self.prior.scale, log_tau)


def no_exact_fit(rms: float) -> str:
    return (
        f"noise=0, but no weights that the prior allows fit these rows exactly: the best miss by "
        f"{rms:.3g} (root mean square). Allow some noise, or use a richer basis."
    )
