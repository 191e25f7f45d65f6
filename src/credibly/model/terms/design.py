"""The columns of a linear model: the encoded ones and then a basis's terms, or a formula's."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from credibly.errors import DataError
from credibly.matrices import Matrix, as_dense
from credibly.model.bases import Basis, NumericColumns
from credibly.model.expansions import Expansion
from credibly.model.formula.frame import ModelFrame
from credibly.model.formula.variables import Products
from credibly.model.priors import Prior
from credibly.runtime import require_memory
from credibly.storage.state import stored
from credibly.tables.columns import is_empty
from credibly.tables.encoding import Encoding
from credibly.tables.training import Training

QUANTITIES = ("number", "date", "duration")
# Indicators are not divided by their sds, which would shrink a rare level less than a common one.
# These give the contrast between two levels the prior of a balanced, standardised 0/1 column.
INDICATOR_UNITS = {"level": 0.5**0.5, "missing": 0.5}
EMPTY_CELL_UNIT = 0.5


@stored("design", references=None)
@dataclass(frozen=True)
class Design:
    names: tuple[str, ...]
    sources: tuple[str, ...]
    roles: tuple[str, ...]  # a `Feature`'s, "term", "offset", or "cell" for a product of categories
    shown: np.ndarray  # False where a coefficient is not reported, and held: at 0, or an offset's 1
    expansion: Expansion | None
    references: tuple[int, ...] = ()  # levels that their category is reported against
    products: Products | None = None  # a formula's columns, in place of the encoded ones
    net: Matrix | None = None  # a sparse T, if inference works on those columns times T
    steps: np.ndarray | None = None  # how far each column typically moves, if priors go by that

    @classmethod
    def of(
        cls, encoding: Encoding, expansion: Expansion | None, reference_levels: bool
    ) -> "Design":
        """`reference_levels` holds each category's first level at 0, and any empty column."""
        features = encoding.features
        hidden = set()
        if reference_levels:
            hidden |= {f for c in encoding.columns if is_empty(c) for f in c.features}
            hidden |= set({f.source: f for f in reversed(features) if f.role == "level"}.values())
        names, sources = (expansion.names, expansion.sources) if expansion else ((), ())
        return cls(
            (*(feature.name for feature in features), *names),
            (*(feature.source for feature in features), *sources),
            (*(feature.role for feature in features), *["term"] * len(names)),
            np.array([feature not in hidden for feature in features] + [True] * len(names), bool),
            expansion,
        )

    def contrasting(self, references: dict[str, str]) -> "Design":
        """For reporting each category's levels against the one that `references` names.

        With a column for every level, the data fix only their differences.
        """
        levels = [j for j, role in enumerate(self.roles) if role == "level"]
        chosen = {
            self.sources[j]: j for j in levels if self.names[j] == references.get(self.sources[j])
        }
        chosen |= {self.sources[j]: j for j in levels if not self.shown[j]}
        shown, names = self.shown.copy(), list(self.names)
        shown[list(chosen.values())] = False
        for j, source in enumerate(self.sources):
            if source in chosen and shown[j]:
                names[j] += f" vs {self.names[chosen[source]][len(source) :]}"
        return replace(self, names=tuple(names), shown=shown, references=tuple(chosen.values()))

    def named_apart(self, taken: Collection[str]) -> "Design":
        """With backticks around any name that is `taken`, or that another column has too."""
        names, used = list(self.names), set(taken)
        # Of a column `g[b]` and the level b of g, it is the column that a formula would quote.
        for j in sorted(range(len(names)), key=lambda j: names[j] == self.sources[j]):
            while names[j] in used:
                names[j] = f"`{names[j]}`"
            used.add(names[j])
        return replace(self, names=tuple(names))

    @cached_property
    def shown_names(self) -> list[str]:
        return [name for name, shown in zip(self.names, self.shown, strict=True) if shown]

    @cached_property
    def column_sources(self) -> list[frozenset[str]]:
        """The table's columns behind each."""
        if self.products is None:
            several = frozenset(self.expansion.inputs if self.expansion else ())
            return [frozenset([source]) if source else several for source in self.sources]
        pairs = zip(self.products.sources, self.products.labels, strict=True)
        return [
            frozenset(n.removesuffix("[missing]") for n in names)
            for names, labels in pairs
            for _ in labels
        ]

    @cached_property
    def offsets(self) -> np.ndarray:
        """A mask of the columns whose coefficients are 1."""
        return np.array([role == "offset" for role in self.roles], bool)

    @cached_property
    def _expanded(self) -> list[int]:
        position = {name: j for j, name in enumerate(self.sources) if self.roles[j] in QUANTITIES}
        return [position[name] for name in self.expansion.inputs] if self.expansion else []

    def matrix(self, values: Matrix) -> Matrix:
        """(rows, p) from encoded values. Sparse values stay sparse, but for a formula."""
        if self.products is not None:
            columns = self.products.matrix(values)
            return columns if self.net is None else columns @ self.net
        if self.expansion is None:
            return values
        require_memory(16 * values.shape[0] * len(self.expansion.names), "This basis")
        with np.errstate(over="ignore", invalid="ignore"):
            terms = self.expansion.terms(as_dense(values[:, self._expanded]))
        if not (np.abs(terms) < 1e150).all():
            raise DataError("The basis overflows on these rows. Lower its degree, or rescale X.")
        if sparse.issparse(values):
            return sparse.hstack([values, sparse.csr_array(terms)], format="csr")
        return np.hstack([values, terms])

    def units(self, sizes: np.ndarray) -> np.ndarray:
        """What standardising divides each column by, given its sd or root mean square."""
        scaled = {"term": 1.0} if self.expansion and self.expansion.scaled else {}
        given = np.array([(INDICATOR_UNITS | scaled).get(role, np.nan) for role in self.roles])
        units = np.where(np.isnan(given), sizes, given) * (sizes > 0) * self.shown
        # An empty cell of an interaction is not known to have no effect, so it keeps a prior.
        return np.where((units == 0) & (np.array(self.roles) == "cell"), EMPTY_CELL_UNIT, units)

    @cached_property
    def as_named(self) -> sparse.csr_array:
        """T, such that T·[intercept, w] is the same for the columns as they are named."""
        size = 1 + len(self.names)
        matrix = sparse.eye_array(size, format="csr")
        if self.net is not None:
            matrix = sparse.block_diag([sparse.eye_array(1), self.net], format="csr")
        if self.expansion is None:
            return matrix
        first = size - len(self.expansion.names)
        slots = np.array([0, *(1 + j for j in self._expanded), *range(first, size)])
        named = self.expansion.as_named().tocoo()
        terms = sparse.coo_array((named.data, (slots[named.row], named.col)), (size, size - first))
        return sparse.hstack([matrix[:, :first], terms], format="csr")

    def reporting(self, centre: np.ndarray) -> sparse.csr_array:
        """T, such that T·[eta at the centre, w] is eta at x = 0, then the coefficients shown."""
        size = 1 + len(self.names)
        uncentre = sparse.coo_array(
            (centre, (np.zeros(size - 1, int), np.arange(1, size))), (size, size)
        )
        matrix = (self.as_named - uncentre).tocsr()
        for reference in self.references:
            sign = [1, *(-(source == self.sources[reference]) for source in self.sources)]
            matrix += sparse.csr_array(np.array(sign)[:, None]) @ matrix[[1 + reference]]
        return matrix[np.flatnonzero([True, *self.shown])]


