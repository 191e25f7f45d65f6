"""What the user can tell the reader, and what the reader tells the user."""

import codecs
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from credibly.errors import DataError
from credibly.tables.names import name_key
from credibly.tables.reading.formats import TableFormat
from credibly.words import listed

_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "pipe": "|", "space": " "}
_DECIMALS = {"point": ".", "comma": ",", ".": ".", ",": ","}


@dataclass(frozen=True)
class ReadOptions:
    """The options of `read_table`, which describes them. None means "decide from the file"."""

    sheet: str | int | None = None
    separator: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    decimal: str | None = None
    day_first: bool | None = None
    na: Sequence[str] = ()
    categorical: Sequence[str] = ()
    last_year: int | None = None
    groups: Sequence[str] = ()  # columns that name groups, in which 1.1 and 1.10 are two names
    # What is wrong in a column that is dropped, or is not among those used, is only a note.
    used: Sequence[str] | None = None
    dropped: Sequence[str] = ()

    def __post_init__(self) -> None:
        settle = vars(self).update  # which a frozen class allows
        settle(na=_strings(self.na), categorical=_strings(self.categorical))
        if self.separator is not None:
            mark = _SEPARATORS.get(self.separator.lower(), self.separator)
            if len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0':
                self._refuse("separator", "one ASCII character, or comma, semicolon, tab or space")
            settle(separator=mark)
        if self.decimal is not None:
            if self.decimal.lower() not in _DECIMALS:
                self._refuse("decimal", "'.' or ','")
            settle(decimal=_DECIMALS[self.decimal.lower()])
        if self.header_row is not None and self.header_row < 0:
            self._refuse("header_row", "a row from 1, or 0 if there is no header")
        if self.last_year is not None and not 1000 <= self.last_year <= 9999:
            self._refuse("last_year", "a year of four digits")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, ValueError):
                self._refuse("encoding", "a known encoding, such as utf-8, cp1252 or shift_jis")
            settle(encoding=codecs.lookup(self.encoding).name)

    def ignores(self, column: str) -> bool:
        key = name_key(column)
        is_unused = self.used is not None and key not in map(name_key, self.used)
        return is_unused or key in map(name_key, self.dropped)

    def _refuse(self, option: str, wanted: str) -> None:
        raise DataError(f"{flag(option)} must be {wanted}; got {getattr(self, option)!r}.")


def flag(option: str, value: str | int | None = None) -> str:
    """Name an option in a message: the Python argument, and then the command line's flag."""
    if option == "day_first":
        return "day_first=True or False (--day-first or --month-first)"
    name = "--" + option.replace("_", "-")
    if value is None:
        return f"{option} ({name})"
    typed = str(value) if str(value).lstrip("-").isalnum() else repr(value)
    argument = [value] if option in ("na", "categorical") else value
    return f"{option}={argument!r} ({name}{'=' if typed.startswith('-') else ' '}{typed})"


def _strings(given: object) -> tuple[str, ...]:
    if isinstance(given, str) or not isinstance(given, Iterable):
        return () if given is None else (str(given),)
    return tuple(map(str, given))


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
    encoding: str | None = None  # if it is not one of Unicode's
    has_points: bool = False  # the parser has itself read numbers with a decimal point
    fraction: float | None = None  # how much of the input is done
    _topics: set[str] = field(default_factory=set)
    _unsaid: dict[tuple[str, bool], list[str]] = field(default_factory=dict)

    def say(self, sentence: str, column: str = "", *, warn: bool = False, topic: str = "") -> None:
        """A note or a warning, once for each topic. "{columns}" lists all that it is said of."""
        warn = warn and not (column and self.options.ignores(column))
        if (key := f"{column}\0{topic or sentence}") not in self._topics:
            self._topics.add(key)
            self._unsaid.setdefault((sentence, warn), []).append(column)

    def remarks(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The notes and the warnings since the last call."""
        unsaid, self._unsaid = self._unsaid.items(), {}
        said = {text.replace("{columns}", listed(names)): warn for (text, warn), names in unsaid}
        return tuple(text for text in said if not said[text]), tuple(filter(said.get, said))
