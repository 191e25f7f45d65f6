"""The sandwich variance of the working regression, with its corrections for small samples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import chdtri

from credibly.assess.robust.dependence import Units
from credibly.assess.robust.gathering import Gathered, Sample, UnitSums, members
from credibly.assess.robust.scores import say_of
from credibly.matrices import row_roots
from credibly.posterior.correction import Inverse, Meat, Sandwich

FALSE_ALARM = 0.04  # of the test for a dependence, on a table that has none
MODELLED_FALSE_ALARM = (
    0.25  # where the user named the groups, so that effects may well vary by them
)
MOST_LOOKS = 10  # columns that the test allows for
MATTERS = 1.15  # the ratio of two variances: a 90% interval by the smaller covers 87.5%
ENOUGH_DF = 10  # for a narrower interval to be believed
LEAST_LEVERAGE = 0.02  # of a unit whose residuals are corrected for it
ROUNDS = 5


@dataclass(frozen=True)
class Regression:
    """The working regression on a sample. Arrays of (rows, outputs, coefficients) are in units of
    each row's own noise, so that their products sum to the information."""

    gathered: Gathered
    sample: Sample
    learns_noise: bool
    is_flexible: bool  # whether the model is, so that it may have followed the noise a long way
    net: np.ndarray | None = None  # the columns, less what groups can take up of them
    earlier: Sandwich | None = None  # of the rows before an update

    @cached_property
    def counted(self) -> np.ndarray:
        return self.sample.weights * self.sample.stands_for

    @cached_property
    def counted_in_squares(self) -> np.ndarray:
        """k copies of a row add k squares, and a survey's weight k adds k² of one."""
        return self.counted * self.sample.weights / self.sample.copies

    @cached_property
    def plain(self) -> np.ndarray:
        return self._in_noise_units(self.sample.columns)

    @cached_property
    def columns(self) -> np.ndarray:
        return self.plain if self.net is None else self._in_noise_units(self.net)

    @cached_property
    def added_information(self) -> np.ndarray:
        information = _products(self.columns, self.plain, self.counted)
        return (information + information.T) / 2

    @cached_property
    def totals(self) -> Sandwich:
        """With the earlier rows, and as yet without a meat."""
        new = Sandwich(
            self.gathered.score, self.added_information, (), self.gathered.rows, self.learns_noise
        )
        if (old := self.earlier) is None:
            return new
        sums = {
            name: getattr(new, name) + getattr(old, name)
            for name in ("score", "information", "rows")
        }
        return replace(new, **sums)

    @property
    def inverse(self) -> Inverse:
        return self.totals.inverse

    @cached_property
    def influence(self) -> np.ndarray:
        """How far a unit of each row's noise moves each coefficient."""
        return _times(self.columns, self.inverse.matrix)

    @cached_property
    def leverage(self) -> np.ndarray:
        """Of one observation: in the working regression, or in the model if that is more."""
        sample, outputs = self.sample, self.columns.shape[1]
        working = np.vecdot(self.influence, self.columns).sum(axis=1) / outputs
        in_model = 0 if self.is_flexible else sample.leverage
        return (np.maximum(working, in_model) * sample.weights / sample.copies).clip(0, 1)

    @cached_property
    def residuals(self) -> np.ndarray:
        """(rows, outputs): Pearson's, after the step."""
        roots, score = self.roots, self.sample.score
        size = (roots**2).sum(axis=1).clip(1e-300)  # its columns are orthogonal
        return (score[:, None] @ roots)[:, 0] / size - self.columns @ self.totals.step

    @cached_property
    def dispersion(self) -> float:
        """The residuals' variance over the model's, as if one more row had agreed with that."""
        counted = self.sample.copies * self.sample.stands_for
        squares = counted @ (self.say * self.residuals**2).mean(axis=1)
        return float((squares + 1) / (counted * self.say.mean(axis=1) @ (1 - self.leverage) + 1))

    @cached_property
    def say(self) -> np.ndarray:
        """(rows, outputs)."""
        return say_of((self.roots**2).sum(axis=1), self.counted)

    @cached_property
    def contributions(self) -> np.ndarray:
        """(rows, coefficients): each row's score, after the step."""
        return (self.residuals[:, None] @ self.columns)[:, 0]

    def without(self, rows: np.ndarray) -> "Regression":
        """A mask of the sample's."""
        fitted = (self.columns[rows] @ self.totals.step)[:, None] @ self.columns[rows]
        score = self.gathered.score - self.counted[rows] @ (self.contributions[rows] + fitted[:, 0])
        gathered = Gathered(score, self.gathered.rows - self.sample.copies[rows].sum(), (), ())
        net = None if self.net is None else self.net[~rows]
        return Regression(
            gathered, self.sample.take(~rows), self.learns_noise, self.is_flexible, net
        )

    def sandwich(self, units: Sequence[Units]) -> Sandwich:
        rows, dependent = self._of_rows, []
        for index, (kind, sums) in enumerate(zip(units, self.gathered.by_unit, strict=True)):
            meat = self._of_units(kind, sums, self.sample.units[:, index], len(units))
            dependent += [meat] if meat else []
        meats = dependent if dependent and dependent[0].kind == "declared" else [rows, *dependent]
        if self.is_flexible:
            # Residuals over 1 − h are about those of held-out rows. The step is better without
            # that factor, since the model's own effect has taken up what it followed.
            kept = 1 - self.sample.leverage.mean()
            meats = [replace(meat, matrix=meat.matrix / kept**2) for meat in meats]
        if self.earlier is not None:
            meats = self._with_earlier(meats)
        meats = [replace(meat, matrix=(meat.matrix + meat.matrix.T) / 2) for meat in meats]
        sandwich = replace(self.totals, meats=tuple(meats))
        vars(sandwich)["inverse"] = self.inverse  # which is costly
        return sandwich

    @cached_property
    def roots(self) -> np.ndarray:
        information = self.sample.information
        return (
            np.sqrt(information.clip(0)) if information.shape[1] == 1 else row_roots(information.T)
        )

    def _in_noise_units(self, columns: np.ndarray) -> np.ndarray:
        crossed = self.roots.swapaxes(1, 2)[..., None] * columns[:, None, None]
        return crossed.reshape(*crossed.shape[:2], -1)

    @cached_property
    def _shares(self) -> np.ndarray:
        """(rows, coefficients): of each coefficient's variance under the model."""
        squares = (self.influence**2).sum(axis=1) * self.counted_in_squares[:, None]
        whole = np.maximum(self.inverse.matrix.diagonal(), squares.sum(axis=0))
        return squares / whole.clip(1e-300)

    @cached_property
    def _of_rows(self) -> Meat:
        """A squared residual has the mean 1 − h of the noise variance. (1 + h) times it, plus h²
        times the model's variance, is then unbiased, and leans on the model where h is near 1."""
        h, counted, sample = self.leverage, self.counted_in_squares, self.sample
        scores = self.contributions[:, None]
        matrix = _products(scores, scores, counted * (1 + h))
        modelled = counted * h**2 * self.dispersion
        if self.net is not None:  # the groups' share of the variance is taken from the model
            matrix, modelled = matrix + self.added_information, modelled - self.counted
        if (near := np.abs(modelled) > 1e-6 * counted).any():
            matrix += _products(self.columns[near], self.columns[near], modelled[near])
        inverse_df = ((1 + h) ** 2 * (1 - h) / sample.copies) @ self._shares**2
        if self.learns_noise:
            spare = max(self.totals.rows - self.inverse.rank, 1)
            inverse_df += (1 - (1 - h**2 @ self._shares) ** 2) / spare
        return Meat(matrix, inverse_df, np.ones(len(matrix), bool))

    def _of_units(
        self, units: Units, sums: UnitSums, labels: np.ndarray, looks: int
    ) -> Meat | None:
        """None if they make no difference that is beyond chance."""
        distinct, member = members(labels)
        fitted = (self.plain @ self.totals.step)[:, None] @ self.columns
        scores = sums.scores.copy()
        scores[np.searchsorted(sums.labels, distinct)] -= (member * self.counted) @ fitted[:, 0]
        sizes = ((member * self.counted) @ np.abs(self.influence).sum(axis=1)) ** 2
        shares = sizes / sizes.sum(axis=0).clip(1e-300)
        # After Bell & McCaffrey (2002): one of two equal arms costs each unit twice its share.
        inverse_df = (shares**2 / (1 - (2 * shares).clip(max=0.5))).sum(axis=0)
        if len(distinct) < len(sums.labels):  # the sample has too few rows of each to tell
            inverse_df = np.minimum(inverse_df, 3 / len(sums.labels))
        bread, rows = self.inverse.matrix, self._of_rows
        by_rows = np.vecdot(bread @ rows.matrix, bread).clip(1e-300)
        ratio = ((scores @ bread) ** 2).sum(axis=0) / by_rows
        applies, is_hint = np.ones(len(ratio), bool), False
        if units.kind != "declared":
            df = 1 / inverse_df.clip(1e-6, 1)
            chance = FALSE_ALARM / looks / min(len(ratio), MOST_LOOKS)
            expected = self._expected_ratio(units, member)
            applies = ratio > np.maximum(chdtri(df, chance) / df, MATTERS)
            applies |= (expected > MATTERS) | ((expected < 1 / MATTERS) & (df > ENOUGH_DF))
            applies &= units.may_concern(expected) & (self.inverse.scale > 0)
            if self.net is not None:  # the model already has the groups' usual share
                applies &= ratio > 1
            is_hint = not applies.any()
            if units.is_modelled:
                applies |= ratio > np.maximum(chdtri(df, MODELLED_FALSE_ALARM) / df, MATTERS)
            if not applies.any():
                return None
        matrix = self._with_leverage(scores.T @ scores, member)
        return Meat(matrix, inverse_df, applies, units.kind, units.column, is_hint)

    def _expected_ratio(self, units: Units, member: sparse.csr_array) -> np.ndarray:
        """Of each coefficient's variance to that of independent rows, by the correlation that the
        residuals showed: Moulton's (1986) factor for groups, and an AR(1)'s along time."""
        if not units.correlation:
            return np.ones(self.columns.shape[2])
        loadings = self.influence[:, 0] * self.counted[:, None]
        squares = (loadings**2).sum(axis=0)
        whole = ((1 / self.sample.stands_for) @ loadings**2).clip(1e-300)
        if units.order is None:
            return (
                1 + units.correlation * (((member @ loadings) ** 2).sum(axis=0) - squares) / whole
            )
        by_time = members(units.order[self.sample.places])[1] @ loadings
        sizes = (by_time**2).sum(axis=0).clip(1e-300)
        lagged = (units.correlation * np.vecdot(by_time[1:].T, by_time[:-1].T) / sizes).clip(
            0, 0.98
        )
        return (1 + lagged) / (1 - lagged)

    def _with_leverage(self, matrix: np.ndarray, member: sparse.csr_array) -> np.ndarray:
        """The fit takes A·δ out of a unit's summed score, where A is that unit's information. So
        A·V·A is added for each, and V found again, as a stand-in for CR2 (Bell & McCaffrey 2002).
        Where a unit has a coefficient of its own, that keeps the variance of independent rows."""
        roots, size = np.sqrt(self.counted)[:, None, None], len(matrix)
        working = np.vecdot(self.influence, self.columns).sum(axis=1) * self.counted
        left, right = [], []
        for unit in np.flatnonzero(member @ working > LEAST_LEVERAGE):
            rows = member.indices[member.indptr[unit] : member.indptr[unit + 1]]
            pair = [
                (columns[rows] * roots[rows]).reshape(-1, size)
                for columns in (self.columns, self.plain)
            ]
            if len(pair[0]) > size:
                pair = [np.eye(size), pair[0].T @ pair[1]]
            left.append(pair[0])
            right.append(pair[1])
        if not left:
            return matrix
        bread, meat = self.inverse.matrix, self._of_rows.matrix
        ends, lefts, rights = (
            np.cumsum([len(part) for part in left])[:-1],
            np.vstack(left),
            np.vstack(right),
        )
        moved = rights @ bread
        for _ in range(ROUNDS):
            parts = zip(np.split(moved @ meat, ends), np.split(moved, ends), left, strict=True)
            meat = matrix + lefts.T @ np.vstack(
                [a @ b.T @ unit_columns for a, b, unit_columns in parts]
            )
        return meat

    def _with_earlier(self, meats: list[Meat]) -> list[Meat]:
        """Where one side found no such dependence, its rows count as independent. Mere hints are
        dropped, since an update can't follow groups."""
        assert self.earlier is not None
        old, new = (
            {(m.kind, m.column): m for m in side if not m.is_hint}
            for side in (self.earlier.meats, meats)
        )
        bread = self.inverse.matrix
        share = np.vecdot(bread @ self.earlier.information, bread) / bread.diagonal().clip(1e-300)
        joined = []
        for key, like in (old | new).items():
            before, after = old.get(key, self.earlier.meats[0]), new.get(key, meats[0])
            weight = (1 - share) ** 2 if after.kind != "rows" else 1  # rows' shares are of all
            inverse_df = share**2 * before.inverse_df + weight * after.inverse_df
            applies = np.any([side[key].applies for side in (old, new) if key in side], axis=0)
            matrix = before.matrix + after.matrix
            joined.append(replace(like, matrix=matrix, inverse_df=inverse_df, applies=applies))
        return joined


