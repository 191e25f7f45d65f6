"""Whether a fit can be trusted."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from credibly.storage.state import stored

RHAT_LIMIT = 1.01
ESS_TARGET = 400
PARETO_LIMIT = 0.7


@stored("diagnostics")
@dataclass(frozen=True)
class Diagnostics:
    """`problems` are about the computation, and `cautions` about why the effects may mislead.

    Both are sentences with a remedy, the worst first. `unchecked` says what could not be looked at.
    The figures are the worst ones, where sampled.
    """

    problems: tuple[str, ...] = ()
    r_hat: float | None = None
    ess_bulk: float | None = None
    ess_tail: float | None = None
    chains: int | None = None
    draws: int | None = None  # kept, per chain
    pareto_k: float | None = None  # of Laplace's check by importance sampling
    divergences: int | None = None  # after warm-up; None for a method that has no trajectories
    cautions: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()
    # For each caution: its kind, and then the columns whose effects it concerns.
    concerns: tuple[tuple[str, ...], ...] = field(default=(), repr=False)

    @property
    def ok(self) -> bool:
        """Whether no problem was found. Cautions leave it alone."""
        return not self.problems


def with_problems(diagnostics: Diagnostics, *problems: str) -> Diagnostics:
    return replace(diagnostics, problems=(*diagnostics.problems, *problems))


def with_cautions(
    diagnostics: Diagnostics,
    cautions: Iterable[tuple[str, str, Iterable[str]]] = (),
    unchecked: Iterable[str] = (),
) -> Diagnostics:
    """Each caution is its text, its kind and its columns."""
    found = {text: (kind, *columns) for text, kind, columns in cautions}
    found = dict(zip(diagnostics.cautions, diagnostics.concerns, strict=True)) | found
    unchecked = tuple(dict.fromkeys([*diagnostics.unchecked, *unchecked]))
    return replace(
        diagnostics, cautions=tuple(found), concerns=tuple(found.values()), unchecked=unchecked
    )


def cautions_of(diagnostics: Diagnostics) -> list[tuple[str, str, tuple[str, ...]]]:
    pairs = zip(diagnostics.cautions, diagnostics.concerns, strict=True)
    return [(text, concern[0], concern[1:]) for text, concern in pairs]
