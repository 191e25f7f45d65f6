"""The report: one HTML file that works offline."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from credibly import __version__
from credibly.assess.calibration import LEVELS
from credibly.assess.folds import FEWEST_ROWS, folds_for
from credibly.assess.held_out import FOLDS, held_out, scored_rows
from credibly.assess.training_rows import training_rows
from credibly.estimators.base import Estimator, fit_of
from credibly.reporting.associations import Association, associations
from credibly.reporting.findings import association_rows, finding, performance
from credibly.reporting.overview import Overview, candidate_rows, effect_rows, overview, score_rows
from credibly.reporting.verdict import Verdict
from credibly.reporting.what_if import Probe, Varied, varies
from credibly.reporting.words import printable
from credibly.storage.atomic import replacing
from credibly.tables.training import Labelled

LEVEL = 0.9
MOST_FINDINGS, MOST_ROWS = 6, 60


def report(
    model: Estimator,
    X: Any,
    y: Any = None,
    path: str | os.PathLike[str] | None = None,
    sample_weight: Any = None,
) -> None:
    """Write one HTML page that works offline: what was found, and whether to trust it.

    X, y and `sample_weight` are those of the fit. Unless the model has held-out scores already,
    as Auto does, it is fitted again on folds to get them. The plots show up to 300 of the rows.
    Where a formula names the target, leave y out and give `path` by name.
    """
    if path is None:
        raise TypeError('report needs a file to write, such as path="report.html".')
    fit = fit_of(model)
    labelled = fit.kept(fit.spec.labelled(X, y, sample_weight))
    training_rows(fit, labelled)
    view = overview(model, LEVEL)
    if view.held_out is None and len(labelled) >= FEWEST_ROWS:
        folds = folds_for(FOLDS, labelled, fit.spec.classify, np.random.default_rng(0))
        scores = held_out(fit, labelled, folds.enough_for(scored_rows(fit)))
        view = replace(view, held_out=scores, verdict=Verdict.of(fit, scores.check))
    write_report(model, view, labelled, path)


def write_report(
    model: Estimator, view: Overview, labelled: Labelled, path: str | os.PathLike[str]
) -> None:
    """`labelled` may be a sample of the training rows."""
    from jinja2 import Environment, PackageLoader, StrictUndefined

    from credibly.reporting import figures

    probe, scores = Probe.of(model, labelled.inputs), view.held_out
    found = associations(probe, LEVEL)
    y = labelled.y.iloc[probe.rows].reset_index(drop=True)
    environment = Environment(
        loader=PackageLoader("credibly.reporting"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: value if hasattr(value, "__html__") else printable(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("report.html").render(
        view=view,
        version=__version__,
        classes=probe.fit.spec.classify,
        **_findings(model, found),
        performance=performance(model, scores) if scores else [],
        scores=scores and score_rows(scores.check, LEVELS[:4]),
        calibration=scores and figures.calibration_picture(scores),
        pictures=list(figures.prediction_pictures(probe, found, y, LEVEL)),
        candidates=None if view.candidates is None else candidate_rows(view.candidates),
        associations=association_rows(model, found, LEVEL),
        effects=effect_rows(view, MOST_ROWS) if probe.fit.posterior.has_coefficients else None,
        most_rows=MOST_ROWS,
    )
    with replacing(path) as stream:
        stream.write(page.encode())


def _findings(model: Estimator, found: list[Association]) -> dict[str, Any]:
    told = [own for own in found if own.told]
    clear = {own.column.name for own in told}
    shown = told[:MOST_FINDINGS]
    names = list(dict.fromkeys(own.column.name for own in found))
    columns = [c for c in fit_of(model).encoding.columns if isinstance(c, Varied) and varies(c)]
    scale = max((abs(end) for own in shown for end in (own.lower, own.upper)), default=1.0) or 1.0

    def place(value: float) -> float:
        return round(50 + 48 * value / scale, 1)

    return {
        "findings": [
            (finding(model, own, LEVEL), *map(place, (own.lower, own.mean, own.upper)))
            for own in shown
        ],
        "smaller": [n for n in names if n in clear - {own.column.name for own in shown}],
        "unclear": [name for name in names if name not in clear],
        "unexamined": len(columns) - len(names),
    }
