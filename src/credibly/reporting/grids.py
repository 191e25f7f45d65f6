"""Tables of text, which the terminal and the pages both show."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import pandas as pd

from credibly.assess.calibration import Check
from credibly.posterior.fit import Fit
from credibly.posterior.ratios import ratio_name, ratios
from credibly.words import cell_text, estimate, number

SCORE_NAMES = {
    "log_score": "log score (higher is better)",
    "crps": "CRPS (lower is better)",
    "rmse": "RMSE",
    "log_loss": "log loss (lower is better)",
    "brier": "Brier score",
    "accuracy": "accuracy",
    "concordance": "concordance",
}


class Grid(NamedTuple):
    """Its cells hold the user's names and values as they are: whoever shows it escapes them."""

    header: list[str]  # empty for none
    rows: list[list[str]]
    labels: int = 1  # the first columns, which are text. The others are figures.

    def plus(self, heading: str, cells: Iterable[str]) -> "Grid":
        rows = [[*row, cell] for row, cell in zip(self.rows, cells, strict=True)]
        return Grid([*self.header, heading], rows, self.labels)


def percent(level: float) -> str:
    return f"{100 * level:g}%"


def estimates(
    table: pd.DataFrame, labels: Sequence[str], level: float, figures: Mapping[str, str]
) -> Grid:
    """The columns `labels`; the `figures`, each under its heading; and `lower` to `upper`."""
    rows = []
    for row in table.to_dict("records"):
        texts = [estimate(row[name], row["lower"], row["upper"]) for name in figures]
        _, lower, upper = texts[0]
        names = [cell_text(row[name]) for name in labels]
        rows.append([*names, *(text[0] for text in texts), f"{lower} to {upper}"])
    return Grid([*labels, *figures.values(), f"{percent(level)} interval"], rows, len(labels))


def parameter_grid(summary: pd.DataFrame, level: float, most: int) -> Grid:
    """Of the `most` clearest rows."""
    clarity = summary.get("importance", summary["mean"].abs() / summary["sd"])
    table = summary.iloc[sorted((-clarity.fillna(0).to_numpy()).argsort(kind="stable")[:most])]
    grid = estimates(table.reset_index(names=[""]), [""], level, {"mean": "estimate"})
    if "class" in table:
        grid = grid.plus("class", table["class"])
    if "importance" in table:  # it is that of a whole column, and stands in its first row
        sources = pd.Series([str(name).partition("[")[0] for name in table.index], table.index)
        shares = table["importance"].map("{:.0%}".format)
        grid = grid.plus("importance", shares.where(sources != sources.shift(), ""))
    return grid


def ratio_grid(fit: Fit, level: float, most: int | None = None) -> Grid | None:
    """If its coefficients are the logs of ratios."""
    if not (name := ratio_name(fit.family)) or (table := ratios(fit, level)[:most]).empty:
        return None
    return estimates(table.reset_index(names=[""]), [""], level, {"median": name})


def score_grid(check: Check, levels: Sequence[float]) -> Grid:
    rows = [
        [SCORE_NAMES[name], *(f"{v:.1%}" if name == "accuracy" else number(v) for v in values)]
        for name, *values in check.scores.dropna(how="all").itertuples()
    ]
    rows += [
        [f"inside the {level:.0%} interval", f"{model:.1%}", f"{baseline:.1%}"]
        for level, model, baseline in check.coverage.itertuples()
        if level in levels
    ]
    return Grid(["", "model", "ignoring the inputs"], rows)


def candidate_grid(candidates: pd.DataFrame) -> Grid:
    rows = [
        [str(name), f"{row['weight']:.0%}", number(row["mean"], 4)]
        for name, row in candidates.iterrows()
    ]
    return Grid(["", "weight", "held-out log score"], rows)
