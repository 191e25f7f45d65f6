"""Whether a fit can be trusted, and all else that it has to say."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

from credibly.storage.state import stored

RHAT_LIMIT, ESS_TARGET = 1.01, 400  # as Vehtari et al. (2021) advise
PARETO_LIMIT = 0.7  # beyond which importance sampling can't be trusted (Vehtari et al. 2024)

ON_PREDICTIONS = "predictions"  # the code of a caution on what the effects allow for

Kind = Literal["note", "problem", "caution", "unchecked"]


@stored("message")
@dataclass(frozen=True)
class Message:
    """A note says what was done, a problem what went wrong in the computation, and a caution why
    the effects may mislead. What could not be looked at is unchecked."""

    kind: Kind
    code: str  # the same for every message with one cause; empty if nothing asks for it
    text: str
    columns: tuple[str, ...] = ()  # whose effects it concerns; none if it concerns all


def messages_of(kind: Kind, texts: Iterable[str]) -> tuple[Message, ...]:
    return tuple(Message(kind, "", text) for text in texts)


def texts_of(kind: Kind, messages: Iterable[Message]) -> tuple[str, ...]:
    return tuple(message.text for message in messages if message.kind == kind)


@stored("diagnostics")
@dataclass(frozen=True)
class Diagnostics:
    """`problems` are about the computation, and `cautions` about why the effects may mislead.

    Both are sentences with a remedy, the worst first. `unchecked` says what could not be looked at.
    The figures are the worst ones, where sampled.
    """

    messages: tuple[Message, ...] = ()
    r_hat: float | None = None
    ess_bulk: float | None = None
    ess_tail: float | None = None
    chains: int | None = None
    draws: int | None = None  # kept, per chain
    pareto_k: float | None = None  # of Laplace's check by importance sampling
    divergences: int | None = None  # after warm-up; None for a method that has no trajectories

    @classmethod
    def of(cls, problems: Iterable[str], *figures: Any, **named: Any) -> "Diagnostics":
        return cls(messages_of("problem", problems), *figures, **named)

    @property
    def on_effects(self) -> tuple[Message, ...]:
        """The cautions that concern those."""
        return tuple(m for m in self.messages if m.kind == "caution" and m.code != ON_PREDICTIONS)

    @property
    def problems(self) -> tuple[str, ...]:
        return texts_of("problem", self.messages)

    @property
    def cautions(self) -> tuple[str, ...]:
        return texts_of("caution", self.messages)

    @property
    def unchecked(self) -> tuple[str, ...]:
        return texts_of("unchecked", self.messages)

    @property
    def ok(self) -> bool:
        """Whether no problem was found. Cautions leave it alone."""
        return not self.problems


def with_messages(diagnostics: Diagnostics, messages: Iterable[Message]) -> Diagnostics:
    return replace(diagnostics, messages=tuple(dict.fromkeys([*diagnostics.messages, *messages])))


def with_problems(diagnostics: Diagnostics, *problems: str) -> Diagnostics:
    return with_messages(diagnostics, messages_of("problem", problems))