@dataclass(frozen=True)
class EncodedColumns:
    """Every encoded column as a fixed effect, and then the terms of any basis."""

    basis: Basis | None
    may_centre: bool = True  # not under a prior on the intercept, which that would move

    @property
    def follows_encoding(self) -> bool:
        """Whether it learns nothing from the rows but what their encoding holds."""
        return self.basis is None

    def require_room(self, frame: ModelFrame) -> None:
        """The encoding has its own limits."""

    def design(self, frame: ModelFrame, prior: Prior, intercept: bool) -> tuple[Design, list[str]]:
        centred = intercept and self.may_centre and not prior._in_data_units
        expansion = _expansion(self.basis, frame.data, centred)
        return Design.of(frame.data.encoding, expansion, prior._reference_levels), []


def _expansion(basis: Basis | None, data: Training, centred: bool) -> Expansion | None:
    """Fit `basis` to the numeric columns of the training rows."""
    if basis is None:
        return None
    empty = {column.name for column in data.encoding.columns if is_empty(column)}
    features = data.encoding.features
    chosen = [j for j, f in enumerate(features) if f.role in QUANTITIES and f.source not in empty]
    if not chosen:
        raise DataError(f"{basis!r} needs a numeric column, and X has none. Leave the basis out.")
    weights = np.ones(len(data.y)) if data.weights is None else data.weights
    names = tuple(features[j].name for j in chosen)
    values = as_dense(data.rows.values[:, chosen])
    return basis._learn(NumericColumns(values, weights, names, centred))
