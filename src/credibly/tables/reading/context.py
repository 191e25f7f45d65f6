"""One pass over an input: what was asked for, what was found, and what there is to say."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from credibly.tables.reading.formats import TableFormat
from credibly.tables.reading.options import ReadOptions
from credibly.words import listed


@dataclass
class Context:
    options: ReadOptions
    like: TableFormat | None
    verbatim: Sequence[str]
    block_bytes: int
    whole: bool
    part: tuple[int, int] = (0, 1)  # which of how many shares of the input
    learning: bool = False  # whether new categories will be saved in a model

    separator: str | None = None  # that of a text file, which hints at its locale
    encoding: str | None = None  # if it is not UTF-8
    has_points: bool = False  # the parser has itself read numbers with a decimal point
    fraction: float | None = None  # how much of the input is done
    _topics: set[str] = field(default_factory=set)
    _unsaid: dict[tuple[str, bool], list[str]] = field(default_factory=dict)

    def say(self, sentence: str, column: str = "", *, warn: bool = False, topic: str = "") -> None:
        """A note or a warning, once for each topic. "{columns}" lists all that it is said of."""
        if (key := f"{column}\0{topic or sentence}") not in self._topics:
            self._topics.add(key)
            self._unsaid.setdefault((sentence, warn), []).append(column)

    def remarks(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The notes and the warnings since the last call."""
        notes: list[str] = []
        warnings: list[str] = []
        for (sentence, warn), columns in self._unsaid.items():
            (warnings if warn else notes).append(sentence.replace("{columns}", listed(columns)))
        self._unsaid = {}
        return tuple(notes), tuple(warnings)
