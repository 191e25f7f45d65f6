"""The tables that `summary` and `compare` return."""

import html
import textwrap
from typing import Any, Self

import pandas as pd


class Annotated(pd.DataFrame):
    """A pandas table that shows the `priors` or the `verdict` of its `attrs` beneath it."""

    @classmethod
    def of(cls, table: pd.DataFrame, **attrs: Any) -> Self:
        annotated = cls(table)
        annotated.attrs.update(table.attrs | attrs)
        return annotated

    def __repr__(self) -> str:
        parts = [super().__repr__()]
        if priors := self.attrs.get("priors"):
            parts.append("\n  ".join(["Priors:", *priors]))
        if verdict := self.attrs.get("verdict"):
            parts.append(textwrap.fill(verdict, 88))
        return "\n\n".join(parts)

    def _repr_html_(self) -> str | None:
        page = super()._repr_html_()
        if page and (priors := self.attrs.get("priors")):
            items = "".join(f"<li>{html.escape(line)}</li>" for line in priors)
            page += f"<p>Priors:</p><ul>{items}</ul>"
        if page and (verdict := self.attrs.get("verdict")):
            page += f"<p>{html.escape(verdict)}</p>"
        return page
