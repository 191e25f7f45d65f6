"""The design of a formula's fixed effects, and what the rows leave open about it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from scipy import sparse

from credibly.estimators.formula.learning import Learner, Learnt, products_of
from credibly.model.formula.added import SmoothOf
from credibly.model.formula.algebra import Formula
from credibly.model.formula.variables import Factor, Number, Products
from credibly.model.terms.design import Design
from credibly.words import listed

ALIASED = 1e-10  # the share of a column's variance below which others account for all of it
ROUNDING = 1e-9
MOST_CHECKED = 2000  # columns


def fixed_design(formula: Formula, learner: Learner, net: bool) -> Design:
    """If `net`, each term is measured net of its margins, and only reported as it is written."""
    terms = learner.terms(formula.fixed)
    for smooth in (own for own in formula.added if isinstance(own, SmoothOf)):
        terms += _unpenalised(smooth, formula, learner, terms)
    for place, feature in enumerate(learner.data.encoding.features):
        if feature.role == "missing":
            terms.append((Number(feature.name, {feature.name: place}),))
    products = products_of(sorted(terms, key=len), formula.right)
    products = replace(products, terms=tuple(term for term in products.terms if term))
    sources, roles = [], []
    for term, labels, own in zip(products.terms, products.labels, products.sources, strict=True):
        of_factors = all(isinstance(products.variables[j], Factor) for j, _ in term)
        may_be_empty = of_factors and _may_be_empty([products.variables[j] for j, _ in term])
        sources += [min(own) if len(own) == 1 else ""] * len(labels)
        roles += ["cell" if may_be_empty else "term"] * len(labels)
    shown = np.ones(len(roles), bool)
    design = Design(products.names, tuple(sources), tuple(roles), shown, None, products=products)
    if not net:
        return design
    return replace(design, net=_net_of_margins(products, learner, formula.fixed.intercept))


def _unpenalised(
    smooth: SmoothOf, formula: Formula, learner: Learner, terms: Sequence[tuple[Learnt, ...]]
) -> list[tuple[Learnt, ...]]:
    """A smooth's straight part; and by group, each group's mean, unless another term gives it."""
    written, *grouped = smooth.variables
    x = learner.number(written)
    if not any(written in term for term in formula.fixed.terms):
        origin = float(np.average(x.numbers(learner.values), weights=learner.weights))
        x = replace(x, label=f"s({x.label})[linear]", origin=origin)
    if not grouped:
        return [(x,)]
    by = learner.factor(grouped[0])
    alone = [term[0] for term in terms if len(term) == 1]
    given = [{own.name} if isinstance(own, Factor) else set(own.sources) for own in alone]
    given += [{variable.name for variable in own.grouping} for own in formula.varying]
    return [(x, by)] if {by.name} in given else [(by,), (x, by)]


def _net_of_margins(products: Products, learner: Learner, centred: bool) -> sparse.csr_array | None:
    """T, such that the columns times T are each a residual from earlier terms of the same columns:
    a:b from a and b, and I(x^2) from x. A prior on those does not depend on where x is 0."""
    ends = np.cumsum([0, *map(len, products.labels)])
    using, margins = defaultdict[str, list[int]](list), {}
    for index, sources in enumerate(products.sources):
        earlier = sorted(
            {j for name in sources for j in using[name] if products.sources[j] <= sources}
        )
        if earlier:
            margins[index] = np.concatenate([np.arange(ends[j], ends[j + 1]) for j in earlier])
        for name in sources:
            using[name].append(index)
    if not margins:
        return None
    columns = _weighted(products.matrix(learner.values), learner.weights, centred)
    net = [{j: 1.0} for j in range(ends[-1])]
    for index, chosen in margins.items():
        span = slice(ends[index], ends[index + 1])
        sizes = np.linalg.norm(columns[:, chosen], axis=0).clip(1e-300)
        slopes = np.linalg.lstsq(columns[:, chosen] / sizes, columns[:, span])[0] / sizes[:, None]
        residuals = columns[:, span] - columns[:, chosen] @ slopes
        # An aliased column would be left as mere rounding, so it stays as it is.
        left = np.linalg.norm(residuals, axis=0) > ROUNDING * np.linalg.norm(
            columns[:, span], axis=0
        )
        for j in np.flatnonzero(left):
            columns[:, span.start + j], own = residuals[:, j], net[span.start + j]
            for margin, slope in zip(chosen.tolist(), slopes[:, j].tolist(), strict=True):
                for row, value in net[margin].items():
                    own[row] = own.get(row, 0.0) - slope * value
    cells = np.array([(value, row, j) for j, own in enumerate(net) for row, value in own.items()])
    return sparse.csr_array((cells[:, 0], tuple(cells[:, 1:].T.astype(int))), (len(net), len(net)))


def _weighted(matrix: np.ndarray, weights: np.ndarray, centred: bool) -> np.ndarray:
    if centred:
        matrix = matrix - matrix[0]  # so that a constant column becomes exactly 0
        matrix -= weights @ matrix / weights.sum()
    return matrix * np.sqrt(weights)[:, None]


def unidentified(design: Design, learner: Learner, intercept: bool) -> list[str]:
    """Sentences that name the empty cells of interactions, and the aliased columns."""
    assert design.products is not None
    notes, (rows, width) = [], (len(learner.weights), len(design.names))
    if empty := _empty_cells(design.products, learner):
        notes.append(f"No row has {listed(empty)}, so only the prior speaks for such rows.")
    if width + intercept > rows:
        more = f"There are {width + intercept:,} coefficients and {rows:,} rows"
        return [*notes, f"{more}, so some effects are told apart by the prior alone."]
    if not 0 < width <= MOST_CHECKED:
        return notes
    columns = _weighted(design.matrix(learner.values), learner.weights, intercept)
    gram = columns.T @ columns
    sizes = np.sqrt(gram.diagonal())
    live = np.flatnonzero(sizes)
    values, vectors = np.linalg.eigh(gram[np.ix_(live, live)] / np.outer(sizes[live], sizes[live]))
    involved = live[np.linalg.norm(vectors[:, values < ALIASED], axis=1) > 1e-4]
    if len(involved):
        notes.append(
            f"{listed([design.names[j] for j in involved])} are aliased: some follow from the "
            "others, so only the prior tells their effects apart."
        )
    constant = [design.names[j] for j in np.flatnonzero(sizes == 0) if design.roles[j] != "cell"]
    if constant := [name for name in constant if name not in learner.columns]:
        notes.append(f"Constant, so the data can't show an effect: {listed(constant)}.")
    return notes


def _may_be_empty(factors: Sequence[Learnt]) -> bool:
    """Whether some of their cells may have no row. A month is a level, seen or not."""
    return len(factors) > 1 or any(isinstance(own, Factor) and own.unit for own in factors)


def _empty_cells(products: Products, learner: Learner) -> list[str]:
    found: dict[str, None] = {}
    for term in products.terms:
        factors = [v for j, _ in term if isinstance(v := products.variables[j], Factor)]
        if _may_be_empty(factors):
            codes = np.column_stack([factor.codes(learner.data.rows)[0] for factor in factors])
            seen = set(map(tuple, np.unique(codes, axis=0).tolist()))
            labels = [factor.labels for factor in factors]
            cells = (
                own for own in product(*(range(len(own)) for own in labels)) if own not in seen
            )
            for _, cell in zip(range(MOST_CHECKED), cells, strict=False):
                found[":".join(own[j] for own, j in zip(labels, cell, strict=True))] = None
    return list(found)
