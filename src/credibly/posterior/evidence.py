"""The evidence of a model, and why there may be none."""

from dataclasses import dataclass

HELD_OUT = "Held-out scores, from loo or compare, need no evidence."
IMPROPER = (
    "There is no evidence under an improper prior (Flat, or Uniform without both bounds), or "
    f"without noise. Use proper priors. {HELD_OUT}"
)


class NoEvidenceError(ValueError):
    """There is no evidence that could be trusted. The message says why."""


@dataclass(frozen=True)
class Evidence:
    """The log evidence of a model.

    Attributes:
        value: log p(y | X), as a density of the target in its own units.
        standard_error: That of the Monte Carlo estimate: 0 if it is exact, and NaN for an
            approximation whose error is not known.
        method: "exact", "bridge", "laplace (rough)" for a network, or "laplace (tuned scales)".
    """

    value: float
    standard_error: float
    method: str
