"""A Gaussian process, through its values at some inducing points (Williams & Seeger 2001).

The columns interpolate between those anchors, under one length scale near the posterior's. Another
changes only the prior of their coefficients, so a fit is linear in the rows.
"""

import zlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from credibly.model.formula.variables import Products
from credibly.model.kernels import KERNELS
from credibly.model.priors.coefficients import CoefficientPrior
from credibly.model.priors.process import LENGTH_SD, ProcessPrior
from credibly.model.priors.scale import in_words
from credibly.model.terms.base import Term, TermDraws
from credibly.model.unknown_cells import normal_scores
from credibly.storage.state import stored
from credibly.tables.encoded import Encoded

SOFT = 1e-6  # of the variance, below which what the anchors miss fades, so that it has a slope
PINNED = 1e-4  # the most that they may miss, for every length scale to fit the rows alike
OFFSETS = np.linspace(-3, 3, 13)  # of log length scales, from that of the columns
GRID = 0.1  # to which log length scales are rounded, so that draws can share their work


@stored("term/process")
@dataclass(frozen=True)
class Process(Term):
    name: str
    inputs: Products
    origin: np.ndarray  # of the inputs
    unit: np.ndarray
    process: ProcessPrior
    # At each of `OFFSETS`: the variance that the anchors miss in a training row. It became noise.
    missed: np.ndarray

    kind, is_linear = "gp", False

    @cached_property
    def labels(self) -> list[str]:
        return [f"{self.name}[{index + 1}]" for index in range(self.process.width)]

    @property
    def sources(self) -> list[frozenset[str]]:
        return [self.curved]

    @property
    def curved(self) -> frozenset[str]:
        return frozenset[str]().union(*self.inputs.sources)

    @cached_property
    def prior(self) -> CoefficientPrior:  # type: ignore[override]
        ones = np.ones(len(self.labels))
        return CoefficientPrior(0 * ones, ones, covariance=self.process)

    def matrix(self, rows: Encoded) -> np.ndarray:
        return self.process.covariances(self.scaled(rows), self.process.start)

    def scaled(self, rows: Encoded) -> np.ndarray:
        return (self.inputs.matrix(rows.values) - self.origin) / self.unit

    def given_anchors(self, x: np.ndarray, log_length: float) -> tuple[np.ndarray, np.ndarray]:
        """The columns under that length scale, and the variance that they leave at amplitude 1."""
        process = self.process
        if log_length not in self._whiteners:
            root = process.unit_root(log_length)
            self._whiteners[log_length] = solve_triangular(root, np.eye(len(root)), lower=True)
        whitener = self._whiteners[log_length]
        whitened = process.covariances(x, log_length) @ whitener.T
        variance = KERNELS[process.kernel].variance(x / process.length(log_length))
        return whitened @ whitener, variance - np.vecdot(whitened, whitened)

    def guesses(self, rows: Encoded) -> bool:
        return True

    def add_unknowns(self, eta: np.ndarray, rows: Encoded, draws: TermDraws) -> None:
        """Away from the anchors the process returns to its prior, at each draw's own pace."""
        assert draws.scale is not None
        if rows.as_fitted:
            return
        x, matrix, start = self.scaled(rows), self.matrix(rows), self.process.start
        offsets, is_pinned = (
            GRID * np.round((draws.scale[:, 1] - start) / GRID),
            self._missed(0) < PINNED,
        )
        z = normal_scores(eta.shape[1:], (5, zlib.crc32(self.key.encode())))
        for offset in np.unique(offsets).tolist():
            own, (columns, left) = offsets == offset, self.given_anchors(x, start + offset)
            excess = (left - self._missed(offset)).clip(0)
            sd = np.outer(excess / np.sqrt(excess + SOFT), np.exp(draws.scale[own, 0]))
            eta[..., own] += sd[:, None] * z[:, own]
            if is_pinned:
                eta[..., own] += np.tensordot(columns - matrix, draws.coefficients[..., own], 1)

    def reported_scales(self, scale: np.ndarray) -> dict[str, np.ndarray]:
        amplitude, length = np.moveaxis(np.exp(scale), -1, 0)
        return {f"gp_scale[{self.name}]": amplitude, f"length_scale[{self.name}]": length}

    def describe(self, has_noise: bool) -> list[str]:
        own = self.process
        return [
            f"{self.name}: a {KERNELS[own.kernel].title} process through {len(own.anchors)} "
            f"points, whose scale ~ {in_words(own.amplitude)}, and whose log length scale ~ "
            f"Normal({own.typical:.2g}, {LENGTH_SD:g}), in sds of its inputs"
        ]

    def _missed(self, offset: float) -> float:
        return float(np.exp(np.interp(offset, OFFSETS, np.log(self.missed.clip(1e-12)))))

    @cached_property
    def _whiteners(self) -> dict[float, np.ndarray]:
        return {}
