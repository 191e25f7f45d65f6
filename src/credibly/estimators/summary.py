"""The table that `summary` returns."""

import html

import pandas as pd


class Summary(pd.DataFrame):
    """A pandas table that shows the priors in force beneath it."""

    def __repr__(self) -> str:
        priors = "".join(f"\n  {line}" for line in self.attrs.get("priors", ()))
        return super().__repr__() + (f"\n\nPriors:{priors}" if priors else "")

    def _repr_html_(self) -> str | None:
        table = super()._repr_html_()
        priors = "".join(f"<li>{html.escape(line)}</li>" for line in self.attrs.get("priors", ()))
        return f"{table}<p>Priors:</p><ul>{priors}</ul>" if table and priors else table