def over_imputations(each: Sequence[Sandwich], is_pooled: bool) -> Sandwich:
    """By Rubin's (1987) rules. The dependences are those of the first.

    A posterior that `is_pooled` over them already has the variance between them, and from more.
    """
    first, count = each[0], len(each)
    if count == 1:
        return first
    information = np.mean([sandwich.information for sandwich in each], axis=0)
    steps = np.array([sandwich.step for sandwich in each])
    between = (1 - is_pooled + 1 / count) * np.atleast_2d(np.cov(steps, rowvar=False))
    missing = between.diagonal() / (between + first.inverse.matrix).diagonal().clip(1e-300)
    meats = []
    for meat in first.meats:
        alike = [
            m.matrix
            for sandwich in each
            for m in sandwich.meats
            if (m.kind, m.column) == (meat.kind, meat.column)
        ]
        inverse_df = (1 - missing) * meat.inverse_df + missing**2 / (count - 1)
        meats.append(replace(meat, matrix=np.mean(alike, axis=0), inverse_df=inverse_df))
    score = information @ steps.mean(axis=0)
    return replace(first, score=score, information=information, meats=(*meats,), between=between)


def _products(left: np.ndarray, right: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Σ weight·leftᵀ·right, over the rows of two (rows, k, coefficients) arrays."""
    size = left.shape[2]
    return (left * weights[:, None, None]).reshape(-1, size).T @ right.reshape(-1, size)


def _times(columns: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return (columns.reshape(-1, len(matrix)) @ matrix).reshape(columns.shape)
