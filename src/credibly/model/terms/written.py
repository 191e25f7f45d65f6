"""The design of a formula's fixed effects, and what the rows leave open about it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice, product

import numpy as np
from scipy import linalg, sparse

from credibly.model.formula.algebra import Formula
from credibly.model.formula.coding import MANY_LEVELS, MOST_SOLVED, Coded, coded_terms, products_of
from credibly.model.formula.frame import Learnt, ModelFrame
from credibly.model.formula.variables import Factor, Number, Products, is_category
from credibly.model.moments import ALIASED
from credibly.model.priors import Prior
from credibly.model.terms.design import Design
from credibly.runtime import blas_threads_for, progress, require_memory
from credibly.words import listed

ROUNDING = 1e-9
MOST_CHECKED = 2000  # columns
MOST_MARGINS = 2**10 - 2  # that one term is regressed on: those of a full factorial of ten


@dataclass(frozen=True)
class WrittenEffects:
    """The fixed effects that one side of a formula names."""

    formula: Formula
    most: int | None = None  # columns, if the limit is lower than that of any formula

    follows_encoding = False

    def require_room(self, frame: ModelFrame) -> None:
        width = len(_products(self.formula, frame).names)
        if self.most and width > self.most:
            self.formula.right.refuse(
                f"This makes {width:,} columns, and for the zeros, the noise and the like the "
                f'limit is {self.most:,}. Give those fewer, as in "…; zero ~ x". {MANY_LEVELS}'
            )

    def design(self, frame: ModelFrame, prior: Prior, intercept: bool) -> tuple[Design, list[str]]:
        """With notes on what the rows leave open."""
        formula = self.formula
        if self.most:
            self.require_room(frame)
        design = _design(formula, frame, net=not prior._in_data_units)
        if not (design.shown_names or intercept or formula.calls or formula.varying):
            formula.right.refuse("Nothing is left to fit. For just a mean, write y ~ 1.")
        return design, _unidentified(design, frame, intercept)


def _products(formula: Formula, frame: ModelFrame) -> Products:
    """Without the intercept. It forms no matrix, so a formula that is too large costs nothing."""
    terms = coded_terms(formula.fixed, frame)
    terms += [term for call in formula.calls for term in call.fixed_terms(formula, frame)]
    for place, feature in enumerate(frame.data.encoding.features):
        if feature.role == "missing":
            terms.append((Coded(Number(feature.name, {feature.name: place})),))
    products = products_of(sorted(terms, key=len), formula.right)
    products = replace(products, terms=tuple(term for term in products.terms if term))
    rows, width = len(frame.weights), len(products.names)
    if min(rows, width) > MOST_SOLVED:
        formula.right.refuse(
            f"This makes {width:,} columns, and on more than {MOST_SOLVED:,} rows the limit is "
            f"{MOST_SOLVED:,}. {MANY_LEVELS}"
        )
    require_memory(
        32 * rows * width, f"A formula of {width:,} columns on {rows:,} rows", MANY_LEVELS
    )
    return products


def _design(formula: Formula, frame: ModelFrame, net: bool) -> Design:
    """If `net`, each term is measured net of its margins, and only reported as it is written."""
    products = _products(formula, frame)
    sources, roles = [], []
    for term, labels, names in zip(products.terms, products.labels, products.sources, strict=True):
        of_factors = all(is_category(products.variables[j]) for j, _ in term)
        may_be_empty = of_factors and _may_be_empty([products.variables[j] for j, _ in term])
        sources += [min(names) if len(names) == 1 else ""] * len(labels)
        role = "offset" if _is_offset(products, term) else "cell" if may_be_empty else "term"
        roles += [role] * len(labels)
    shown = np.array([role != "offset" for role in roles], bool)
    design = Design(products.names, tuple(sources), tuple(roles), shown, None, products=products)
    if not net:
        return design
    return replace(design, net=_net_of_margins(products, frame, formula.fixed.intercept))


def _is_offset(products: Products, term: Sequence[tuple[int, int]]) -> bool:
    first = products.variables[term[0][0]]
    return isinstance(first, Number) and first.is_offset


def _net_of_margins(
    products: Products, frame: ModelFrame, centred: bool
) -> sparse.csr_array | None:
    """T, such that the columns times T are each a residual from earlier terms of the same columns:
    a:b from a and b, and I(x^2) from x. A prior on those does not depend on where x is 0."""
    sources = [  # an offset has no margins, and is none
        frozenset([f"offset {index}"]) if _is_offset(products, term) else names
        for index, (term, names) in enumerate(zip(products.terms, products.sources, strict=True))
    ]
    margins = {}
    for index, earlier in _margins(sources):
        if len(earlier) > MOST_MARGINS:
            raise ValueError(
                f"An interaction has {len(earlier):,} simpler terms in this formula, and the limit "
                f"is {MOST_MARGINS:,}. Keep the lower orders only, as in (a + b + c + d)^2."
            )
        margins[index] = earlier
    if not margins:
        return None
    widths = np.array([len(labels) for labels in products.labels])
    term_of, ends = np.repeat(np.arange(len(widths)), widths), np.cumsum(widths)
    columns = _weighted(products.matrix(frame.values), frame.weights, centred)
    depths, slopes = np.zeros(len(widths), int), list[np.ndarray]()
    for count, (index, earlier) in enumerate(margins.items()):
        progress("Laying out the interactions", count / len(margins))
        if not 0 < widths[earlier].sum() < len(columns):  # so many would leave no residual
            continue
        chosen = np.flatnonzero(np.isin(term_of, earlier, kind="table"))
        block = np.arange(ends[index] - widths[index], ends[index])
        with blas_threads_for(len(chosen)):
            fitted, residuals = _regressed(columns[:, block], columns[:, chosen])
        # An aliased column would be left as mere rounding, so it stays as it is.
        sizes = np.linalg.norm(columns[:, block], axis=0)
        if (left := np.linalg.norm(residuals, axis=0) > ROUNDING * sizes).any():
            columns[:, block[left]], depths[index] = residuals[:, left], 1 + depths[earlier].max()
            places = np.meshgrid(chosen, block[left], indexing="ij")
            slopes.append(np.array([fitted[:, left], *places]).reshape(3, -1))
    cells = np.hstack([np.empty((3, 0)), *slopes])
    net = identity = sparse.eye_array(ends[-1], format="csr")
    steps = sparse.csr_array((cells[0], tuple(cells[1:].astype(int))), identity.shape)
    # Columns = residuals·(I + steps), so T = I − T·steps. Each round settles one more order.
    for _ in range(depths.max()):
        net = identity - net @ steps
    return net


def _margins(sources: Sequence[frozenset[str]]) -> Iterator[tuple[int, np.ndarray]]:
    """For each term that has some: the earlier terms that use no other table columns than it."""
    using = defaultdict[str, list[int]](list)
    for index, names in enumerate(sources):
        for name in names:
            using[name].append(index)
    users = {name: np.array(terms) for name, terms in using.items()}
    counts = np.array([len(names) for names in sources])
    for index, names in enumerate(sources):
        sharing = np.concatenate([users[name][: users[name].searchsorted(index)] for name in names])
        shared = np.bincount(sharing)
        if len(earlier := np.flatnonzero(shared == counts[: len(shared)])):
            yield index, earlier


def _regressed(targets: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Least-squares slopes and residuals. A column that follows from the others gets no slope.

    A pivoted Cholesky factor is many times quicker than an SVD. A second round on the residuals
    wins back the digits that the normal equations lose.
    """
    gram = columns.T @ columns
    sizes = np.sqrt(gram.diagonal()).clip(1e-150)[:, None]
    factor, order, rank, _ = linalg.lapack.dpstrf(gram / sizes / sizes.T, tol=ALIASED)
    kept, slopes = order[:rank] - 1, np.zeros((len(gram), targets.shape[1]))
    residuals = targets
    for _ in range(2 if rank else 0):
        products = (columns.T @ residuals / sizes)[kept]
        slopes[kept] += linalg.cho_solve((factor[:rank, :rank], False), products) / sizes[kept]
        residuals = targets - columns @ slopes
    return slopes, residuals


