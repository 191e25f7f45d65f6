"""What every method for networks is given, and what it gives back."""

from typing import NamedTuple

import numpy as np

from credibly.network.model.density import Constants, Rows, Structure


class Problem(NamedTuple):
    """A log posterior, as arrays."""

    structure: Structure
    constants: Constants
    rows: Rows
    columns: int = 1  # the encoded columns that vary

    @property
    def work(self) -> int:
        """Rows × weights, which a gradient's cost is in proportion to."""
        return len(self.rows.y) * self.structure.weight_count


class Found(NamedTuple):
    positions: np.ndarray  # (chain, draw, dimension)
    notes: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    divergences: int | None = None
