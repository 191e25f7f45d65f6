"""A model is a value: a family, and what gives that family its eta."""

from typing import Protocol

from credibly.model.families import Family


class Model(Protocol):
    """`LinearModel` and `NetworkModel` are the two. They hold no rows and no method."""

    @property
    def family(self) -> Family: ...
