"""The tables that `summary`, `compare` and the questions return."""

import html
import textwrap
from collections.abc import Sequence
from copy import deepcopy
from typing import Any, Self

import numpy as np
import pandas as pd

from credibly.words import printable_lines, short


class Attributes(dict[str, Any]):
    """pandas copies `attrs` into each table that it derives, and compares them to join tables.
    Draws and totals stay behind: they are large, and line up only with the rows as they were."""

    def __deepcopy__(self, memo: dict[int, Any]) -> dict[str, Any]:
        heavy = np.ndarray, pd.DataFrame
        return deepcopy({k: v for k, v in self.items() if not isinstance(v, heavy)}, memo)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, dict) and deepcopy(self) == deepcopy(other)

    __hash__ = None


class Annotated(pd.DataFrame):
    """A pandas table that also shows the sentences in its `attrs`, such as `priors`."""

    @classmethod
    def of(cls, table: pd.DataFrame, **attrs: Any) -> Self:
        annotated = cls(table)
        annotated._attrs = Attributes(table.attrs | attrs)  # the setter would make a plain dict
        return annotated

    def to_parquet(self, *args: Any, **kwargs: Any) -> Any:
        """Of a copy, since pandas writes `attrs` as JSON."""
        return self.copy().to_parquet(*args, **kwargs)

    def __repr__(self) -> str:
        # On a narrow terminal pandas would leave out the middle columns, which hold the estimates.
        digits = pd.get_option("display.float_format") or short
        with pd.option_context("display.max_columns", None, "display.float_format", digits):
            parts = [super().__repr__()]
        if modelled := self.attrs.get("modelled"):
            parts.append(modelled)
        parts += ["\n  ".join([title, *lines]) for title, lines in self._lists()]
        if verdict := self.attrs.get("verdict"):
            parts.append(textwrap.fill(verdict, 88))
        return printable_lines("\n\n".join(parts))

    def _repr_html_(self) -> str | None:
        if not (page := super()._repr_html_()):
            return page
        if modelled := self.attrs.get("modelled"):
            page += f"<p>{html.escape(modelled)}</p>"
        for title, lines in self._lists():
            items = "".join(f"<li>{html.escape(line)}</li>" for line in lines)
            page += f"<p>{title}</p><ul>{items}</ul>"
        if verdict := self.attrs.get("verdict"):
            page += f"<p>{html.escape(verdict)}</p>"
        return page

    def _lists(self) -> list[tuple[str, Sequence[str]]]:
        lists = {
            "Smooths:": smooth_lines(self.attrs.get("edf", {})),
            "Shares of the variance:": share_lines(self.attrs.get("shares", {})),
            "Priors:": self.attrs.get("priors", ()),
            "Notes:": self.attrs.get("notes", ()),
            "Cautions:": self.attrs.get("cautions", ()),
            "Unchecked:": self.attrs.get("unchecked", ()),
        }
        return [(title, lines) for title, lines in lists.items() if lines]


def share_lines(shares: dict[str, list[float]]) -> list[str]:
    return [
        f"{name}: {mid:.1%} ({low:.1%} to {high:.1%})" for name, (mid, low, high) in shares.items()
    ]


def smooth_lines(edf: dict[str, float]) -> list[str]:
    return [
        f"{name}: {value:.1f} effective degrees of freedom (edf)" for name, value in edf.items()
    ]
