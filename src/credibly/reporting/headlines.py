"""What a report leads with where the question is about means: one overall, or one for each arm."""

from typing import NamedTuple

import pandas as pd

from credibly.posterior.fit import Fit
from credibly.questions.means import means_of, ranked
from credibly.reporting.findings import Findings, question_of
from credibly.reporting.sentences import Wording
from credibly.tables.training import Labelled
from credibly.words import cell_text, chance

SURE = 0.95  # the probability from which one value is called the highest, or the lowest
MOST_STUDIES = 30


class Headline(NamedTuple):
    title: str
    claims: list[str]
    table: tuple[list[str], list[list[str]]] | None = None
    forest: pd.DataFrame | None = None  # each study's mean, and last the pooled one


def headline(
    fit: Fit, labelled: Labelled, found: Findings, wording: Wording, focus: str | None
) -> Headline | None:
    is_meta = any(getattr(column, "reason", None) == "se" for column in fit.encoding.columns)
    if focus and not found.omitted and any(own.values for own in found.each):
        return _of_arms(fit, labelled, found.level, wording, focus)
    if focus or (found.each and not is_meta):
        return None
    answer = means_of(question_of(fit, labelled, found.level))
    claims = []
    for row, is_corrected in zip(answer.table.to_dict("records"), answer.corrected, strict=True):
        mean, lower, upper = wording.levels(row["mean"], row["lower"], row["upper"])
        subject = wording.of_outcome(row.get("class"))
        start = f"Pooled, {subject}" if is_meta else f"Over all, {subject}"
        start += "" if wording.in_points or is_meta else " on average"
        claims.append(f"{start} is {mean}; {wording.level}: {lower} to {upper}.")
        claims[-1] += " That trusts the model's assumptions." * (not is_corrected)
    if not is_meta:
        return Headline("The prevalence" if wording.in_points else "The average", claims)
    return Headline(
        "The pooled estimate", claims, None, _forest(fit, labelled, answer.table, found)
    )


def _forest(
    fit: Fit, labelled: Labelled, pooled: pd.DataFrame, found: Findings
) -> pd.DataFrame | None:
    """Of the model's estimates, since a page holds no cell of the table."""
    if not (names := sorted(fit.posterior.grouping_columns())):
        return None
    question = question_of(fit, labelled, found.level, names[0])
    question.segments = question.segments[:: 1 + (len(question.segments) - 1) // MOST_STUDIES]
    studies = means_of(question).table
    studies["by"] = [f"{names[0]} {cell_text(own)}" for own in studies["by"]]
    return pd.concat([studies, pooled.assign(by="pooled")])


def _of_arms(fit: Fit, labelled: Labelled, level: float, wording: Wording, name: str) -> Headline:
    answer = means_of(question_of(fit, labelled, level), name)
    highest, lowest = (ranked(answer, True, sign) for sign in (1, -1))
    table = highest.assign(p_lowest=lowest["p_best"])
    if "class" in table:  # of ordered classes, the top one
        table = table[table["class"] == table["class"].iloc[-1]]
    subject, rows = wording.of_outcome(table.iloc[0].get("class")), []
    for row in table.to_dict("records"):
        mean, lower, upper = wording.levels(row["mean"], row["lower"], row["upper"])
        chances = [_chance(row[key]) for key in ("p_best", "p_lowest")] * all(answer.corrected)
        rows.append([cell_text(row["value"]), mean, f"{lower} to {upper}", *chances])
    header = [name, "average", f"{wording.level} range", "chance that it is highest", "lowest"]
    claims = ["These are the model's own figures, and no findings."] * (not all(answer.corrected))
    ends = {"highest": "p_best", "lowest": "p_lowest"}
    for end, key in list(ends.items())[: len(table) - 1] if all(answer.corrected) else ():
        best = table.loc[table[key].idxmax()]
        where, chance = f"with {name} = {cell_text(best['value'])}", _chance(best[key])
        claims.append(
            f"It is {end} {where}, with a probability of {chance}."
            if best[key] >= SURE
            else f"The data don't settle where it is {end}: likeliest {where}, at {chance}."
        )
    title = f"T{subject[1:]}" if "class" in table else f"The average of {subject}"
    return Headline(title, claims, (header[: len(rows[0])], rows))


def _chance(share: float) -> str:
    return chance(share).replace(">", "over").replace("<", "under")
