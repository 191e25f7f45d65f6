"""Column names: tidy them, and match them despite letter case and stray spaces."""

import difflib
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from credibly.errors import DataError
from credibly.tables.reading.remarks import Remarks
from credibly.words import listed, shown

_INVISIBLE = dict.fromkeys(map(ord, "\0\ufeff\u200b\u200e\u200f\u2060\u00ad"))


def tidy(text: str) -> str:
    """Compose accents, drop invisible characters, and make each run of white space one space."""
    return " ".join(unicodedata.normalize("NFC", text.translate(_INVISIBLE)).split())


def name_key(name: str) -> str:
    return "".join(unicodedata.normalize("NFKC", name.translate(_INVISIBLE)).casefold().split())


def find_column(name: str, columns: Iterable[str]) -> str:
    """The column called `name`: exactly, or else ignoring letter case and spaces."""
    names = list(columns)
    if name in names:
        return name
    if tidy(name) in names:
        return tidy(name)
    key = name_key(name)
    keys = [name_key(str(column)) for column in names]
    matches = [column for column, other in zip(names, keys, strict=True) if other == key]
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise DataError(f"{shown(name)} could mean {listed(matches)}. Give the exact name.")
    close = difflib.get_close_matches(key, keys, n=3)
    close += [other for other in keys if key and key in other and other not in close]
    if close:
        nearest = " or ".join(shown(str(names[keys.index(other)])) for other in close[:3])
        raise DataError(f"There is no column {shown(name)}. Did you mean {nearest}?")
    known = listed([str(column) for column in names], most=20)
    raise DataError(f"There is no column {shown(name)}. The columns are {known}.")


def distinct_names(header: Sequence[str], remarks: Remarks) -> list[str]:
    """Tidy names, with "column 3" for a blank one and "x (2)" for a repeat."""
    given = [tidy(cell) for cell in header]
    taken = set(given)
    used: set[str] = set()
    copies: dict[str, int] = defaultdict(lambda: 1)
    names = []
    for position, cell in enumerate(given, start=1):
        name = base = cell or f"column {position}"
        while name in used or (name != cell and name in taken):
            copies[base] += 1
            name = f"{base} ({copies[base]})"
        if cell and name != cell:
            remarks.about(name, "Repeated column names were numbered: {columns}.")
        used.add(name)
        names.append(name)
    return names


def renamed_like(names: Sequence[str], known: Sequence[str]) -> list[str]:
    """`names`, with each one that can only mean one of the `known` names changed to it."""
    exact = set(names) & set(known)
    if len(exact) in (len(names), len(known)):
        return list(names)
    here: dict[str, list[str]] = defaultdict(list)
    there: dict[str, list[str]] = defaultdict(list)
    for groups, source in ((here, names), (there, known)):
        for name in source:
            if name not in exact:
                groups[name_key(name)].append(name)
    changes = {
        group[0]: there[key][0] for key, group in here.items() if len(group) == len(there[key]) == 1
    }
    return [changes.get(name, name) for name in names]
