"""What a smooth reads, and the fixed effects that it needs: all that its penalty leaves free."""

from dataclasses import replace

import numpy as np

from credibly.estimators.formula.coding import Coded, CodedTerm, coded
from credibly.estimators.formula.learning import Learner
from credibly.model.formula.added import SmoothOf
from credibly.model.formula.algebra import Formula
from credibly.model.formula.functions import Product, Variable
from credibly.model.formula.variables import Factor, Number, is_category

MOST_CURVES = 50  # in one smooth by group


def smooth_variables(smooth: SmoothOf, learner: Learner) -> tuple[Number, Factor | Number | None]:
    """x, and any `by`."""
    x = learner.learnt(smooth.variables[0])
    x = x if isinstance(x, Number) else learner.number(smooth.variables[0])  # which says why not
    if len(smooth.variables) == 1:
        return x, None
    written = smooth.variables[1]
    by = learner.learnt(written)
    if learner.is_boolean(written):
        by = learner.factor(written.as_factor())
    if isinstance(by, Factor) and len(by.levels) > MOST_CURVES:
        written.node.refuse(
            f"This makes a curve for each of {len(by.levels):,} levels, and the limit is "
            f"{MOST_CURVES}. For many groups, write s(x) + (x | g)."
        )
    is_plain_number = isinstance(by, Number) and written.node.kind == "name"
    if is_plain_number and not (by.numbers(learner.values) % 1).any():
        name = written.node.text
        written.node.refuse(
            f"These whole numbers may be codes. For a curve for each value, write "
            f"by=factor({name}). For one curve times the number, write by=I({name})."
        )
    return x, by


def unpenalised_terms(formula: Formula, learner: Learner) -> list[CodedTerm]:
    """Some may repeat the formula's own terms, and `products_of` drops those."""
    smooths = (added for added in formula.added if isinstance(added, SmoothOf))
    return [term for smooth in smooths for term in _unpenalised(smooth, formula, learner)]


def _unpenalised(smooth: SmoothOf, formula: Formula, learner: Learner) -> list[CodedTerm]:
    """A line, as in mgcv: through 0 at the mean of x, or with `by` at a height of its own."""
    x, by = smooth_variables(smooth, learner)
    origin = float(np.average(x.numbers(learner.values), weights=learner.weights))
    centred = Coded(replace(x, label=f"s({x.label})[linear]", origin=origin))
    with_x = [term for term in formula.fixed.terms if smooth.variables[0] in term]
    # Beside its height, a line may be measured from anywhere. So it can share the formula's own x.
    line = Coded(x) if with_x else centred
    has_constant = formula.fixed.intercept or any(
        _all_categories(term, learner) for term in formula.fixed.terms
    )
    if by is None:
        return [(line if has_constant else centred,)]
    written = smooth.variables[1]
    height = Coded(by, reference=written.reference)
    if isinstance(by, Number):
        return [(height,), (line, height)]
    has_intercepts = any(
        own.effects.intercept and [v.name for v in own.grouping] == [by.name]
        for own in formula.varying
    )
    is_crossed = any(_has_category(term, written) for term in with_x)
    if is_crossed or not has_intercepts:
        return [(height,), (line, height)]
    # Heights that are shrunk together must be those amid the rows, and not those at x = 0.
    if with_x and has_constant:
        return [(line,), (centred, height._replace(contrast=True))]
    return [(centred, height)]


def _all_categories(term: Product, learner: Learner) -> bool:
    return all(is_category(coded(written, learner).variable) for written in term)


def _has_category(term: Product, category: Variable) -> bool:
    return any(written.name == category.name for written in term)
