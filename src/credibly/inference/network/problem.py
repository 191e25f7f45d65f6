"""What every method for networks is given, and what it gives back."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from credibly.model.network.density import Constants, Rows, Structure


class Problem(NamedTuple):
    """A log posterior, as arrays."""

    structure: Structure
    constants: Constants
    rows: Rows

    @property
    def work(self) -> int:
        """Rows × weights, which a gradient's cost is in proportion to."""
        return len(self.rows.y) * self.structure.weight_count


@dataclass(frozen=True)
class Effort:
    """The user's arguments of these names. None leaves a number to the method."""

    chains: int | None = None
    warmup: int | None = None
    draws: int | None = None
    n_jobs: int | None = -1
    device: str = "cpu"


class Found(NamedTuple):
    positions: np.ndarray  # (chain, draw, dimension)
    notes: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
