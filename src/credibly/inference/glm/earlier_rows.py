"""What `partial_fit` keeps of earlier rows: their log likelihood, expanded about the last mode."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from credibly.inference.glm.coordinates import Coordinates
from credibly.inference.glm.mode import Mode
from credibly.inference.glm.problem import Problem
from credibly.inference.glm.quadratic import Quadratic
from credibly.inference.glm.rows import LogLikelihood
from credibly.model.linear import LinearModel
from credibly.model.moments import Moments
from credibly.model.terms.base import Matrix
from credibly.storage.state import stored

# Beyond this many coefficients, a wide model's square Hessian would dwarf the model itself.
MOST_WIDE_COEFFICIENTS = 1000


@stored("drift")
@dataclass(frozen=True)
class Drift:
    """How far the mode θ is from the points θₖ about which each chunk k was expanded.

    With that chunk's information Iₖ, `squares` is Σ (θ − θₖ)·Iₖ·(θ − θₖ), and `pull` is half its
    gradient.
    """

    squares: float
    pull: np.ndarray
    by_chance: float  # what `squares` would be, were all chunks alike


@stored("earlier_rows")
@dataclass(frozen=True)
class EarlierRows:
    """It holds no prior, so that learnt scales are set afresh from all the rows at each update."""

    moments: Moments
    expansion: Quadratic  # in the coefficients of `terms` in turn, with free outputs innermost
    terms: tuple[str, ...]  # their keys
    centre: np.ndarray  # where the intercept is taken
    drift: Drift | None = None  # None if all its rows were expanded about one point

    @classmethod
    def of(
        cls,
        problem: Problem,
        moments: Moments,
        mode: Mode,
        rows_in: Callable[[Coordinates], LogLikelihood],
        before: Quadratic | None,
    ) -> "EarlierRows | None":
        """One more pass, in the user's units, since later rows may free columns that are fixed."""
        model, wide = problem.model, problem.coordinates.fixed.row_space is not None
        if wide and len(model.fixed.labels) * problem.likelihood.outputs > MOST_WIDE_COEFFICIENTS:
            return None
        plain, (matrix, shift) = Coordinates.of(model, False), problem.coordinates.embedding()
        at = matrix @ mode.theta + shift, mode.hyper[: mode.latent.auxiliary]
        expansion = rows_in(plain).expand(*at)
        expansion = expansion if before is None else expansion + before.moved(*at)
        keys = tuple(placement.term.key for placement in plain.placements)
        return cls(moments, expansion, keys, model.fixed.centre)

    def under(self, earlier: LinearModel, model: LinearModel, columns: Matrix) -> Quadratic:
        """The expansion in the coefficients of `model`, which may have more columns and levels."""
        matrix, dense = self.mapping(earlier, model, columns), not Coordinates.of(model, False).lead
        return self.expansion.in_terms_of(matrix, 0 * self.expansion.theta, dense)

    def mapping(
        self, earlier: LinearModel, model: LinearModel, columns: Matrix
    ) -> sparse.csr_array:
        """It takes the coefficients of `model` to those of the expansion.

        The earlier design matrix, times `columns`, is that of the same rows in the new design.
        """
        plain, was = Coordinates.of(model, False), {term.key: term for term in earlier.terms}
        eye = sparse.eye_array(plain.columns, format="csr")
        now = {term.key: (term, eye[span]) for term, span, *_ in plain.placements}
        fixed, parts = now[model.fixed.key][1], []
        for key in self.terms:
            if key == "intercept":
                moved = sparse.csr_array([self.centre @ columns - model.fixed.centre]) @ fixed
                parts.append(moved + now[key][1] if key in now else moved)
            elif key == model.fixed.key:
                parts.append(columns @ fixed)
            else:
                place = {label: index for index, label in enumerate(now[key][0].labels)}
                parts.append(now[key][1][np.array([place[label] for label in was[key].labels])])
        outputs = sparse.eye_array(plain.likelihood.outputs)
        return sparse.kron(sparse.vstack(parts), outputs, format="csr")
