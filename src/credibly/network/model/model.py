"""A network before any inference."""

from dataclasses import dataclass

from credibly.model.families import Family
from credibly.network.model.density import Constants, Structure
from credibly.network.model.inputs import InputScaling
from credibly.network.model.warp import Warp
from credibly.storage.state import stored


@stored("model/network")
@dataclass(frozen=True)
class NetworkModel:
    """Its shape and family, its prior, and the scaling at either end."""

    structure: Structure
    constants: Constants
    scaling: InputScaling
    warp: Warp
    ceiling: float | None = None  # of the first output: see `capped`

    @property
    def family(self) -> Family:
        return self.structure.family
