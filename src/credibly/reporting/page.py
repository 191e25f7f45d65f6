"""The report: one HTML file that works offline."""

import os
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from credibly.assess.calibration import LEVELS
from credibly.assess.folds import FEWEST_ROWS, folds_for
from credibly.assess.held_out import FOLDS, held_out, scored_rows
from credibly.assess.training_rows import training_rows
from credibly.estimators.base import Estimator
from credibly.posterior.fit import Fit, fit_of
from credibly.posterior.pipelines import fit_through_steps, labelled_for, last_step
from credibly.posterior.steps import fit_to_ask
from credibly.questions.contrasts import varied_column
from credibly.reporting.findings import DUMMIES, Finding, Findings, findings_of, rank
from credibly.reporting.forecast_page import write_forecast_report
from credibly.reporting.headlines import headline
from credibly.reporting.overview import (
    Overview,
    candidate_rows,
    link_scale,
    overview,
    ratio_rows,
    score_rows,
    summary_rows,
)
from credibly.reporting.rendering import write_page
from credibly.reporting.sentences import (
    Sentence,
    Wording,
    about_the_target,
    in_plain_words,
    performance,
)
from credibly.reporting.subgroups import Subgroups, subgroups_of
from credibly.reporting.verdict import Verdict
from credibly.tables.training import Labelled

MOST_FINDINGS, MOST_ROWS = 6, 60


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
    labelled = labelled_for(model, X, y, sample_weight)
    fit = fit_through_steps(model, labelled)
    labelled = fit.kept(labelled)
    training_rows(fit, labelled)
    if focus is not None:  # before any folds are fitted
        varied_column(fit_to_ask(model, labelled.inputs).encoding, focus)
    view = overview(last_step(model), level)
    if view.held_out is None and len(labelled) >= FEWEST_ROWS:
        folds = folds_for(FOLDS, labelled, fit.spec.classify, np.random.default_rng(0))
        scores = held_out(fit, labelled, folds.enough_for(scored_rows(fit)))
        view = replace(view, held_out=scores, verdict=Verdict.of(fit, scores.check))
    write_report(model, view, labelled, path, focus)


def write_report(
    model: Estimator, view: Overview, labelled: Labelled, path: str | os.PathLike[str], focus: Any
) -> None:
    """`labelled` may be a sample of the training rows."""
    from credibly.reporting import figures

    fit, scores = fit_to_ask(model, labelled.inputs), view.held_out
    grouped = fit_of(last_step(model)).grouped
    found = findings_of(fit, labelled, view.level, True, focus)
    focus = None if focus is None else varied_column(fit.encoding, focus).name
    subgroups = subgroups_of(fit, labelled, found)
    found = _with_interactions(found, subgroups)
    wording, leading = Wording(fit, found), _leading(fit, found, focus)
    first = headline(fit, labelled, found, wording, focus)
    forest = first.forest if first else None
    cautions = [own for own in _cautions(fit, found) if not (focus and own[1]) or focus in own[1]]
    said = [*view.verdict.problems, *view.verdict.cautions, *view.verdict.unchecked]
    everywhere = [text for text, columns in cautions if _concerns_all(columns, found)]
    cautions = [(text, columns) for text, columns in cautions if text not in everywhere]
    others = sorted((own for own in found.each if own not in leading), key=rank)[:MOST_ROWS]
    concerned = {column for _, columns in cautions for column in columns}
    told = _told(wording, leading, cautions)
    beside = {text for own in told for text in own.cautions}
    on_effects = [message.text for message in fit.outcome.diagnostics.on_effects]
    is_asked = bool(focus or fit.spec.formula)
    write_page(
        "report.html",
        path,
        view=view,
        level=wording.level,
        told=told,
        focus=focus,
        # Corrected effects do not rest on how well single rows are predicted.
        mispredicts=scores.check.problems if scores and is_asked and fit.correction else [],
        headline=first,
        forest=None if forest is None else figures.forest_picture(forest, fit.target.name),
        subgroups=[_subgroup_table(wording, own) for own in subgroups],
        allowed_for=[text for text in found.notes if text.startswith(DUMMIES.partition("{")[0])],
        plain=in_plain_words,
        remedies=[text for text in said if in_plain_words(text) != text],
        everywhere=everywhere,
        on_predictions=[own for own in view.verdict.cautions if own not in on_effects],
        is_cautioned=bool(everywhere or cautions),
        is_clear=any(finding.is_clear for finding in leading),
        is_corrected=any(finding.corrected for finding in found.each),
        header=wording.header,
        others=[(wording.row(own), own.is_clear, own.column in concerned) for own in others],
        omitted=len(found.each) - len(leading) - len(others) + found.omitted,
        other_cautions=[text for text, _ in cautions if text not in beside],
        target=about_the_target(fit),
        ratios=fit.family.horizon and ratio_rows(grouped, view.level, MOST_ROWS),
        curves=figures.survival_pictures(fit, labelled, leading, view.level),
        performance=performance(fit, scores) if scores else [],
        scores=scores and score_rows(scores.check, LEVELS[:4]),
        calibration=scores and figures.calibration_picture(scores),
        pictures=list(figures.average_pictures(fit, labelled, leading, view.level)),
        groupings=list(figures.group_pictures(grouped, view.level)) if forest is None else [],
        group_units=link_scale(grouped) if grouped.posterior.groupings() else None,
        candidates=None if view.candidates is None else candidate_rows(view.candidates),
        coefficients=summary_rows(view, MOST_ROWS) if fit.posterior.has_coefficients else None,
        most_rows=MOST_ROWS,
    )


