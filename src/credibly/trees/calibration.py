"""The last layer: an intercept and a slope on each of the trees' sums, and the family's shapes.

It is fitted to sums out of bag, so its noise and its confidence are those that new rows bear out.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy

from credibly.model.families.base import NOISE, Params
from credibly.model.families.zeros import ZERO
from credibly.network.inference.problem import LogPosterior
from credibly.network.model.density import SHAPE_START, Parameters, family_params
from credibly.trees.boosting import Derivatives

INTERCEPT_SD, SLOPE_SD, SHAPE_SD = 5.0, 0.5, 2.0  # a priori, about 0, 1 and `SHAPE_START`
NUDGE = 1e-5  # for finite differences


class Layer(NamedTuple):
    intercepts: np.ndarray  # (outputs,)
    slopes: np.ndarray  # (outputs,)
    shapes: np.ndarray  # through their links


@dataclass(frozen=True)
class Calibration:
    problem: LogPosterior
    sums: np.ndarray  # (outputs, rows)

    def layer(self, position: np.ndarray) -> Layer:
        """A position holds the intercepts, the slopes less 1, and the shapes. Classes share one
        slope, which is the inverse of a temperature."""
        intercepts, slopes, shapes = np.split(position, np.cumsum([len(self.sums), self._slopes]))
        return Layer(intercepts, np.broadcast_to(1 + slopes, len(self.sums)), SHAPE_START + shapes)

    def laplace(self) -> tuple[np.ndarray, np.ndarray]:
        """The mode, and the covariance by the rows' squared scores (Berndt et al. 1974)."""
        weights, shapes = self.problem.rows.weight, self.problem.structure.family.shapes
        counts = len(self.sums), self._slopes, len(shapes)
        sds = np.repeat([INTERCEPT_SD, SLOPE_SD, SHAPE_SD], counts)

        def scores(position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            here, nudges = self._log_densities(position), NUDGE * np.eye(len(position))
            nudged = np.array([self._log_densities(position + nudge) for nudge in nudges])
            return here, (nudged - here) / NUDGE

        def loss(position: np.ndarray) -> tuple[float, np.ndarray]:
            (here, slopes), z = scores(position), position / sds
            return (z @ z / 2 - weights @ here) / total, (z / sds - slopes @ weights) / total

        total, bounds = weights.sum(), [(-4 * sd, 4 * sd) for sd in sds]
        result = scipy.optimize.minimize(
            loss, 0 * sds, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6
        )
        slopes = scores(result.x)[1]
        return result.x, np.linalg.inv(slopes * weights @ slopes.T + np.diag(sds**-2))

    def likelihood(self, moved: slice) -> Derivatives:
        """Of further sums that are added to those outputs, at the mode."""
        layer, (structure, _, rows, _) = self.layer(self.laplace()[0]), self.problem
        family, start = structure.family, self._outputs(layer)

        def of_sums(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            outputs = np.repeat(start[None], len(sums), axis=0)
            outputs[:, moved] += sums
            p = self._params(layer, outputs)
            gradient = family.gradient(rows.y, p)
            if moved.start:  # the noise, on whose logarithm a Gaussian has the information 2
                by_output, information = gradient[NOISE], np.full_like(sums, 2)
            elif structure.classifies:
                chances = np.exp(family.log_probabilities(p))[:, -sums.shape[1] :]  # type: ignore[attr-defined]
                by_output, information = gradient["eta"], chances * (1 - chances)
            else:
                by_output = gradient["eta"]
                information = np.broadcast_to(family.information(rows.y, p), by_output.shape)
            if structure.has_hurdle and not moved.start:
                by_output = np.hstack([by_output, gradient[ZERO]])
                information = np.hstack([information, 0.25 / np.cosh(p[ZERO] / 2) ** 2])
            return family.log_prob(rows.y, p)[:, 0], by_output, information

        return of_sums

    @property
    def _slopes(self) -> int:
        return 1 if self.problem.structure.classifies else len(self.sums)

    def _outputs(self, layer: Layer) -> np.ndarray:
        return layer.intercepts[:, None] + layer.slopes[:, None] * self.sums

    def _params(self, layer: Layer, outputs: np.ndarray) -> Params:
        structure, constants, rows, _ = self.problem
        values = Parameters([], 0.0, layer.shapes)
        return family_params(structure, constants.output, values, outputs, rows.size, np)

    def _log_densities(self, position: np.ndarray) -> np.ndarray:
        layer, (structure, _, rows, _) = self.layer(position), self.problem
        return structure.family.log_prob(rows.y, self._params(layer, self._outputs(layer)))[0]
