"""What a linear model's terms learn from the rows before any inference: levels, knots, centres."""

from typing import NamedTuple

import numpy as np

from credibly.estimators.formula.fixed import fixed_design, unidentified
from credibly.estimators.formula.learning import Learner
from credibly.estimators.formula.others import smooth_terms, varying_terms
from credibly.model.families import Family
from credibly.model.formula.algebra import Formula
from credibly.model.formula.functions import LOGARITHMS
from credibly.model.formula.syntax import Node
from credibly.model.imputation import ImputedColumn, Imputer, imputed_columns
from credibly.model.parameters import LOG
from credibly.model.priors import HalfCauchy, HalfNormal
from credibly.model.priors.groups import GroupPriors
from credibly.model.terms.base import Term
from credibly.model.terms.design import Design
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
    whole: Node,
    learner: Learner,
    family: Family,
    size: float,
    groups: GroupPriors,
    net: bool,
) -> Layout:
    """`size` is that of eta. With `net`, terms count net of their margins."""
    design, intercept = fixed_design(formula, learner, whole, net), formula.fixed.intercept
    # Where the data can't bound a curve of classes or counts it takes the prior's tail, so that
    # is light.
    scale = HalfCauchy(size) if family.has_noise else HalfNormal(SMOOTH_LOGITS)
    smooths = {t.name: t for own in formula.smooths for t in smooth_terms(own, learner, scale)}
    others = (*smooths.values(), *varying_terms(formula.varying, learner, groups))
    if not (design.names or intercept or others):
        whole.refuse("Nothing is left to fit. For just a mean, write y ~ 1.")
    return Layout(design, intercept, others, None, tuple(unidentified(design, learner, intercept)))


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
    if family.link is LOG:
        return (np.log(data.y + 0.5 * family.counts) - data.rows.offset)[:, None]
    return data.y[:, None]
