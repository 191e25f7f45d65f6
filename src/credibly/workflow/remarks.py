"""What a command has to say beside its result, gathered as it works."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from credibly.words import counted


@dataclass
class Remarks:
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add(self, notes: Iterable[str], warnings: Iterable[str]) -> None:
        self.notes += notes
        self.warnings += warnings

    def left_out(self, count: int, target: str) -> None:
        if count:
            self.notes.append(f"Left out {counted(count, 'row')} without a value for {target!r}.")
