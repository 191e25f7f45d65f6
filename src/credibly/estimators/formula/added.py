"""From a formula's s(), season() and gp() to their terms."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from credibly.estimators.formula.coding import MOST_SOLVED
from credibly.estimators.formula.learning import Learner
from credibly.estimators.formula.process import process_term
from credibly.estimators.formula.smooths import smooth_variables
from credibly.model.formula.added import Added, ProcessOf, SeasonOf, SmoothOf
from credibly.model.formula.variables import Number
from credibly.model.priors.scale import HalfCauchy, HalfNormal
from credibly.model.terms.base import Term
from credibly.model.terms.design import Design
from credibly.model.terms.season import Season
from credibly.model.terms.smooth import Smooth
from credibly.runtime import require_memory


class Setting(NamedTuple):
    """What a term may go by, beside its own columns."""

    scale: HalfNormal | HalfCauchy  # the default prior of its scale
    fixed: Design
    outcome: Callable[[], np.ndarray]  # the target, as (rows, k) columns on eta's scale


def added_terms(added: Sequence[Added], learner: Learner, setting: Setting) -> list[Term]:
    terms, rows = dict[str, Term](), len(learner.weights)
    for written in added:
        for term in TERMS_OF[type(written)](written, learner, setting):
            if terms.setdefault(term.key, term) is not term:
                written.node.refuse(f"The formula has {term.name} twice. Keep one.")
        width = sum(len(term.labels) for term in terms.values())
        if width > MOST_SOLVED:
            written.node.refuse(
                f"With this, the curves have {width:,} columns, and the limit is {MOST_SOLVED:,}. "
                "Lower k."
            )
        require_memory(32 * rows * width, f"Fitting these curves to {rows:,} rows", "Lower k.")
    return list(terms.values())


def _smooths(smooth: SmoothOf, learner: Learner, setting: Setting) -> list[Smooth]:
    """One for each level of `by` in which x has enough different values to bend."""
    x, by = smooth_variables(smooth, learner)
    numbers, scale = x.numbers(learner.values), setting.scale
    if len(np.unique(numbers)) < 3:
        smooth.variables[0].node.refuse(
            "A smooth needs three or more different values. Leave s() out."
        )
    if by is None:
        return [Smooth.through(x, numbers, learner.weights, smooth.knots, scale)]
    if isinstance(by, Number):
        # Their product, and not the curve alone, is of the size that the prior expects.
        weights = learner.weights * by.numbers(learner.values) ** 2
        size = math.sqrt(weights.sum() / learner.weights.sum())
        if not size:
            smooth.variables[1].node.refuse("This is 0 in every row. Leave the smooth out.")
        scale = replace(scale, scale=scale.scale / size)
        return [Smooth.through(x, numbers, weights, smooth.knots, scale, by)]
    masks = by.codes(learner.data.rows)[0] == np.arange(len(by.levels))[:, None]
    return [
        Smooth.through(x, numbers[own], learner.weights[own], smooth.knots, scale, by, level)
        for level, own in enumerate(masks)
        if len(np.unique(numbers[own])) >= 3
    ]


def _season(season: SeasonOf, learner: Learner, setting: Setting) -> list[Season]:
    (date,) = season.variables
    learner.date(date)
    return [Season(learner.number(date), season.waves, setting.scale)]


def _process(process: ProcessOf, learner: Learner, setting: Setting) -> list[Term]:
    outcome, fixed = setting.outcome(), setting.fixed.matrix(learner.values)
    outcome = outcome if learner.data.target.classes is not None else outcome[:, :1]
    return [process_term(process, learner, setting.scale, outcome, fixed)]


TERMS_OF: dict[type[Added], Callable[[Any, Learner, Setting], Sequence[Term]]] = {
    SmoothOf: _smooths,
    SeasonOf: _season,
    ProcessOf: _process,
}
