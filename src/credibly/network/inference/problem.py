"""What every method for networks is given, and what a sampler gives back."""

from typing import NamedTuple

import numpy as np

from credibly.network.model.density import Constants, Parameters, RowArrays, Structure, parameters


class LogPosterior(NamedTuple):
    """A log posterior, as arrays."""

    structure: Structure
    constants: Constants
    rows: RowArrays
    columns: int = 1  # the encoded columns that vary

    @property
    def work(self) -> int:
        """Rows × weights, which a gradient's cost is in proportion to."""
        return len(self.rows.y) * self.structure.weight_count

    def take(self, rows: slice | np.ndarray) -> "LogPosterior":
        return self._replace(rows=RowArrays._make(part[..., rows] for part in self.rows))

    def parameters(self, position: np.ndarray) -> Parameters:
        return parameters(self.structure, self.constants, position, np)


class SamplerRun(NamedTuple):
    positions: np.ndarray  # (chain, draw, dimension)
    notes: list[str]
    problems: list[str]
    divergences: int | None = None
