"""Whether a fit can be trusted."""

from dataclasses import dataclass, replace

from credibly.storage.state import stored

RHAT_LIMIT = 1.01
ESS_TARGET = 400
PARETO_LIMIT = 0.7


@stored("diagnostics")
@dataclass(frozen=True)
class Diagnostics:
    """`problems` are sentences with a remedy. The figures are the worst ones, where sampled."""

    problems: tuple[str, ...] = ()
    r_hat: float | None = None
    ess_bulk: float | None = None
    ess_tail: float | None = None
    chains: int | None = None
    draws: int | None = None  # kept, per chain
    pareto_k: float | None = None  # of Laplace's check by importance sampling
    divergences: int | None = None  # after warm-up; None for a method that has no trajectories

    @property
    def ok(self) -> bool:
        """Whether no problem was found."""
        return not self.problems


def with_problems(diagnostics: Diagnostics, *problems: str) -> Diagnostics:
    return replace(diagnostics, problems=(*diagnostics.problems, *problems))
