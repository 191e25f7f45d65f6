"""Column names: tidy them, and match them despite letter case and stray spaces."""

import difflib
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from credibly.errors import DataError
from credibly.words import listed, shown

_INVISIBLE = dict.fromkeys(map(ord, "\0\ufeff\u200b\u200e\u200f\u2060\u00ad"))


def tidy(text: str) -> str:
    """Compose accents, drop invisible characters, and make each run of white space one space."""
    return " ".join(unicodedata.normalize("NFC", text.translate(_INVISIBLE)).split())


def name_key(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name.translate(_INVISIBLE)).casefold().split())


def find_column(name: str, columns: Iterable[str]) -> str:
    """The column called `name`: exactly, or else ignoring letter case and spaces."""
    names, key = list(columns), name_key(name)
    keys = {column: name_key(str(column)) for column in names}
    exact = [column for column in (name, tidy(name)) if column in keys]
    matches = exact[:1] or [column for column in keys if keys[column] == key]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise DataError(f"{shown(name)} could mean {listed(matches)}. Give the exact name.")
    close = difflib.get_close_matches(key, keys.values(), n=3)
    near = [shown(n) for n in names if keys[n] in close or (key and key in keys[n])][:3]
    hint = f"Did you mean {' or '.join(near)}?" if near else f"The columns are {listed(names, 20)}."
    if not name.isascii():
        hint += " If the file's letters were misread, name its encoding with --encoding."
    raise DataError(f"There is no column {shown(name)}. {hint}")


def distinct_names(header: Sequence[str]) -> list[str]:
    """Tidy names, with "column 3" for a blank one and "x (2)" for a repeat."""
    given = [tidy(cell) for cell in header]
    taken, copies = set(given), Counter[str]()
    names: dict[str, None] = {}
    for position, cell in enumerate(given, start=1):
        name = base = cell or f"column {position}"
        while name in names or (name != cell and name in taken):
            copies[base] += 1
            name = f"{base} ({copies[base] + 1})"
        names[name] = None
    return list(names)


def renamed_like(names: Sequence[str], known: Sequence[str]) -> list[str]:
    """`names`, with each one that can only mean one of the `known` names changed to it."""
    here, there = set(names).difference(known), set(known).difference(names)
    ours, theirs = Counter(map(name_key, here)), Counter(map(name_key, there))
    meant = {key: name for name in there if ours[key := name_key(name)] == theirs[key] == 1}
    return [meant.get(name_key(name), name) if name in here else name for name in names]
