"""The tables that `summary` and `compare` return."""

import html
import textwrap
from collections.abc import Sequence
from typing import Any, Self

import pandas as pd

from credibly.words import printable_lines, short


class Annotated(pd.DataFrame):
    """A pandas table that also shows the sentences in its `attrs`, such as `priors`."""

    @classmethod
    def of(cls, table: pd.DataFrame, **attrs: Any) -> Self:
        annotated = cls(table)
        annotated.attrs.update(table.attrs | attrs)
        return annotated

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
        page = super()._repr_html_()
        if page and (modelled := self.attrs.get("modelled")):
            page += f"<p>{html.escape(modelled)}</p>"
        for title, lines in self._lists() if page else ():
            items = "".join(f"<li>{html.escape(line)}</li>" for line in lines)
            page += f"<p>{title}</p><ul>{items}</ul>"
        if page and (verdict := self.attrs.get("verdict")):
            page += f"<p>{html.escape(verdict)}</p>"
        return page

    def _lists(self) -> list[tuple[str, Sequence[str]]]:
        lists = {
            "Smooths:": smooth_lines(self.attrs.get("edf", {})),
            "Priors:": self.attrs.get("priors", ()),
            "Notes:": self.attrs.get("notes", ()),
            "Cautions:": self.attrs.get("cautions", ()),
            "Unchecked:": self.attrs.get("unchecked", ()),
        }
        return [(title, lines) for title, lines in lists.items() if lines]


def smooth_lines(edf: dict[str, float]) -> list[str]:
    return [
        f"{name}: {value:.1f} effective degrees of freedom (edf)" for name, value in edf.items()
    ]
