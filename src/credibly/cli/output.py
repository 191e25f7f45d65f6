"""Standard output: tables, lists and JSON."""

import json
import math
from collections.abc import Iterable
from typing import Any

import pandas as pd
from rich.padding import Padding
from rich.table import Table

from credibly.cli import terminal
from credibly.cli.terminal import plain
from credibly.reporting.grids import Grid
from credibly.words import cell_text


def print_json(value: Any) -> None:
    print(json.dumps(_strict(value), indent=2, allow_nan=False, default=cell_text))


def print_line(text: str, style: str = "") -> None:
    terminal.console().print(plain(text, style))


def print_heading(text: str, style: str = "bold") -> None:
    print_line("")
    print_line(text, style)


def print_list(title: str, sentences: Iterable[str], style: str = "") -> None:
    print_table(title, Grid([], [["-", sentence] for sentence in sentences], 2), style=style)


def print_table(title: str, grid: Grid, omitted: int = 0, style: str = "") -> None:
    """One without rows is left out."""
    if not grid.rows:
        return
    table = Table(box=None, show_header=bool(grid.header), header_style="dim", pad_edge=False)
    for place, name in enumerate(grid.header or [""] * len(grid.rows[0])):
        if place < grid.labels:
            table.add_column(plain(name), overflow="fold")
        else:
            table.add_column(plain(name), justify="right", overflow="fold", no_wrap=True)
    for row in grid.rows:
        table.add_row(*(plain(cell, style) for cell in row))
    print_heading(title)
    screen = terminal.console()
    with screen.capture() as captured:
        screen.print(Padding(table, (0, 0, 0, 2), expand=False))
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))
    if omitted > 0:
        print_line(f"  and {omitted:,} more, which credibly show prints", "dim")


def _strict(value: Any) -> Any:
    """With null in place of NaN and infinity, which JSON lacks."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    if value is pd.NA or value is pd.NaT:
        return None
    return None if isinstance(value, float) and not math.isfinite(value) else value
