"""What the user can tell the reader, and what the reader tells the user."""

import codecs
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from credibly.errors import DataError
from credibly.tables.names import name_key
from credibly.tables.reading.formats import TableFormat
from credibly.words import listed, shown

_SEPARATORS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "pipe": "|", "space": " "}
_DECIMALS = {"point": ".", "comma": ",", ".": ".", ",": ","}
_LISTS = ("na", "not_na", "categorical", "dropped")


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
    not_na: Sequence[str] = ()
    totals: str | None = None
    groups: Sequence[str] = ()  # columns that name groups, in which 1.1 and 1.10 are two names
    # What is wrong in a column that is dropped, or is not among those used, stops nothing.
    used: Sequence[str] | None = None
    dropped: Sequence[str] = ()
    needed: Sequence[str | None] = ()  # in a later file, beside the columns of the fit
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)  # at the fit

    def __post_init__(self) -> None:
        settle = vars(self).update  # which a frozen class allows
        settle({name: as_strings(getattr(self, name)) for name in _LISTS})
        if self.totals not in (None, "drop", "keep"):
            self._refuse("totals", "'drop' or 'keep'")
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

    def marks(self, column: str, *, missing: bool = True) -> list[str]:
        """Those of `na`, or else of `not_na`, that hold in a column. "age=99" holds in one."""
        these, opposite = (self.na, self.not_na) if missing else (self.not_na, self.na)
        overruled = _marks_of(column, opposite)
        return [mark for mark in these if mark not in overruled] + _marks_of(column, these)

    def _refuse(self, option: str, wanted: str) -> None:
        raise DataError(f"{flag(option)} must be {wanted}; got {getattr(self, option)!r}.")


def _marks_of(column: str, marks: Sequence[str]) -> list[str]:
    parts = (mark.rpartition("=") for mark in marks if "=" in mark)
    return [mark.strip() for name, _, mark in parts if name_key(name) == name_key(column)]


def flag(option: str, *values: str | int) -> str:
    """Name an option in a message: the Python argument, and then the command line's flag."""
    if option == "day_first":
        return "day_first=True or False (--day-first or --month-first)"
    name = "--" + option.replace("_", "-")
    if not values:
        return f"{option} ({name})"
    typed = [str(v) if str(v).lstrip("-").isalnum() else repr(v) for v in values]
    # After a space, a leading minus would pass for another flag.
    flags = " ".join(name + ("=" if re.match("'*-", text) else " ") + text for text in typed)
    return f"{option}={list(values) if option in (*_LISTS, 'drop') else values[0]!r} ({flags})"


def refusal_of_codes(column: str, fact: str, codes: Sequence[str]) -> DataError:
    return DataError(
        f"Column {shown(column)} {fact}. If that means missing, pass {flag('na', *codes)}; "
        f"if it is real, {flag('not_na', *codes)}. "
        f"Write {f'{column}={codes[0]}'!r} for this column alone."
    )


def as_strings(given: object) -> tuple[str, ...]:
    if isinstance(given, Mapping):
        return tuple(f"{name}={mark}" for name in given for mark in as_strings(given[name]))
    if isinstance(given, str) or not isinstance(given, Iterable):
        return () if given is None else (str(given),)
    return tuple(map(str, given))


class Declared(NamedTuple):
    """A category's levels, as a file lists them."""

    levels: list[str]
    ordered: bool


@dataclass
class Context:
    """What the steps of one read share: its settings, what they learn, and what they say."""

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
    declared: dict[str, Declared] = field(default_factory=dict)  # by the column's `name_key`
    _topics: set[str] = field(default_factory=set)
    _unsaid: dict[tuple[str, bool], list[str]] = field(default_factory=dict)

    def kind_of(self, column: str) -> str | None:
        """The kind that the user gave a column, or that it had at the fit."""
        return self._kinds.get(name_key(column))

    @cached_property
    def _kinds(self) -> dict[str, str]:
        fitted = self.like.columns if self.like else ()
        kinds = {name_key(column.name): column.kind for column in fitted if column.kind != "empty"}
        return dict.fromkeys(map(name_key, self.options.categorical), "text") | kinds

    def needs(self, column: str) -> bool:
        """Whether the model may use the column. If not, it may hold anything."""
        named = name_key(column) in (name_key(name) for name in self.options.needed if name)
        is_fitted = self.like is None or named or self.kind_of(column) is not None
        return is_fitted and not self.options.ignores(column)

    def declare(self, column: str, levels: list[str], *, ordered: bool) -> None:
        """Each file and row group has its own list. One of them must hold the others in order."""
        known = self.declared.setdefault(key := name_key(column), Declared(levels, ordered))
        fewer, more = sorted((known.levels, levels), key=len)
        is_ordered, shared = ordered or known.ordered, set(fewer)
        if fewer and [level for level in more if level in shared] == fewer:
            self.declared[key] = Declared(more, is_ordered)
        elif is_ordered and not fewer:
            self.declared[key] = Declared(more, True)
        elif is_ordered and self.needs(column) and self.kind_of(column) is None:
            raise DataError(
                f"The table's parts order the levels of {shown(column)} differently: "
                f"{listed(known.levels)}, and {listed(levels)}. Save them with the same levels, or "
                f"pass {flag('categorical', column)} to read them without an order."
            )
        else:
            self.declared[key] = Declared([], False)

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