def _weighted(matrix: np.ndarray, weights: np.ndarray, centred: bool) -> np.ndarray:
    if centred:
        matrix = matrix - matrix[0]  # so that a constant column becomes exactly 0
        matrix -= weights @ matrix / weights.sum()
    return matrix * np.sqrt(weights)[:, None]


def _unidentified(design: Design, frame: ModelFrame, intercept: bool) -> list[str]:
    """Sentences that name the empty cells of interactions, and the aliased columns."""
    assert design.products is not None
    notes, (rows, width) = [], (len(frame.weights), len(design.shown_names))
    if empty := _empty_cells(design.products, frame):
        notes.append(f"No row has {listed(empty)}, so only the prior speaks for such rows.")
    if width + intercept > rows:
        more = f"There are {width + intercept:,} coefficients and {rows:,} rows"
        return [*notes, f"{more}, so some effects are told apart by the prior alone."]
    if not 0 < width <= MOST_CHECKED:
        return notes
    columns = _weighted(design.matrix(frame.values), frame.weights, intercept)
    gram = columns.T @ columns
    sizes = np.sqrt(gram.diagonal())
    live = np.flatnonzero(sizes * design.shown)
    values, vectors = np.linalg.eigh(gram[np.ix_(live, live)] / np.outer(sizes[live], sizes[live]))
    involved = live[np.linalg.norm(vectors[:, values < ALIASED], axis=1) > 1e-4]
    if len(involved):
        notes.append(
            f"{listed([design.names[j] for j in involved])} are aliased: some follow from the "
            "others, so only the prior tells their effects apart."
        )
    constant = [design.names[j] for j in np.flatnonzero(sizes == 0) if design.roles[j] == "term"]
    if constant := [name for name in constant if name not in frame.columns]:
        notes.append(f"Constant, so the data can't show an effect: {listed(constant)}.")
    return notes


def _may_be_empty(factors: Sequence[Learnt]) -> bool:
    """Whether some of their cells may have no row. A month is a level, seen or not."""
    return len(factors) > 1 or any(isinstance(f, Factor) and f.unit for f in factors)


def _empty_cells(products: Products, frame: ModelFrame) -> list[str]:
    categories = {j: v for j, v in enumerate(products.variables) if is_category(v)}
    labels_of = cache(lambda j: _row_labels(categories[j], frame))
    crossings = (tuple(j for j, _ in term if j in categories) for term in products.terms)
    empty = list[str]()
    for crossing in dict.fromkeys(crossings):
        if len(empty) < MOST_CHECKED and _may_be_empty([categories[j] for j in crossing]):
            seen = set(zip(*map(labels_of, crossing), strict=True))
            cells = product(*(categories[j].labels for j in crossing))
            unseen = (":".join(cell) for cell in cells if cell not in seen)
            empty += islice(unseen, MOST_CHECKED - len(empty))
    return empty


def _row_labels(category: Learnt, frame: ModelFrame) -> list[str]:
    """The label of each row's level."""
    if isinstance(category, Factor):
        codes = category.codes(frame.data.rows)[0]
    else:  # a boolean, whose missing cells stand between 0 and 1
        numbers = category.numbers(frame.values)
        codes = np.where(numbers % 1, -1, numbers).astype(int)
    return np.array([*category.labels, ""], object)[codes].tolist()
