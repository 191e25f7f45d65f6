"""What a linear model's terms learn from the rows before any inference: levels, knots, centres."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from credibly.estimators.formula.added import Setting, added_terms
from credibly.estimators.formula.fixed import fixed_design, unidentified
from credibly.estimators.formula.learning import Learner
from credibly.estimators.formula.varying import alike_to_noise, varying_terms
from credibly.model.families import Family
from credibly.model.families.base import NOISE
from credibly.model.formula.algebra import Formula
from credibly.model.formula.functions import LOGARITHMS
from credibly.model.imputation import ImputedColumn, Imputer, imputed_columns
from credibly.model.linear import fixed_effects
from credibly.model.moments import Moments
from credibly.model.predictors import predictable
from credibly.model.priors import HalfCauchy, HalfNormal, Hierarchical, Weak
from credibly.model.priors.groups import GroupPriors
from credibly.model.terms.base import Term
from credibly.model.terms.design import Design
from credibly.model.terms.intercept import Intercept
from credibly.tables.encoded import TRIALS
from credibly.tables.training import Training

SMOOTH_LOGITS = 5.0  # a wiggly curve of ordinary size needs a scale of several times that


class Layout(NamedTuple):
    design: Design
    intercept: bool
    others: tuple[Term, ...] = ()
    imputer: Imputer | None = None
    notes: tuple[str, ...] = ()  # on what the rows can't tell apart


def layout_of(
    formula: Formula,
    learner: Learner,
    family: Family,
    scale: HalfNormal | HalfCauchy,
    groups: GroupPriors,
    net: bool,
) -> Layout:
    """`scale` is the prior of a smooth's. With `net`, terms count net of their margins."""
    design, intercept = fixed_design(formula, learner, net), formula.fixed.intercept
    setting = Setting(scale, design, lambda: outcome_columns(learner.data, family))
    added = added_terms(formula.added, learner, setting)
    varying = varying_terms(formula.varying, learner, groups)
    others: tuple[Term, ...] = (*added, *varying)
    if not (design.names or intercept or others):
        formula.right.refuse("Nothing is left to fit. For just a mean, write y ~ 1.")
    notes = list(unidentified(design, learner, intercept))
    notes += alike_to_noise(varying, learner) if family.has_noise else []
    return Layout(design, intercept, others, None, tuple(notes))


def predictor_layout(
    name: str,
    formula: Formula,
    learner: Learner,
    family: Family,
    size: float,
    groups: GroupPriors,
    prior: Weak,
) -> tuple[list[Term], list[str]]:
    """The terms of `noise ~` or `zero ~`, and notes. The rows often bound these on one side only,
    so their priors are always weak, and never flat."""
    is_log_sigma = predictable(family)[name].parameter == NOISE
    layout = layout_of(
        formula, learner, family, HalfNormal(SMOOTH_LOGITS), groups.within(name), net=True
    )
    typical = math.log(size) * is_log_sigma
    terms: list[Term] = [Intercept(typical, prior.scale)] * layout.intercept
    if layout.design.names:
        data = learner.data
        moments = Moments.of(
            layout.design.matrix(learner.values), data.y, data.weights, data.rows.offset
        )
        rest = 1.0, False, data.target.weight
        terms.append(fixed_effects(layout.design, moments, prior, layout.intercept, *rest)[0])
    notes = [f"In {name} ~ …: {note}" for note in layout.notes]
    return [replace(term, predictor=name) for term in (*terms, *layout.others)], notes


def zero_terms(design: Design, data: Training) -> list[Term]:
    """Without a formula: the logit of a 0 has the same columns, shrunk by a scale of their own."""
    moments = Moments.of(design.matrix(data.rows.values), data.y, data.weights, data.rows.offset)
    fixed = fixed_effects(design, moments, Hierarchical(), True, 1.0, False, data.target.weight)[0]
    return [replace(term, predictor="zero") for term in (Intercept(0.0, Weak().scale), fixed)]


def smooth_scale(family: Family, size: float) -> HalfNormal | HalfCauchy:
    """Where the data can't bound a curve of classes or counts it takes the prior's tail, so that
    is light. `size` is that of eta."""
    return HalfCauchy(size) if family.has_noise else HalfNormal(SMOOTH_LOGITS)


def columns_to_impute(data: Training, formula: Formula | None) -> tuple[ImputedColumn, ...]:
    """Such that the formula's functions have a value at whatever is drawn."""
    inner = [v.inner for v in formula.variables if v.inner.kind != "name"] if formula else []
    nodes = [node for expression in inner for node in expression.walk()]
    logged = {n.parts[0].value for n in nodes if n.kind == "call" and n.value in LOGARITHMS}
    return imputed_columns(data, logged, {node.value for node in nodes if node.kind == "name"})


def outcome_columns(data: Training, family: Family) -> np.ndarray:
    """The target, as columns on which inputs can be regressed."""
    if data.target.classes is not None:
        return np.eye(len(data.target.classes))[data.y, 1:]
    y, rows = data.y, data.rows
    marks = [rows.censoring == side for side in (1, -1)] + [family.support.zero & (y == 0)]
    if family.counts:
        misses = np.log(rows.known[TRIALS] - y + 0.5) if family.has_trials else rows.offset
        y = np.log(y + 0.5) - misses
    else:
        y = family.link.of(np.where(marks[-1], data.target.mean, y))
    return np.column_stack([y, *(mark for mark in marks if mark.any())])
