"""Refuse an output path before the work is done, if writing it would fail or destroy an input."""

import os
from collections.abc import Iterable
from pathlib import Path

from credibly.errors import DataError


def check_outputs(outputs: dict[str, str | None], inputs: Iterable[str]) -> None:
    """`outputs` maps each flag to its path, if it was given."""
    taken = {Path(source): "is also read as input" for source in inputs if source != "-"}
    for flag, given in outputs.items():
        if given is None or given == "-":
            continue
        path = Path(given)
        for other, role in taken.items():
            if _same(path, other):
                raise DataError(f"{flag} {given} {role}, and would be lost. Choose another name.")
        folder = path.resolve().parent
        if path.is_dir():
            raise DataError(f"{flag} {given} is a folder. Give a file name.")
        if not folder.is_dir():
            raise DataError(f"{flag} {given}: there is no folder {path.parent}. Make it first.")
        if (path.is_file() or not path.exists()) and not os.access(folder, os.W_OK):
            raise DataError(f"{flag} {given}: the folder can't be written to.")
        is_table = any(part in path.suffixes for part in (".csv", ".tsv", ".parquet"))
        if is_table and any(
            other.is_dir() and folder.is_relative_to(other.resolve()) for other in taken
        ):
            raise DataError(f"{flag} {given} is inside the input folder. Choose another place.")
        taken[path] = f"is also given to {flag}"


def _same(path: Path, other: Path) -> bool:
    if path.exists() and other.exists():
        return path.is_file() and path.samefile(other)
    return path.resolve() == other.resolve()
