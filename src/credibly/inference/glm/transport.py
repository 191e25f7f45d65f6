"""Coordinates z in which the whole posterior, scales included, is nearly standard normal.

Given the hyperparameters, an expansion of the likelihood makes θ Gaussian. That is built block by
block, the fixed effects first and the largest grouping last, each given those before it. In a basis
that makes a block's prior and its evidence from the rows both diagonal, coordinate j is

    x = r·b/P + z/√P,    P = r·κ + ρ,

where κ is the rows' share of the precision at the mode, b is the linear term, ρ the
prior's share as its scale changes, and 1/r the growth in the variance of the rows' evidence, which
is a sum over σ² and the variances of the groups that were integrated out. So each coordinate is as
centred or non-centred as its data ask, and a learnt scale leaves no funnel. This is partial
non-centring (Papaspiliopoulos, Roberts & Sköld 2007), as a transport map (Parno & Marzouk 2018).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from credibly.inference.glm.latent import Latent
from credibly.inference.glm.leads import block_diagonal
from credibly.inference.glm.mode import Mode, averaged
from credibly.inference.glm.rows import Rows
from credibly.model.terms.base import Matrix


class BlockMap(NamedTuple):
    span: slice
    basis: Matrix  # θ[span] = basis·x
    inverse: Matrix
    coupling: Matrix  # b = linear − coupling·θ[span.stop:]
    basis_transposed: Matrix
    coupling_transposed: Matrix

    @classmethod
    def of(cls, span: slice, basis: Matrix, inverse: Matrix, coupling: Matrix) -> "BlockMap":
        return cls(span, basis, inverse, coupling, basis.T, coupling.T)


@dataclass(frozen=True)
class Transport:
    """Points are rows: z is (points, dimension)."""

    latent: Latent
    maps: tuple[BlockMap, ...]
    linear: np.ndarray
    shifts: np.ndarray  # of `linear`, with each auxiliary parameter that θ is coupled to
    determined: np.ndarray  # κ
    prior_shares: np.ndarray  # (hyper, size): ρ = 1 − κ + (e^(−2·change) − 1)·prior_shares
    noise_shares: np.ndarray  # (hyper, size): 1/r = 1 + (e^(2·change) − 1)·noise_shares
    rates: np.ndarray  # in place of that 2, for each hyperparameter
    centre: np.ndarray  # hyper is centre + change, and change = root·z
    root: np.ndarray
    log_volume: float  # the constant part of the log Jacobian

    @classmethod
    def of(cls, mode: Mode, covariance: np.ndarray) -> "Transport":
        """About `mode`, whose hyperparameters have the given covariance."""
        latent, factor, expansion = mode.latent, mode.factor, mode.expansion
        lead, (precision,) = factor.lead, latent.precision(mode.hyper[None]).diagonal
        natural = expansion.gradient_at(mode.hyper[: latent.auxiliary])
        natural = natural[None] + expansion.information @ mode.theta
        if expansion.coupling is not None:
            natural = np.vstack([natural, expansion.coupling[:, :-1]])
        linear = factor.whiten(factor.ratio * natural).T
        undetermined = np.empty(latent.size)  # 1 − κ
        through = np.zeros((len(latent.blocks), latent.size))
        maps, (corner,) = [], factor.inverse
        lower = lapack.dtrtri(corner, lower=1)[0] if len(corner) else corner
        for index, (span, *_) in enumerate(latent.blocks):
            if span.start < lead:  # as below, but a group at a time
                blocks = factor.whiteners[0].transpose(2, 0, 1)
                shares, axes = np.linalg.eigh(precision[0] * blocks @ blocks.mT)
                undetermined[span] = shares.ravel()
                linear[span] = block_diagonal(axes.mT) @ linear[span]
                blocks = blocks.mT @ axes
                basis, inverse = block_diagonal(blocks), block_diagonal(np.linalg.inv(blocks))
                coupling = factor.ratio[0] * (basis.T.tocsr() @ factor.border)
                maps.append(BlockMap.of(span, basis, inverse, coupling))
                continue
            place = slice(span.start - lead, span.stop - lead)
            whitener = corner[place, place]
            undetermined[span], axes = np.linalg.eigh(precision[span.start] * whitener @ whitener.T)
            linear[span] = axes.T @ linear[span]
            inverse, coupling = np.split(axes.T @ lower[place.start :, place].T, [len(axes)], 1)
            maps.append(BlockMap.of(span, whitener.T @ axes, inverse, coupling))
            before = slice(span.start)
            energy = precision[before, None] * (factor.responses[before, place] @ axes) ** 2
            through[:index, span] = latent.members[before, :index].T @ energy
        undetermined = undetermined.clip(0, 1)
        through /= np.maximum(np.maximum(1 - undetermined, through.sum(axis=0)), 1e-12)
        noise_shares = latent.picks.T @ through
        if expansion.power:
            noise_shares[0] += 1 - through.sum(axis=0)
        root = np.linalg.cholesky(covariance)
        return cls(
            latent,
            tuple(maps),
            linear[:, 0],
            linear[:, 1:].T,
            1 - undetermined,
            (latent.members @ latent.picks).T * undetermined,
            noise_shares,
            np.where(np.arange(len(root)) == 0, -expansion.power or 2, 2),
            mode.hyper,
            root,
            float(np.log(root.diagonal()).sum() - factor.log_determinant[0]),
        )

    @cached_property
    def _fixed(self) -> tuple[np.ndarray, np.ndarray]:
        """The shares of the noise and of the prior that no hyperparameter changes."""
        noise = (1 - self.noise_shares.sum(axis=0)).clip(0)
        return noise, (1 - self.determined) * ~self.prior_shares.any(axis=0)

    @property
    def dimension(self) -> int:
        return self.latent.size + len(self.centre)

    def points(self, z: np.ndarray) -> np.ndarray:
        """θ and then the hyperparameters."""
        change = z[:, self.latent.size :] @ self.root.T
        ratio, precision, _ = self._scaling(change)
        noise = z[:, : self.latent.size] / np.sqrt(precision)
        theta, _ = self._theta(noise, ratio / precision, change)
        return np.hstack([theta, self.centre + change])

    def coordinates(self, points: np.ndarray) -> np.ndarray:
        """The inverse of `points`."""
        theta, change = points[:, : self.latent.size], points[:, self.latent.size :] - self.centre
        ratio, precision, _ = self._scaling(change)
        x = np.hstack([(block.inverse @ theta[:, block.span].T).T for block in self.maps])
        b = np.hstack([self._linear(block, theta, change) for block in self.maps])
        z = (x - ratio / precision * b) * np.sqrt(precision)
        return np.hstack([z, np.linalg.solve(self.root, change.T).T])

    def log_density(self, rows: Rows, z: np.ndarray) -> np.ndarray:
        """The log joint density of the rows and z, with every constant."""
        precision = self._scaling(z[:, self.latent.size :] @ self.root.T)[1]
        log_jacobian = self.log_volume - 0.5 * np.log(precision).sum(axis=1)
        return self.latent.log_joint(rows.values, self.points(z)) + log_jacobian

    def gradient(self, rows: Rows, z: np.ndarray, value: bool) -> tuple[np.ndarray, np.ndarray]:
        """`log_density` up to a constant (if `value`), and its gradient."""
        latent, size = self.latent, self.latent.size
        change = z[:, size:] @ self.root.T
        hyper = self.centre + change
        ratio, precision, growth = self._scaling(change)
        sd, gain = precision**-0.5, ratio / precision
        noise = sd * z[:, :size]
        theta, b = self._theta(noise, gain, change)

        total, d_theta, d_auxiliary = rows.gradient(theta, hyper[:, : latent.auxiliary], value)
        prior, d_prior, d_hyper = latent.log_prior_gradient(theta, hyper)
        priors, d_priors = latent.log_hyperprior_gradient(hyper)
        d_hyper += d_priors
        d_hyper[:, : latent.auxiliary] += d_auxiliary
        if value:
            total = total + prior + priors + np.log(sd).sum(axis=1)

        d_x = self._back(d_theta + d_prior, gain)
        if len(self.shifts):
            d_hyper[:, : len(self.shifts)] += (d_x * gain) @ self.shifts.T
        # Minus the derivative by P, through x and the Jacobian; then the derivative by r.
        shrink = (d_x * (gain * b + 0.5 * noise) + 0.5) / precision
        d_hyper += self.rates / growth * (shrink @ self.prior_shares.T)
        d_ratio = d_x * b / precision - shrink * self.determined
        d_hyper -= self.rates * growth * ((d_ratio * ratio * ratio) @ self.noise_shares.T)
        return total, np.concatenate([d_x * sd, d_hyper @ self.root], axis=1)

    def _scaling(self, change: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """r, P and e^(2·change)."""
        fixed_noise, fixed_prior = self._fixed
        growth = np.exp(self.rates * change)
        ratio = 1 / (fixed_noise + growth @ self.noise_shares)
        prior = fixed_prior + (1 / growth) @ self.prior_shares
        return ratio, ratio * self.determined + prior, growth

    def _linear(self, block: BlockMap, theta: np.ndarray, change: np.ndarray) -> np.ndarray:
        b = self.linear[block.span] - (block.coupling @ theta[:, block.span.stop :].T).T
        if len(self.shifts):
            b += change[:, : len(self.shifts)] @ self.shifts[:, block.span]
        return b

    def _theta(
        self, noise: np.ndarray, gain: np.ndarray, change: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        theta, b = np.empty(noise.shape), np.empty(noise.shape)
        for block in reversed(self.maps):
            b[:, block.span] = mean = self._linear(block, theta, change)
            x = noise[:, block.span] + gain[:, block.span] * mean
            theta[:, block.span] = (block.basis @ x.T).T
        return theta, b

    def _back(self, d_theta: np.ndarray, gain: np.ndarray) -> np.ndarray:
        """The gradient by x, from that by θ, which it overwrites."""
        for block in self.maps:
            d_theta[:, block.span] = d_x = (block.basis_transposed @ d_theta[:, block.span].T).T
            if block is not self.maps[-1]:
                d_b = d_x * gain[:, block.span]
                d_theta[:, block.span.stop :] -= (block.coupling_transposed @ d_b.T).T
        return d_theta


def fitted_transport(latent: Latent, rows: Rows, points: np.ndarray) -> Transport:
    """The transport that suits (draws, dimension) `points` from the posterior."""
    mode = averaged(latent, rows, points)
    moved = points[:, latent.size :] - mode.hyper
    covariance = moved.T @ moved / len(moved)
    return Transport.of(mode, covariance + np.diag(0.02 * covariance.diagonal() + 1e-10))
