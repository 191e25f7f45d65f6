"""Standard output: tables, lists and JSON."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd
from rich.padding import Padding
from rich.table import Table

from credibly.cli import terminal
from credibly.cli.terminal import plain
from credibly.words import cell_text


def print_list(title: str, sentences: Sequence[str], style: str = "") -> None:
    print_table(title, None, [["-", sentence] for sentence in sentences], "ll", style=style)


def print_json(value: Any) -> None:
    print(json.dumps(_strict(value), indent=2, allow_nan=False, default=cell_text))


def print_heading(text: str, style: str = "bold") -> None:
    screen = terminal.console()
    screen.print()
    screen.print(plain(text, style))


def print_table(
    title: str,
    header: Sequence[str] | None,
    rows: Iterable[Sequence[Any]],
    sides: str,
    omitted: int = 0,
    style: str = "",
) -> None:
    """`sides` has an l or an r for each column."""
    rows = list(rows)
    if not rows:
        return
    table = Table(box=None, show_header=header is not None, header_style="dim", pad_edge=False)
    for name, side in zip(header or [""] * len(rows[0]), sides, strict=False):
        justify: Any = "right" if side == "r" else "left"
        table.add_column(plain(name), justify=justify, overflow="fold", no_wrap=side == "r")
    for row in rows:
        table.add_row(*(plain(cell, style) for cell in row))
    print_heading(title)
    screen = terminal.console()
    with screen.capture() as captured:
        screen.print(Padding(table, (0, 0, 0, 2), expand=False))
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))
    if omitted > 0:
        screen.print(plain(f"  and {omitted:,} more, which credibly show prints", "dim"))


def _strict(value: Any) -> Any:
    """With null in place of NaN and infinity, which JSON lacks."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if value is pd.NA or value is pd.NaT:
        return None
    return None if isinstance(value, float) and not math.isfinite(value) else value