class Told(NamedTuple):
    sentence: Sentence
    is_clear: bool
    places: list[float]  # of its mean and interval, as percentages of a line with 0 in the middle
    cautions: list[str]  # that no finding above has shown
    shares_cautions: bool  # with one above


def _with_interactions(found: Findings, subgroups: list[Subgroups]) -> Findings:
    """A clear one comes before the averages that it qualifies, and the others last."""
    each = list(found.each)
    for own in (difference for group in subgroups for difference in group.differences):
        first = next(other for other in found.each if other.column == own.column)
        each.insert(each.index(first) if own.is_clear else len(each), own)
    return replace(found, each=tuple(each))


def _subgroup_table(wording: Wording, own: Subgroups) -> tuple[list[str], list[list[str]]]:
    rows = [(value, wording.row(effect)) for value, effect in own.effects if effect.corrected]
    return [own.by, *wording.header[1:]], [[f"{at}: {row[0]}", *row[1:]] for at, row in rows]


def _leading(fit: Fit, found: Findings, focus: str | None) -> list[Finding]:
    """A formula or a focus puts its question first, whatever the answer. Otherwise the largest
    clear ones lead. Of several classes, a contrast speaks of the one that it most clearly moves.
    """
    ranked = sorted(found.each, key=rank)
    by_direction = sorted(ranked, key=lambda own: (own.has_direction, own.is_clear, own.size))
    best = {
        (own.column, own.contrast, vars(own).get("by"), vars(own).get("later")): own
        for own in by_direction
    }.values()
    if fit.spec.formula or focus:
        return [own for own in found.each if own in best][:MOST_FINDINGS]
    ranked = [own for own in ranked if own in best]
    return ([own for own in ranked if own.is_clear] or ranked[:1])[:MOST_FINDINGS]


def _cautions(fit: Fit, found: Findings) -> list[tuple[str, tuple[str, ...]]]:
    """Each with the columns that it concerns: none if it concerns all."""
    of_fit = [(m.text, m.columns) for m in fit.outcome.diagnostics.on_effects]
    return of_fit + [(text, (name,) * bool(name)) for text, name in found.cautions.items()]


def _concerns_all(columns: tuple[str, ...], found: Findings) -> bool:
    names = {finding.column for finding in found.each}
    return not columns or (len(names) > 1 and names <= set(columns))


def _told(
    wording: Wording, leading: list[Finding], cautions: list[tuple[str, tuple[str, ...]]]
) -> list[Told]:
    figures = np.array([wording.figures(finding) for finding in leading]).reshape(-1, 3)
    figures = np.where(np.isfinite(figures), figures, figures[:, :1])
    places = 50 + 48 * figures / (np.abs(figures).max(initial=0) or 1)
    told, shown = [], set[str]()
    for finding, own in zip(leading, places.round(1).tolist(), strict=True):
        texts = [text for text, columns in cautions if finding.column in columns]
        new = [text for text in texts if text not in shown]
        told.append(Told(wording.sentence(finding), finding.is_clear, own, new, new != texts))
        shown.update(new)
    return told
