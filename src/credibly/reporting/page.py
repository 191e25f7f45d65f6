"""The report: one HTML file that works offline."""

import os
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from credibly.assess.calibration import LEVELS
from credibly.assess.folds import FEWEST_ROWS, usual_folds
from credibly.assess.held_out import FOLDS, HeldOut, held_out, scored_rows
from credibly.assess.training_rows import training_rows
from credibly.estimators.base import Estimator
from credibly.posterior.blocks import tails
from credibly.posterior.diagnostics import Message
from credibly.posterior.fit import Fit, fit_of
from credibly.posterior.pipelines import fit_through_steps, labelled_for, last_step
from credibly.posterior.steps import fit_to_ask
from credibly.questions.contrasts import varied_column
from credibly.reporting.findings import Finding, Findings, findings_of, held_equal_note, rank
from credibly.reporting.forecast_page import write_forecast_report
from credibly.reporting.grids import Grid, candidate_grid, parameter_grid, ratio_grid, score_grid
from credibly.reporting.headlines import headline
from credibly.reporting.overview import Overview, link_scale, scores_of
from credibly.reporting.rendering import write_page
from credibly.reporting.sentences import (
    Sentence,
    Wording,
    about_the_target,
    in_plain_words,
    performance,
)
from credibly.reporting.subgroups import Subgroups, subgroups_of
from credibly.tables.training import Labelled

MOST_FINDINGS, MOST_ROWS = 6, 60  # in sentences, and in a table


def report(
    model: Estimator | pd.DataFrame,
    X: Any,
    y: Any = None,
    path: str | os.PathLike[str] | None = None,
    sample_weight: Any = None,
    level: float = 0.9,
    focus: Any = None,
) -> None:
    """Write one HTML page that works offline: what was found, and whether to trust it.

    X, y and `sample_weight` are those of the fit, of an estimator or a Pipeline. Unless the model
    has held-out scores already, as Auto does, it is fitted again on folds to get them. Where a
    formula names the target, leave y out and give `path` by name. `level` is the probability
    inside the findings' intervals. `focus` names a column that the page is to be about: its means,
    its contrasts and its subgroups. `model` may also be what `forecast` gave, with its data as X.
    """
    if path is None:
        raise TypeError('report needs a file to write, such as path="report.html".')
    if isinstance(model, pd.DataFrame):
        return write_forecast_report(model, X, path)
    tails(level)
    labelled = labelled_for(model, X, y, sample_weight)
    fit = fit_through_steps(model, labelled)
    labelled = fit.kept(labelled)
    training_rows(fit, labelled)
    if focus is not None:  # before any folds are fitted
        varied_column(fit_to_ask(model, labelled.inputs).encoding, focus)
    scores = scores_of(fit_of(last_step(model)))
    if scores is None and len(labelled) >= FEWEST_ROWS:
        folds = usual_folds(labelled, fit.spec.classify, FOLDS, np.random.default_rng(0))
        scores = held_out(fit, labelled, folds.enough_for(scored_rows(fit)))
    write_report(model, labelled, path, level, focus, scores)


def write_report(
    model: Estimator,
    labelled: Labelled,
    path: str | os.PathLike[str],
    level: float,
    focus: Any = None,
    scores: HeldOut | None = None,
) -> None:
    """`labelled` may be a sample of the training rows. `scores` are by default the model's."""
    from credibly.reporting import figures

    fit, view = (
        fit_to_ask(model, labelled.inputs),
        Overview(fit_of(last_step(model)), level, scores),
    )
    scores, verdict, grouped = view.held_out, view.verdict, view.fit.grouped
    focus = None if focus is None else varied_column(fit.encoding, focus).name
    findings = findings_of(fit, labelled, level, in_steps=True, focus=focus)
    subgroups = subgroups_of(fit, labelled, findings)
    findings = _with_interactions(findings, subgroups)
    has_question = bool(focus or fit.spec.formula)
    wording, leading = Wording(fit, findings), _leading(findings, has_question)
    opening = headline(fit, labelled, findings, wording, focus)
    forest = opening.forest if opening else None
    on_effects = [message.text for message in fit.outcome.diagnostics.on_effects]
    messages = [*verdict.problems, *verdict.cautions, *verdict.unchecked]
    write_page(
        "report.html",
        path,
        view=view,
        focus=focus,
        level=wording.level,
        plain=in_plain_words,
        most_rows=MOST_ROWS,
        # What was found
        headline=opening,
        forest=None if forest is None else figures.forest_picture(forest, fit.target.name),
        **_comparisons(wording, findings, leading, _cautions(fit, findings, focus)),
        subgroups=[_subgroup_grid(wording, interaction) for interaction in subgroups],
        target=about_the_target(fit),
        held_equal=held_equal_note(fit, focus),
        ratios=fit.family.horizon and ratio_grid(grouped, level, MOST_ROWS),
        curves=figures.survival_pictures(fit, labelled, leading, level),
        pictures=list(figures.average_pictures(fit, labelled, leading, level)),
        groupings=list(figures.group_pictures(grouped, level)) if forest is None else [],
        group_units=link_scale(grouped) if grouped.posterior.groupings() else None,
        # Whether to trust it. Corrected effects do not rest on how well single rows are predicted.
        mispredicts=scores.check.problems if scores and has_question and fit.correction else [],
        on_predictions=[text for text in verdict.cautions if text not in on_effects],
        performance=performance(fit, scores) if scores else [],
        # Methods
        remedies=[text for text in messages if in_plain_words(text) != text],
        candidates=None if view.candidates is None else candidate_grid(view.candidates),
        coefficients=fit.posterior.has_coefficients
        and parameter_grid(view.summary, level, MOST_ROWS),
        scores=scores and score_grid(scores.check, LEVELS[:4]),
        calibration=scores and figures.calibration_picture(scores),
    )


