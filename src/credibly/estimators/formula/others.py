"""A formula's smooths and varying terms."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from credibly.estimators.formula.learning import Learner, products_of
from credibly.model.formula.algebra import SeasonOf, SmoothOf, VaryingOf
from credibly.model.formula.variables import Grouping, Products
from credibly.model.priors.groups import GroupPriors
from credibly.model.priors.scale import HalfCauchy, HalfNormal
from credibly.model.terms.season import Season
from credibly.model.terms.smooth import Smooth
from credibly.model.terms.varying import Varying
from credibly.words import listed

MOST_CURVES = 50  # in one smooth by group
MOST_VARYING = 30  # coefficients of a group


def smooth_terms(
    smooth: SmoothOf, learner: Learner, scale: HalfNormal | HalfCauchy
) -> list[Smooth]:
    """One for each level of `by` in which x has enough different values to bend."""
    x, by = learner.number(smooth.x), smooth.by and learner.factor(smooth.by)
    numbers = x.numbers(learner.values)
    if len(np.unique(numbers)) < 3:
        smooth.x.node.refuse("A smooth needs three or more different values. Leave s() out.")
    if by is None:
        return [Smooth.through(x, numbers, learner.weights, smooth.knots, scale)]
    if len(by.levels) > MOST_CURVES:
        assert smooth.by is not None
        smooth.by.node.refuse(
            f"This makes a curve for each of {len(by.levels):,} levels, and the limit is "
            f"{MOST_CURVES}. For many groups, write s(x) + (x | g)."
        )
    masks = by.codes(learner.data.rows)[0] == np.arange(len(by.levels))[:, None]
    return [
        Smooth.through(x, numbers[own], learner.weights[own], smooth.knots, scale, by, level)
        for level, own in enumerate(masks)
        if len(np.unique(numbers[own])) >= 3
    ]


def season_term(season: SeasonOf, learner: Learner, scale: HalfNormal | HalfCauchy) -> Season:
    learner.date(season.date)
    return Season(learner.number(season.date), season.waves, scale)


def varying_terms(
    given: Sequence[VaryingOf], learner: Learner, priors: GroupPriors
) -> list[Varying]:
    """One for each grouping: (1 | g) + (0 + x | g) is (x || g)."""
    by_grouping: dict[frozenset[str], list[VaryingOf]] = {}
    for own in given:
        by_grouping.setdefault(frozenset(v.name for v in own.grouping), []).append(own)
    return [_varying(own, learner, priors) for own in by_grouping.values()]


def _varying(given: list[VaryingOf], learner: Learner, priors: GroupPriors) -> Varying:
    grouping = learner.grouping(given[0].grouping)
    if not grouping.levels:
        given[0].node.refuse("No row has a value in all these grouping columns.")
    # The same part may come twice, as from (1 | a/b) + (1 | a/c).
    distinct = {(own.effects, own.correlated): own for own in given}.values()
    parts = [products_of(learner.terms(own.effects), own.node, MOST_VARYING) for own in distinct]
    sizes = [
        [len(part.names)] if own.correlated else [1] * len(part.names)
        for own, part in zip(distinct, parts, strict=True)
    ]
    columns, sets = _side_by_side(parts), tuple(chain(*sizes))
    _refuse_repeats(columns, grouping, given[-1])
    matrix = columns.matrix(learner.values)
    mean = np.average(matrix, axis=0, weights=learner.weights)
    sd = np.sqrt(np.average((matrix - mean) ** 2, axis=0, weights=learner.weights))
    return Varying.of(grouping, columns, sets, mean, sd * (np.ptp(matrix, axis=0) > 0), priors)


def _side_by_side(parts: list[Products]) -> Products:
    variables, terms = [], []  # type: ignore[var-annotated]
    for part in parts:
        terms += [tuple((len(variables) + j, first) for j, first in term) for term in part.terms]
        variables += part.variables
    return Products(tuple(variables), tuple(terms))


def _refuse_repeats(columns: Products, grouping: Grouping, last: VaryingOf) -> None:
    if repeated := sorted({name for name in columns.names if columns.names.count(name) > 1}):
        last.node.refuse(
            f"{listed(repeated)} varies by {grouping.name} twice. Write one term, as in "
            "(a + b | g), or leave the intercept out of the later one, as in (0 + b | g)."
        )
