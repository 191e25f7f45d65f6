"""Varying intercepts and slopes: each group has its own, from a common Gaussian."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from credibly.model.families import Family
from credibly.model.formula.algebra import VaryingOf
from credibly.model.formula.coding import coded_terms, products_of
from credibly.model.formula.constructors import TermConstructor
from credibly.model.formula.frame import Learnt, ModelFrame
from credibly.model.formula.variables import Grouping, Number, Products
from credibly.model.parameters import LOG
from credibly.model.priors import HalfNormal
from credibly.model.priors.coefficients import CoefficientPrior
from credibly.model.priors.gaussian import LOGIT_SCALE
from credibly.model.priors.groups import LKJ, CovariancePrior, GroupPriors
from credibly.model.priors.scale import in_words, scaled
from credibly.model.terms.base import Matrix, Term, TermContext, TermDraws
from credibly.model.unknown_cells import normal_scores
from credibly.storage.state import stored
from credibly.tables.encoded import SE, Encoded
from credibly.words import listed

INTERCEPT = Products((), ((),))
MOST_VARYING = 30  # coefficients of a group


def usual_group_scale(family: Family) -> float:
    """Under a log link a new group's mean is proportional to E exp(s²/2), which a tail any heavier
    than that of N⁺(0, 1) would make infinite."""
    return 1.0 if family.link is LOG or family.has_noise else LOGIT_SCALE


@stored("term/varying")
@dataclass(frozen=True)
class Varying(Term):
    """A group's coefficients for `columns` − `origin` are N(0, Σ). They lie group after group."""

    grouping: Grouping
    covariance: CovariancePrior
    columns: Products = INTERCEPT
    origin: np.ndarray | None = None
    # These two are true only of the `group_by` in files of versions 1 and 2.
    relative: bool = False  # whether the sd of a lone intercept is in units of σ
    listed: bool = False  # whether the summary has a row for each group

    kind, scale_axis = "group", "grouping"

    @classmethod
    def of(
        cls,
        grouping: Grouping,
        columns: Products,
        sets: tuple[int, ...],
        frame: ModelFrame,
        priors: GroupPriors,
    ) -> "Varying":
        """Slopes that are correlated with an intercept are measured from their columns' means, so
        that default priors do not depend on where those are 0. A prior that the user gave is
        about the sds and correlations as they are reported, so it leaves the columns as they are.
        """
        mean, sd = frame.moments(columns.matrix(frame.values))
        given = [priors.given_for(name) for name in _qualified(grouping.name, columns)]
        member = np.repeat(np.arange(len(sets)), sets)
        is_intercept = np.array(columns.names) == "intercept"
        beside = np.isin(member, member[is_intercept]) & ~is_intercept
        size = np.where(beside & (sd > 0), sd, np.hypot(mean, sd))
        usual = priors.unit / np.where(size > 0, size, 1)
        origin = mean * beside
        if any(given) or priors.correlation is not None:
            usual[is_intercept] = np.hypot(priors.unit, np.linalg.norm(origin * usual))
            origin = 0 * origin
        scales = tuple(prior or HalfNormal(float(s)) for prior, s in zip(given, usual, strict=True))
        covariance = CovariancePrior(scales, sets, (priors.correlation or LKJ()).concentration)
        return cls(grouping, covariance, columns, origin if origin.any() else None)

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.grouping.name

    @property
    def levels(self) -> tuple[str, ...]:
        return self.grouping.levels

    @property
    def block_size(self) -> int:
        return len(self.columns.names)

    @property
    def scale_names(self) -> list[str]:
        return _qualified(self.name, self.columns)

    @cached_property
    def prior(self) -> CoefficientPrior:  # type: ignore[override]
        size, scale = len(self.levels) * self.block_size, self.covariance.scales[0]
        if self.block_size > 1:
            return CoefficientPrior.standard(size, covariance=self.covariance)
        return CoefficientPrior.standard(size, relative=self.relative, scale=scale)

    @cached_property
    def labels(self) -> list[str]:
        slopes = _qualified("", self.columns)
        return [f"{self.name}[{level}{slope}]" for level in self.levels for slope in slopes]

    @property
    def sources(self) -> list[frozenset[str]]:
        return [names | self.grouping.sources for names in self.columns.sources]

    def extended(self, frame: ModelFrame, context: TermContext, growth: float) -> "Varying":
        frame.refuse_new_levels([*self.columns.variables, *self.grouping.factors])
        scales = (
            scale if self.relative or context.groups.given_for(name) else scaled(scale, growth)
            for name, scale in zip(self.scale_names, self.covariance.scales, strict=True)
        )
        covariance = replace(self.covariance, scales=tuple(scales))
        grouping = self.grouping.extended(frame.data.encoding, frame.data.rows)
        return replace(self, grouping=grouping, covariance=covariance)

    def new_groups(self, scale: np.ndarray, outputs: int, rng: np.random.Generator) -> np.ndarray:
        """Coefficients for as many groups, from the population of each (chain, draw) scale."""
        z = rng.standard_normal((*scale.shape[:2], outputs * len(self.levels), self.block_size))
        return (z @ self._roots(scale).swapaxes(2, 3)).reshape(*scale.shape[:2], outputs, -1)

    def matrix(self, rows: Encoded) -> Matrix:
        """A row whose group is new or missing has no entry."""
        codes, size = self.grouping.codes(rows)[0], self.block_size
        known = codes >= 0
        places = codes[known, None] * size + np.arange(size)
        cells = self._columns(rows)[known].ravel(), places.ravel()
        starts = size * np.append(0, np.cumsum(known))
        return sparse.csr_array((*cells, starts), (len(rows), len(self.levels) * size))

    def has_unknowns(self, rows: Encoded) -> bool:
        return bool((self.grouping.codes(rows)[0] < 0).any())

    def add_unknowns(self, eta: np.ndarray, rows: Encoded, draws: TermDraws) -> None:
        """A new group's coefficients are drawn from the population."""
        (codes, apart), seed = self.grouping.codes(rows), draws.scores.joint_seed
        if not (new := codes < 0).any():
            return
        shape, stream = (self.block_size, *eta.shape[1:]), self._stream
        if seed is None:
            z = normal_scores(shape, (1, stream))[None]
        else:
            groups, which = np.unique(apart[new].astype(np.uint64), axis=0, return_inverse=True)
            generators = (
                np.random.default_rng([seed, stream, *group]) for group in groups.tolist()
            )
            z = np.array([rng.normal(size=shape) for rng in generators])[which.ravel()]
        assert draws.scale is not None
        loadings = np.einsum("rq,dqk->rkd", self._columns(rows)[new], self._roots(draws.scale))
        eta[new] += (loadings[:, :, None] * z).sum(axis=1)

    def variance(self, rows: Encoded, draws: TermDraws) -> np.ndarray:
        """(rows, draws): of what it adds to each row, over the population of groups."""
        assert draws.scale is not None
        return ((self._columns(rows) @ self._roots(draws.scale)) ** 2).sum(axis=2).T

    def reported(self, coefficients: np.ndarray) -> np.ndarray:
        if self.origin is None:
            return coefficients
        by_group = coefficients.reshape(*coefficients.shape[:-1], -1, self.block_size)
        return (by_group @ self._to_zero.T).reshape(coefficients.shape)

    def reported_scales(self, scale: np.ndarray, noise: np.ndarray | None) -> dict[str, np.ndarray]:
        root, names = self._to_zero @ self._roots(scale), self.columns.names
        sd = np.linalg.norm(root, axis=-1)
        rows = {f"group_scale[{name}]": sd[..., j] for j, name in enumerate(self.scale_names)}
        for j, k, _ in self.covariance.pairs:
            product = np.vecdot(root[..., j, :], root[..., k, :])
            label = f"group_correlation[{self.name}, {names[j]}, {names[k]}]"
            rows[label] = product / (sd[..., j] * sd[..., k])
        return rows

    def describe(self, has_noise: bool) -> list[str]:
        sigma = "σ·" if has_noise and self.relative else ""
        at = "" if self.origin is None else ", at the column means,"
        lines, intercepts = [], f"intercepts of {self.name}{at}"
        for name, scale in zip(self.columns.names, self.covariance.scales, strict=True):
            what = intercepts if name == "intercept" else f"slopes on {name} of {self.name}"
            lines.append(f"{what} ~ Normal(0, sd {sigma}s), with s ~ {in_words(scale)}")
        if self.covariance.pairs:
            lines.append(f"their correlations ~ LKJ({self.covariance.concentration:g})")
        return lines

    def _columns(self, rows: Encoded) -> np.ndarray:
        matrix = self.columns.matrix(rows.values)
        return matrix if self.origin is None else matrix - self.origin

    def _roots(self, scale: np.ndarray) -> np.ndarray:
        return self.covariance.root(scale) if self.block_size > 1 else scale[..., None, None]

    @property
    def _to_zero(self) -> np.ndarray:
        """It takes a group's intercept from the origin to where the columns are 0."""
        matrix = np.eye(self.block_size)
        if self.origin is not None:
            matrix[self.columns.names.index("intercept")] -= self.origin
        return matrix

    @property
    def _stream(self) -> int:
        """A number of its own among a model's groupings, for its random numbers."""
        first, *others = self.grouping.factors
        if others or self.predictor or first.grouping is None:
            return zlib.crc32(self.qualified(self.name).encode())
        return first.grouping


