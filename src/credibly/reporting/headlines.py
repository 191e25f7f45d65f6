"""What a report leads with where the question is about means: one overall, or one for each arm."""

from typing import NamedTuple

import pandas as pd

from credibly.posterior.fit import Fit
from credibly.questions.means import means_of, ranked
from credibly.reporting.findings import Findings, question_of
from credibly.reporting.grids import Grid
from credibly.reporting.sentences import Wording
from credibly.tables.training import Labelled
from credibly.words import cell_text, chance

SURE = 0.95  # the probability from which one value is called the highest, or the lowest
MOST_STUDIES = 30


class Headline(NamedTuple):
    title: str
    claims: list[str]
    table: Grid | None = None
    forest: pd.DataFrame | None = None  # each study's mean, and last the pooled one


def headline(
    fit: Fit, labelled: Labelled, findings: Findings, wording: Wording, focus: str | None
) -> Headline | None:
    is_meta = any(getattr(column, "reason", None) == "se" for column in fit.encoding.columns)
    if focus and not findings.omitted and any(finding.values for finding in findings.each):
        return _of_arms(fit, labelled, findings.level, wording, focus)
    if focus or (findings.each and not is_meta):
        return None
    answer, claims = means_of(question_of(fit, labelled, findings.level)), []
    start = "Pooled" if is_meta else "Over all"
    verb = "is" if wording.in_points or is_meta else "on average is"
    for row, is_corrected in zip(answer.table.to_dict("records"), answer.corrected, strict=True):
        mean, interval = wording.average(row)
        claim = f"{start}, {wording.subject(row.get('class'))} {verb} {mean}"
        claim += f"; {wording.level}: {interval}."
        claims.append(claim if is_corrected else f"{claim} That trusts the model's assumptions.")
    if not is_meta:
        return Headline("The prevalence" if wording.in_points else "The average", claims)
    forest = _forest(fit, labelled, answer.table, findings.level)
    return Headline("The pooled estimate", claims, forest=forest)


def _forest(fit: Fit, rows: Labelled, pooled: pd.DataFrame, level: float) -> pd.DataFrame | None:
    """Of the model's estimates, since a page holds no cell of the table."""
    if not (names := sorted(fit.posterior.grouping_columns())):
        return None
    question = question_of(fit, rows, level, names[0])
    question.segments = question.segments[:: 1 + (len(question.segments) - 1) // MOST_STUDIES]
    studies = means_of(question).table
    studies["by"] = [f"{names[0]} {cell_text(study)}" for study in studies["by"]]
    return pd.concat([studies, pooled.assign(by="pooled")])


def _of_arms(fit: Fit, labelled: Labelled, level: float, wording: Wording, name: str) -> Headline:
    answer = means_of(question_of(fit, labelled, level), name)
    highest, lowest = (ranked(answer, True, sign)["p_best"] for sign in (1, -1))
    table = answer.table.assign(highest=highest, lowest=lowest)
    title = f"The average of {wording.subject(None)}"
    if "class" in table:  # of ordered classes, the top one
        table = table[table["class"] == table["class"].iloc[-1]]
        title = f"T{wording.subject(table['class'].iloc[0])[1:]}"
    rows = [[cell_text(row["value"]), *wording.average(row)] for row in table.to_dict("records")]
    grid = Grid([name, "average", f"{wording.level} range"], rows)
    if not all(answer.corrected):
        return Headline(title, ["These are the model's own figures, and no findings."], grid)
    grid = grid.plus("chance that it is highest", map(chance, table["highest"]))
    grid = grid.plus("lowest", map(chance, table["lowest"]))
    claims = []
    for end in ("highest", "lowest")[: len(table) - 1]:  # of two values, one end tells the other
        best = table.loc[table[end].idxmax()]
        where = f"with {name} = {cell_text(best['value'])}"
        share = chance(best[end]).replace(">", "over")
        if best[end] >= SURE:
            claims.append(f"It is {end} {where}, with a probability of {share}.")
        else:
            claims.append(
                f"The data don't settle where it is {end}: likeliest {where}, at {share}."
            )
    return Headline(title, claims, grid)
