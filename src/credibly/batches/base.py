"""One way to pass over rows that are never all in memory at once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from credibly.errors import DataError
from credibly.runtime import progress
from credibly.tables.training import Labelled

Total = TypeVar("Total")


class Batch(NamedTuple):
    rows: Labelled | None  # None if none has a target and a weight
    place: tuple[int, int]  # its part, and its place in that part
    fraction: float | None = None  # of its part, that has been read
    left_out: int = 0  # rows without a target
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


class Batches(ABC):
    """Rows that can be passed over any number of times, always in the same order."""

    spread = False  # whether batches are worked on at once, so that each gets one core

    @abstractmethod
    def first(self) -> Labelled | None:
        """The first rows."""

    @abstractmethod
    def folded(
        self,
        function: Callable[[Batch], Total | None],
        combine: Callable[[Total, Total], Total],
        stage: str,
    ) -> Total | None:
        """`function` of each batch, combined in order, passing over None. Both must pickle."""

    def total(
        self,
        function: Callable[[Labelled], Total],
        combine: Callable[[Total, Total], Total],
        stage: str,
    ) -> Total:
        """`folded`, over the batches that have rows."""

        def of_batch(batch: Batch) -> Total | None:
            return None if batch.rows is None else function(batch.rows)

        return with_rows(self.folded(of_batch, combine, stage))


@dataclass(frozen=True)
class Streamed(Batches):
    """Read again at each pass, one batch after another."""

    read: Callable[[], Iterable[Batch]]

    def first(self) -> Labelled | None:
        return first_rows(self.read())

    def folded(
        self,
        function: Callable[[Batch], Total | None],
        combine: Callable[[Total, Total], Total],
        stage: str,
    ) -> Total | None:
        total = None
        for batch in self.read():
            progress(stage, batch.fraction)
            total = combined(combine, total, function(batch))
        return total


def combined(combine: Callable[[Total, Total], Total], *parts: Total | None) -> Total | None:
    total = None
    for part in parts:
        if part is not None:
            total = part if total is None else combine(total, part)
    return total


def first_rows(batches: Iterable[Batch]) -> Labelled | None:
    return next((batch.rows for batch in batches if batch.rows is not None), None)


def with_rows(total: Total | None) -> Total:
    """A total is None if no batch had rows, which is refused."""
    if total is None:
        raise DataError("There is no row with a target and a positive weight to learn from.")
    return total