def _qualified(stem: str, columns: Products) -> list[str]:
    return [stem if name == "intercept" else f"{stem}, {name}" for name in columns.names]


@dataclass(frozen=True)
class VaryingBy(TermConstructor):
    """All that varies by one grouping: (1 | g) + (0 + x | g) is (x || g)."""

    parts: tuple[VaryingOf, ...]

    def terms(self, frame: ModelFrame, context: TermContext) -> list[Varying]:
        grouping, last = frame.grouping(self.parts[0].grouping), self.parts[-1].node
        if not grouping.levels:
            self.node.refuse("No row has a value in all these grouping columns.")
        variables, terms, sets = list[Learnt](), [], []
        # The same part may come twice, as from (1 | a/b) + (1 | a/c).
        for part in {(part.effects, part.correlated): part for part in self.parts}.values():
            columns = products_of(coded_terms(part.effects, frame), part.node, MOST_VARYING)
            terms += [tuple((len(variables) + j, first) for j, first in t) for t in columns.terms]
            variables += map(_apart_from_the_intercept, columns.variables)
            sets += [len(columns.names)] if part.correlated else [1] * len(columns.names)
        columns = Products(tuple(variables), tuple(terms))
        if repeated := sorted({name for name in columns.names if columns.names.count(name) > 1}):
            last.refuse(
                f"{listed(repeated)} varies by {grouping.name} twice. Write one term, as in "
                "(a + b | g), or leave the intercept out of the later one, as in (0 + b | g)."
            )
        if len(columns.names) > MOST_VARYING:
            last.refuse(
                f"Each {grouping.name} has {len(columns.names)} coefficients, and the limit is "
                f"{MOST_VARYING}."
            )
        return [Varying.of(grouping, columns, tuple(sets), frame, context.groups)]


def by_grouping(written: Sequence[VaryingOf]) -> tuple[VaryingBy, ...]:
    parts: dict[frozenset[str], list[VaryingOf]] = {}
    for part in written:
        parts.setdefault(frozenset(variable.name for variable in part.grouping), []).append(part)
    return tuple(VaryingBy(alike[0].node, tuple(alike)) for alike in parts.values())


def alike_to_noise(terms: Sequence[Term], frame: ModelFrame) -> list[str]:
    """Notes on groupings that have a level for each row. Known errors do tell the two apart."""
    return [
        f"Each {term.name!r} has one row, so the rows can't tell its sd from the noise scale. "
        "Unless that is known, leave the term out."
        for term in terms
        if isinstance(term, Varying)
        if len(term.grouping.levels) == len(frame.weights) and SE not in frame.data.rows.known
    ]


def _apart_from_the_intercept(variable: Learnt) -> Learnt:
    """A varying term knows its intercept by that name."""
    if isinstance(variable, Number) and variable.label == "intercept":
        return replace(variable, label="`intercept`")
    return variable