class Claim(NamedTuple):
    """A leading finding, as the page shows it."""

    sentence: Sentence
    is_clear: bool
    places: list[float]  # of its mean and interval, as percentages of a line with 0 in the middle
    cautions: list[str]  # that no finding above has shown
    shares_cautions: bool  # with one above


def _with_interactions(findings: Findings, subgroups: list[Subgroups]) -> Findings:
    """A clear one comes before the averages that it qualifies, and the others last."""
    each = list(findings.each)
    for difference in (d for interaction in subgroups for d in interaction.differences):
        first = next(other for other in findings.each if other.column == difference.column)
        each.insert(each.index(first) if difference.is_clear else len(each), difference)
    return replace(findings, each=tuple(each))


def _subgroup_grid(wording: Wording, interaction: Subgroups) -> Grid:
    rows = [(at, wording.row(effect)) for at, effect in interaction.effects if effect.corrected]
    header = [interaction.by, *wording.header[1:]]
    return Grid(header, [[f"{at}: {name}", *figures] for at, (name, *figures) in rows])


def _leading(findings: Findings, has_question: bool) -> list[Finding]:
    """A formula or a focus puts its question first, whatever the answer. Otherwise the largest
    clear ones lead. Of several classes, a contrast speaks of the one that it most clearly moves.
    """
    clearest_last = sorted(findings.each, key=lambda f: (f.has_direction, f.is_clear, f.size))
    best = {finding.comparison: finding for finding in clearest_last}.values()
    chosen = [finding for finding in findings.each if finding in best]
    if not has_question:
        chosen.sort(key=rank)
        chosen = [finding for finding in chosen if finding.is_clear] or chosen[:1]
    return chosen[:MOST_FINDINGS]


def _cautions(fit: Fit, findings: Findings, focus: str | None) -> list[Message]:
    """The fit's and the findings'; with a focus, less those that concern only other columns."""
    cautions = list(fit.outcome.diagnostics.on_effects)
    for text, column in findings.cautions.items():
        cautions.append(Message("caution", "", text, (column,) if column else ()))
    return [c for c in cautions if not focus or not c.columns or focus in c.columns]


def _comparisons(
    wording: Wording, findings: Findings, leading: list[Finding], cautions: list[Message]
) -> dict[str, Any]:
    """The template's values for the leading findings and the others. A caution stands once: at the
    top if it concerns them all, or else beside the first that it concerns, or else at the end."""
    columns = {finding.column for finding in findings.each}
    general = [
        c for c in cautions if not c.columns or (len(columns) > 1 and columns <= set(c.columns))
    ]
    specific = [caution for caution in cautions if caution not in general]
    figures = np.array([wording.figures(finding) for finding in leading]).reshape(-1, 3)
    figures = np.where(np.isfinite(figures), figures, figures[:, :1])
    all_places = 50 + 48 * figures / (np.abs(figures).max(initial=0) or 1)
    claims, shown = [], set[str]()
    for finding, places in zip(leading, all_places.round(1).tolist(), strict=True):
        texts = [caution.text for caution in specific if finding.column in caution.columns]
        new = [text for text in texts if text not in shown]
        claims.append(Claim(wording.sentence(finding), finding.is_clear, places, new, new != texts))
        shown.update(new)
    others = sorted((f for f in findings.each if f not in leading), key=rank)[:MOST_ROWS]
    cautioned = {column for caution in specific for column in caution.columns}
    return {
        "claims": claims,
        "is_clear": any(finding.is_clear for finding in leading),
        "is_corrected": any(finding.corrected for finding in findings.each),
        "is_cautioned": bool(cautions),
        "general_cautions": [caution.text for caution in general],
        "other_cautions": [caution.text for caution in specific if caution.text not in shown],
        "header": wording.header,
        "others": [(wording.row(f), f.is_clear, f.column in cautioned) for f in others],
        "omitted": len(findings.each) - len(leading) - len(others) + findings.omitted,
    }
