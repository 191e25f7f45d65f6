"""What `partial_fit` keeps of earlier rows: their log likelihood, expanded about the last mode."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from credibly.estimators.linear.setup import Moments, Setup
from credibly.inference.glm.coordinates import Coordinates
from credibly.inference.glm.mode import Mode
from credibly.inference.glm.problem import Problem
from credibly.inference.glm.quadratic import Quadratic
from credibly.posterior.linear.design import Design
from credibly.storage.state import stored
from credibly.tables.encoding import Encoding

# Beyond this many coefficients, a wide model's square curvature would dwarf the model itself.
MOST_WIDE_COEFFICIENTS = 1000


@stored("carried_likelihood")
@dataclass(frozen=True)
class Carried:
    """A `Quadratic` in the user's units, in the order of `Coordinates.embedding`.

    It holds no prior, so that learnt scales are set afresh from all the rows at each update.
    """

    moments: Moments
    centre: np.ndarray  # where the level is taken
    theta: np.ndarray
    scalars: np.ndarray
    value: float
    gradient: np.ndarray
    curvature: tuple[np.ndarray, ...]  # the matrix, or its CSR data, indices and row starts
    scalar_gradient: np.ndarray
    scalar_curvature: np.ndarray
    learns_noise: bool

    @classmethod
    def of(cls, setup: Setup, expansion: Quadratic) -> "Carried":
        matrix = expansion.curvature
        parts = (
            (matrix.data, matrix.indices, matrix.indptr) if sparse.issparse(matrix) else (matrix,)
        )
        fields: dict[str, Any] = vars(expansion) | {"curvature": parts}
        return cls(setup.moments, setup.priors.scales.centre, **fields)

    @property
    def expansion(self) -> Quadratic:
        fields = {name: getattr(self, name) for name in Quadratic.__dataclass_fields__}
        parts, shape = self.curvature, (len(self.theta),) * 2
        fields["curvature"] = parts[0] if len(parts) == 1 else sparse.csr_array(parts, shape)
        return Quadratic(**fields)

    def grown_moments(self, columns: Any) -> Moments:
        """`columns` is from `column_map`."""
        mean, variance = self.moments.mean @ columns, self.moments.variance @ columns.power(2)
        known = self.moments.covariance
        covariance = None if known is None else columns.T @ known @ columns
        return replace(self.moments, mean=mean, variance=variance, covariance=covariance)

    def grown(self, earlier: Encoding, setup: Setup, columns: Any, outputs: int) -> Quadratic:
        """The expansion in the units of `setup`, which may have more columns and levels."""
        blocks = []
        for old, new in zip(earlier.groups, setup.encoding.groups, strict=True):
            position = {level: index for index, level in enumerate(new.levels)}
            eye = sparse.eye_array(len(new.levels), format="csr")
            blocks.append(eye[np.array([position[level] for level in old.levels])])
        lean = sparse.csr_array([self.centre @ columns - setup.priors.scales.centre])
        blocks.append(sparse.block_array([[sparse.eye_array(1), lean], [None, columns]]))
        matrix = sparse.kron(sparse.block_diag(blocks), sparse.eye_array(outputs), format="csr")
        return self.expansion.in_terms_of(matrix, 0 * self.theta, dense=not earlier.groups)


def column_map(earlier: Encoding, encoding: Encoding, design: Design) -> Any:
    """A, such that rows of the earlier design, times A, are those rows in this one."""
    terms = sparse.eye_array(len(design.names) - len(encoding.features))
    return sparse.csr_array(sparse.block_diag([encoding.carry(earlier), terms]))


def carry(
    setup: Setup,
    problem: Problem,
    mode: Mode,
    rows_in: Callable[[Coordinates], Any],
    before: Quadratic | None,
) -> Carried | None:
    """One more pass, in the user's units, since later rows may free columns that are fixed now."""
    centre, likelihood, levels = setup.priors.scales.centre, problem.likelihood, problem.levels
    wide = problem.coordinates.seen is not None
    if wide and len(centre) * likelihood.outputs > MOST_WIDE_COEFFICIENTS:
        return None
    eye = sparse.eye_array(len(centre), format="csr")
    plain = Coordinates(likelihood, levels, 0.0, centre, 0 * centre, eye, centre)
    order, _ = plain.embedding()  # a permutation
    matrix, shift = problem.coordinates.embedding()
    point, own = matrix @ mode.theta + shift, mode.scalars[: mode.latent.own]
    found = rows_in(plain).expand(order.T @ point, own)
    curvature = sparse.csr_array(order @ found.curvature @ order.T) if levels else found.curvature
    found = replace(found, theta=point, gradient=order @ found.gradient, curvature=curvature)
    return Carried.of(setup, found if before is None else found + before.moved(point, own))
