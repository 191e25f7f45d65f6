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
from credibly.reporting.findings import Finding, Findings, findings_of, rank
from credibly.reporting.forecast_page import write_forecast_report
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
from credibly.reporting.sentences import Sentence, Wording, about_the_target, performance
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
) -> None:
    """Write one HTML page that works offline: what was found, and whether to trust it.

    X, y and `sample_weight` are those of the fit, of an estimator or a Pipeline. Unless the model
    has held-out scores already, as Auto does, it is fitted again on folds to get them. Where a
    formula names the target, leave y out and give `path` by name. `level` is the probability
    inside the findings' intervals. `model` may also be what `forecast` gave, with its data as X.
    """
    if path is None:
        raise TypeError('report needs a file to write, such as path="report.html".')
    if isinstance(model, pd.DataFrame):
        return write_forecast_report(model, X, path)
    labelled = labelled_for(model, X, y, sample_weight)
    fit = fit_through_steps(model, labelled)
    labelled = fit.kept(labelled)
    training_rows(fit, labelled)
    view = overview(last_step(model), level)
    if view.held_out is None and len(labelled) >= FEWEST_ROWS:
        folds = folds_for(FOLDS, labelled, fit.spec.classify, np.random.default_rng(0))
        scores = held_out(fit, labelled, folds.enough_for(scored_rows(fit)))
        view = replace(view, held_out=scores, verdict=Verdict.of(fit, scores.check))
    write_report(model, view, labelled, path)


def write_report(
    model: Estimator, view: Overview, labelled: Labelled, path: str | os.PathLike[str]
) -> None:
    """`labelled` may be a sample of the training rows."""
    from credibly.reporting import figures

    fit, scores = fit_to_ask(model, labelled.inputs), view.held_out
    grouped = fit_of(last_step(model)).grouped
    found = findings_of(fit, labelled, view.level, in_steps=True)
    wording, leading = Wording(fit, found), _leading(fit, found)
    cautions = _cautions(fit, found)
    everywhere = [text for text, columns in cautions if _concerns_all(columns, found)]
    cautions = [(text, columns) for text, columns in cautions if text not in everywhere]
    others = sorted((own for own in found.each if own not in leading), key=rank)[:MOST_ROWS]
    concerned = {column for _, columns in cautions for column in columns}
    told = _told(wording, leading, cautions)
    beside = {text for own in told for text in own.cautions}
    on_effects = [message.text for message in fit.outcome.diagnostics.on_effects]
    write_page(
        "report.html",
        path,
        view=view,
        level=wording.level,
        told=told,
        everywhere=everywhere,
        on_predictions=[own for own in view.verdict.cautions if own not in on_effects],
        on_effects=on_effects,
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
        groupings=list(figures.group_pictures(grouped, view.level)),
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


def _leading(fit: Fit, found: Findings) -> list[Finding]:
    """A formula puts its question first, whatever the answer. Otherwise the largest clear ones
    lead. Of several classes, a contrast speaks of the one that it most clearly moves."""
    ranked = sorted(found.each, key=rank)
    by_direction = sorted(ranked, key=lambda own: (own.has_direction, own.is_clear, own.size))
    best = {(own.column, own.contrast): own for own in by_direction}.values()
    if fit.spec.formula:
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
