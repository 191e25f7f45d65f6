"""Which categories of a term get a column for every level, and which lose their reference."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from credibly.model.formula.algebra import MOST_TERMS, ModelTerms
from credibly.model.formula.frame import Learnt, ModelFrame
from credibly.model.formula.functions import Variable
from credibly.model.formula.syntax import Node
from credibly.model.formula.variables import Factor, Number, Products, is_category
from credibly.words import listed

MOST_SOLVED = 5000  # columns that are solved for together, which takes time in their cube
MANY_LEVELS = "For a category with many levels, write (1 | g)."


class Coded(NamedTuple):
    """A variable in a term."""

    variable: Learnt
    contrast: bool = False  # whether it is a category without its reference level
    reference: Node | None = None  # if one was written


CodedTerm = tuple[Coded, ...]
Identified = dict[Hashable, bool]  # each variable of a term, by `_identity`, with its `contrast`


def coded(written: Variable, frame: ModelFrame) -> Coded:
    """With every level, if it is a category. As in R, a boolean is one."""
    variable = frame.learnt(written)
    if isinstance(variable, Number) and frame.is_boolean(written):
        variable = replace(variable, boolean=True)
    return Coded(variable, reference=written.reference)


def coded_terms(effects: ModelTerms, frame: ModelFrame) -> list[CodedTerm]:
    """As R's `model.matrix` codes them (Chambers & Hastie 1992, section 2.4.1).

    A category loses its reference where the rest of its term lies within an earlier term. Without
    an intercept, the first category has every level. An intercept is the product of nothing.
    """
    terms: list[CodedTerm] = [()] if effects.intercept else []
    parts = {written: coded(written, frame) for term in effects.terms for written in term}
    holding = defaultdict[Variable, set[int]](set)  # the earlier terms that have each variable
    needs_constant = not effects.intercept
    for index, product in enumerate(effects.terms):
        term = []
        for written in product:
            contrast = is_category(parts[written].variable)
            if contrast and len(product) > 1:
                rest = (holding[other] for other in product if other is not written)
                contrast = bool(set.intersection(*rest))
            if needs_constant and is_category(parts[written].variable):
                contrast = needs_constant = False
            term.append(parts[written]._replace(contrast=contrast))
        terms.append(tuple(term))
        for written in product:
            holding[written].add(index)
    return terms


def products_of(terms: Sequence[CodedTerm], node: Node, most: int = MOST_TERMS) -> Products:
    """With the span of `terms`, but without what a term only repeats of earlier ones: a reference
    level, or all of itself. An error points at `node`."""
    variables = _variables(terms)
    places = {identity: place for place, identity in enumerate(variables)}
    sizes = {identity: len(variable.labels) for identity, variable in variables.items()}
    several = {key for key in variables if is_category(variables[key]) and sizes[key] > 1}
    kept, width, spanned = [], 0, set[frozenset[Hashable]]()
    for written in terms:
        term: Identified = {}
        for part in written:  # g:factor(g) is g
            identity = _identity(part.variable)
            term[identity] = part.contrast and term.get(identity, True)
        for identity in [key for key in term if is_category(variables[key]) and not term[key]]:
            rest = {key: contrast for key, contrast in term.items() if key != identity}
            term[identity] = all(part in spanned for part in _components(rest, several))
        if all(part in spanned for part in _components(term, several)):
            continue
        width += math.prod(sizes[identity] - contrast for identity, contrast in term.items())
        if width > most:
            name = ":".join(_name(variables[identity]) for identity in term)
            node.refuse(
                f"With {name}, this makes {width:,} columns, and the limit is {most:,}. "
                + MANY_LEVELS
            )
        spanned.update(_components(term, several))
        kept.append(tuple((places[identity], int(contrast)) for identity, contrast in term.items()))
    return Products(tuple(variables.values()), tuple(kept))


def _components(term: Identified, several: set[Hashable]) -> Iterator[frozenset[Hashable]]:
    """Its span, as products of numbers and contrasts. All the levels of a category are a constant
    and its contrasts, so a:b has 1, a, b and a:b. `several` have more than one level."""
    full = [key for key, contrast in term.items() if key in several and not contrast]
    for count in range(len(full) + 1):
        for dropped in combinations(full, count):
            yield frozenset(term).difference(dropped)


def _variables(terms: Sequence[CodedTerm]) -> dict[Hashable, Learnt]:
    """One for each identity: that which names a reference, or else the first."""
    chosen: dict[Hashable, Coded] = {}
    for part in (part for term in terms for part in term):
        earlier = chosen.setdefault(identity := _identity(part.variable), part)
        if part.reference is None:
            continue
        references = [p.variable.labels[0] for p in (earlier, part)]
        if earlier.reference is not None and references[0] != references[1]:
            part.reference.refuse(f"There are two references, {listed(references)}. Keep one.")
        chosen[identity] = part
    return {identity: part.variable for identity, part in chosen.items()}


def _identity(variable: Learnt) -> Hashable:
    """g and factor(g) are one variable. A column that is named `log(x)` is not log(x)."""
    if isinstance(variable, Number) and not variable.boolean:
        return variable.label, variable.sources, variable.origin, variable.is_offset
    return _name(variable), variable.sources


def _name(variable: Learnt) -> str:
    return variable.name if isinstance(variable, Factor) else variable.label
