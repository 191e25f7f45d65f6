"""A family that is made from another."""

from dataclasses import dataclass
from typing import Any

from credibly.model.families.base import Numeric
from credibly.model.parameters import Array

INHERITED = (
    "support",
    "link",
    "other_links",
    "meaning",
    "takes",
    "has_noise",
    "shapes",
    "precision",
    "power",
    "has_trials",
)


@dataclass(frozen=True)
class Wrapper(Numeric):
    base: Numeric

    def __post_init__(self) -> None:
        vars(self).update({name: getattr(self.base, name) for name in INHERITED} | self.changes())

    def changes(self) -> dict[str, Any]:
        """Its `name`, and any other attributes in which it differs from the base."""
        raise NotImplementedError

    def typical_eta(self, mean: Array, rows: float, exposure: Array = 1.0) -> Array:
        return self.base.typical_eta(mean, rows, exposure)
