"""A formula's varying terms."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from credibly.estimators.formula.coding import coded_terms, products_of
from credibly.estimators.formula.learning import Learner
from credibly.model.formula.algebra import VaryingOf
from credibly.model.formula.variables import Factor, Grouping, Number, Products
from credibly.model.priors.groups import GroupPriors
from credibly.model.terms.varying import Varying
from credibly.tables.encoded import SE
from credibly.words import listed

MOST_VARYING = 30  # coefficients of a group


def varying_terms(
    given: Sequence[VaryingOf], learner: Learner, priors: GroupPriors
) -> list[Varying]:
    """One for each grouping: (1 | g) + (0 + x | g) is (x || g)."""
    by_grouping: dict[frozenset[str], list[VaryingOf]] = {}
    for own in given:
        by_grouping.setdefault(frozenset(v.name for v in own.grouping), []).append(own)
    return [_varying(own, learner, priors) for own in by_grouping.values()]


def alike_to_noise(terms: Sequence[Varying], learner: Learner) -> list[str]:
    """Notes on groupings that have a level for each row. Known errors do tell the two apart."""
    return [
        f"Each {term.name!r} has one row, so the rows can't tell its sd from the noise scale. "
        "Unless that is known, leave the term out."
        for term in terms
        if len(term.grouping.levels) == len(learner.weights) and SE not in learner.data.rows.known
    ]


def _varying(given: list[VaryingOf], learner: Learner, priors: GroupPriors) -> Varying:
    grouping = learner.grouping(given[0].grouping)
    if not grouping.levels:
        given[0].node.refuse("No row has a value in all these grouping columns.")
    # The same part may come twice, as from (1 | a/b) + (1 | a/c).
    distinct = {(own.effects, own.correlated): own for own in given}.values()
    parts = [
        products_of(coded_terms(own.effects, learner), own.node, MOST_VARYING) for own in distinct
    ]
    sizes = [
        [len(part.names)] if own.correlated else [1] * len(part.names)
        for own, part in zip(distinct, parts, strict=True)
    ]
    columns, sets = _side_by_side(parts), tuple(chain(*sizes))
    _refuse_repeats(columns, grouping, given[-1])
    if len(columns.names) > MOST_VARYING:
        given[-1].node.refuse(
            f"Each {grouping.name} has {len(columns.names)} coefficients, and the limit is "
            f"{MOST_VARYING}."
        )
    matrix = columns.matrix(learner.values)
    mean = np.average(matrix, axis=0, weights=learner.weights)
    sd = np.sqrt(np.average((matrix - mean) ** 2, axis=0, weights=learner.weights))
    return Varying.of(grouping, columns, sets, mean, sd * (np.ptp(matrix, axis=0) > 0), priors)


def _side_by_side(parts: list[Products]) -> Products:
    variables, terms = [], []  # type: ignore[var-annotated]
    for part in parts:
        terms += [tuple((len(variables) + j, first) for j, first in term) for term in part.terms]
        variables += map(_apart_from_the_intercept, part.variables)
    return Products(tuple(variables), tuple(terms))


def _apart_from_the_intercept(variable: Number | Factor) -> Number | Factor:
    """A varying term knows its intercept by that name."""
    if isinstance(variable, Number) and variable.label == "intercept":
        return replace(variable, label="`intercept`")
    return variable


def _refuse_repeats(columns: Products, grouping: Grouping, last: VaryingOf) -> None:
    if repeated := sorted({name for name in columns.names if columns.names.count(name) > 1}):
        last.node.refuse(
            f"{listed(repeated)} varies by {grouping.name} twice. Write one term, as in "
            "(a + b | g), or leave the intercept out of the later one, as in (0 + b | g)."
        )
