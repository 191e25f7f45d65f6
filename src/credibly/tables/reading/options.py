"""What the user can tell the reader."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from credibly.errors import DataError

_SEPARATOR_NAMES = {
    "comma": ",",
    "semicolon": ";",
    "tab": "\t",
    "\\t": "\t",
    "pipe": "|",
    "space": " ",
}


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

    def __post_init__(self) -> None:
        object.__setattr__(self, "na", _strings(self.na))
        object.__setattr__(self, "categorical", _strings(self.categorical))
        if self.separator is not None:
            separator = _SEPARATOR_NAMES.get(self.separator.lower(), self.separator)
            if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
                raise DataError(
                    f"{flag('separator')} must be one ASCII character, or comma, semicolon, tab, "
                    f"pipe or space; got {self.separator!r}."
                )
            object.__setattr__(self, "separator", separator)
        if self.decimal is not None:
            decimal = {"point": ".", "comma": ","}.get(self.decimal.lower(), self.decimal)
            if decimal not in (".", ","):
                raise DataError(f"{flag('decimal')} must be '.' or ','; got {self.decimal!r}.")
            object.__setattr__(self, "decimal", decimal)
        if self.header_row is not None and self.header_row < 0:
            raise DataError(
                f"{flag('header_row')} counts from 1, and 0 means that there is no header; "
                f"got {self.header_row}."
            )
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, ValueError):
                raise DataError(
                    f"{flag('encoding')} got {self.encoding!r}, which is not a known encoding. "
                    "Usual ones are utf-8, cp1252, utf-16 and shift_jis."
                ) from None


def flag(option: str, value: str | int | None = None) -> str:
    """Name an option in a message: the command line's flag, with the Python argument beside it."""
    if option == "day_first":
        return "--day-first or --month-first (day_first=True or False)"
    name = "--" + option.replace("_", "-")
    if value is None:
        return f"{name} ({option}=)"
    typed = str(value) if str(value).lstrip("-").isalnum() else repr(value)
    argument = [value] if option in ("na", "categorical") else value
    return f"{name}{'=' if typed.startswith('-') else ' '}{typed} ({option}={argument!r})"


def _strings(given: object) -> tuple[str, ...]:
    if given is None:
        return ()
    if isinstance(given, str) or not isinstance(given, Iterable):
        return (str(given),)
    return tuple(str(item) for item in given)
