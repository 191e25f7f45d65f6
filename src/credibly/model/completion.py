"""Complete the training rows, by drawing each column's missing cells in turn.

Cells are proposed from the other inputs, and chosen by the likelihood of the model that is fitted:
substantive-model-compatible fully conditional specification (Bartlett et al. 2015). Where there is
no such model, the target is one more predictor, as in chained equations (van Buuren 2018).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from credibly.matrices import partial_z, standardised
from credibly.model.covariates import (
    BIN_SHARES,
    FARTHEST,
    Margin,
    OddsRatioModel,
    bins_of,
    scores_within,
)
from credibly.model.gaps import Gap, gaps_of, group_sums, groupings_of, is_nested
from credibly.model.imputation import MOST_PREDICTORS, ImputedColumn
from credibly.runtime import progress, require_memory
from credibly.tables.encoded import SE, TRIALS
from credibly.tables.training import Training

# Of a gap's (units, candidates, places) cells and their log prior weights, it chooses one for each
# unit. The first candidate is the unit's present value.
Choose = Callable[[Gap, np.ndarray, np.ndarray], np.ndarray]

SWEEPS = 3  # between tables, where several columns have gaps
CANDIDATES, LATTICE = 16, 6  # of a Gibbs step among proposals, and of one along a lattice
LATTICE_STEPS = np.log(0.02), np.log(0.6)  # the range of their logarithm, in normal scores
MOST_SLOPES = 240  # of one column's model
TIGHT = 0.8  # the R² beyond which bins are too coarse for a number, so its residual is modelled
EVIDENT = 3.0  # the z at which a curve in a predictor is taken on
MOST_COPIES = 5000
NUMBER_SDS, LEVEL_SD = np.array([3.0, 1.0, 2.0]), 2.0  # of the priors of slopes, for each feature
QUANTILES = (np.arange(20) + 0.5) / 20


def imputations(
    data: Training,
    columns: tuple[ImputedColumn, ...],
    outcome: np.ndarray,
    rng: np.random.Generator,
) -> Iterator[Training]:
    """Completions of the training rows, without end, that need no fitted model.

    The (rows, k) `outcome` stands for the target. Without it, effects would be biased towards none.
    """
    completion = Completion(data, columns, outcome, rng)
    while True:
        yield completion.as_given()
        for _ in range(SWEEPS if len(completion.gaps) > 1 else 1):
            completion.sweep()


class Completion:
    """The state of a Markov chain over the missing cells. It starts from chained equations."""

    def __init__(
        self,
        data: Training,
        columns: tuple[ImputedColumn, ...],
        outcome: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        count, width = data.rows.values.shape
        require_memory(48 * count * width, f"Imputing {width:,} columns on {count:,} rows")
        groupings = groupings_of(data.encoding, data.rows)
        self.given, self.found, self.rng = data, gaps_of(data.rows, groupings), rng
        copies = _copies(data, self.found)
        rows, self.firsts = np.arange(count).repeat(copies), np.cumsum(copies) - copies
        self.data = replace(data, rows=replace(data.rows, unknowns=()))
        if len(rows) > count:
            weights = (data.copies / copies)[rows]
            self.data = replace(self.data.take(rows), weights=weights, target=data.target)
        self.values = np.array(self.data.rows.dense())
        self.groupings = [groups.take(rows) for groups in groupings]
        gaps = [gap.take(rows) for gap in self.found]
        for gap in gaps:
            self._fill(gap)
        self.gaps = [gap for gap in gaps if gap.unknown.any()]
        self.columns = {int(column.places[0]): column for column in columns}
        self.knots = _score_knots(self.values, columns)
        self.curvable = [j for j in self.knots if len(np.unique(self.values[:1000, j])) > 2]
        self.condition(outcome[rows])
        self.sweep()
        if len(self.gaps) > 1:  # each was first regressed on the others' random values
            self.sweep()
            self.condition(outcome[rows])
            self.sweep()

    def condition(self, outcome: np.ndarray | None = None) -> None:
        """Model each column afresh. Without `outcome`, sweeps need a likelihood to `choose` by."""
        self._chains = []
        for gap in self.gaps:
            column = self.columns[int(gap.columns[0])]
            kind = NumberChain if column.shares is None else LevelChain
            self._chains.append(kind(self, gap, column, outcome))

    def sweep(self, choose: Choose | None = None) -> None:
        progress("Imputing")
        for chain in self._chains:
            chain.step(choose)

    def table(self) -> Training:
        """A row that stands for several may be split, since each copy has cells of its own."""
        return replace(self.data, rows=replace(self.data.rows, values=self.values.copy()))

    def as_given(self) -> Training:
        """With the rows and the weights that were given."""
        rows = replace(self.given.rows, values=self.values[self.firsts], unknowns=())
        return replace(self.given, rows=rows)

    def _fill(self, gap: Gap) -> None:
        """With the value of the row's group if it has one, and otherwise with any that was seen."""
        seen, units = np.flatnonzero(~gap.missing), gap.units
        donors = self.rng.choice(seen, units.max() + 1)
        donors[units[seen]] = seen
        self.values[:, gap.columns] = self.values[np.ix_(donors[units], gap.columns)]


class Regressors:
    """What predicts one gap's cells: the target, the means of the groups, what is known of each
    row, the other encoded columns, and as `curves` a number's normal score or its square."""

    def __init__(
        self,
        chain: "ColumnChain",
        cells: np.ndarray,
        outcome: np.ndarray | None,
        tested: int | None,
    ) -> None:
        """As many columns as the units can bear, the most correlated with the (units, k) `cells`
        first; and any curve that is evident in the first so many `tested` of those."""
        self.completion, self.gap, seen = chain.completion, chain.gap, chain.seen
        self.always, cells = self._of_target_and_groups(cells, outcome), standardised(cells[seen])
        room = min(MOST_PREDICTORS, int(max(chain.weights[seen].sum(), seen.sum())) // 4)
        places = np.setdiff1d(np.arange(self.completion.values.shape[1]), self.gap.columns)
        others = standardised(self.gap.unit_means(self.completion.values[:, places])[seen])
        strength = np.abs(cells.T @ others).max(axis=0, initial=0).round(9)
        chosen = np.argsort(-strength, kind="stable")[: min(room, np.count_nonzero(others.any(0)))]
        self.places = np.sort(places[chosen])
        curves = [(j, k) for j in self.places if j in self.completion.curvable for k in (1, 2)]
        bent = self.gap.unit_means(self._powers(curves))[seen]
        z = partial_z(cells[:, :tested], standardised(bent), others[:, chosen])
        self.curves = [curves[j] for j in np.argsort(-z)[: min(np.sum(z > EVIDENT), room // 4)]]
        w = self._unscaled()
        # An indicator counts in its step, since its sd would give a rare one a wild prior.
        is_indicator = ((w == w.min(axis=0)) | (w == w.max(axis=0))).all(axis=0)
        unit = np.where(is_indicator, np.ptp(w, axis=0) / 2, w.std(axis=0))
        self.centre, self.unit = w.mean(axis=0), np.where(unit > 0, unit, np.inf)

    def matrix(self) -> np.ndarray:
        """(units, 1 + regressors), standardised."""
        w = (self._unscaled() - self.centre) / self.unit
        return np.column_stack([np.ones(len(w)), w])

    def _unscaled(self) -> np.ndarray:
        rows, values = self.completion.data.rows, self.completion.values
        known = [np.log1p(rows.known[TRIALS])] if TRIALS in rows.known else []
        known += [np.log(rows.known[SE])] if SE in rows.known else []
        known += [] if rows.exposure is None else [rows.offset]
        by_row = np.column_stack([values[:, self.places], *known, self._powers(self.curves)])
        return np.hstack([self.gap.unit_means(by_row), self.always])

    def _powers(self, curves: list[tuple[int, int]]) -> np.ndarray:
        """A curve is a number's place, and the power of its score."""
        values, knots = self.completion.values, self.completion.knots
        scores = (np.interp(values[:, j], *knots[j]) ** power for j, power in curves)
        return np.column_stack([values[:, :0], *scores])

    def _of_target_and_groups(self, cells: np.ndarray, outcome: np.ndarray | None) -> np.ndarray:
        gap, count = self.gap, len(cells)
        columns = [np.empty((count, 0)) if outcome is None else gap.unit_means(outcome)]
        for groups in self.completion.groupings:
            if groups.codes.max() < count - 1 and is_nested(gap.units, groups.codes):
                codes = groups.codes[gap.first_rows]
                columns.append(_means_of_others(columns[0], codes, np.ones(count, bool)))
                columns.append(_means_of_others(cells[:, :CANDIDATES], codes, ~gap.unknown))
        return np.hstack(columns)


class ColumnChain(ABC):
    """The missing cells of one column. Its units are rows, or the groups that it belongs to."""

    levels: np.ndarray  # of each unit, as the model knows them
    regressors: Regressors

    def __init__(
        self, completion: Completion, gap: Gap, column: ImputedColumn, outcome: np.ndarray | None
    ) -> None:
        self.completion, self.gap, self.column, self.rng = completion, gap, column, completion.rng
        self.unknown, self.seen = np.flatnonzero(gap.unknown), ~gap.unknown
        # Without the target, the cells that were seen are no fair sample. So all units teach it.
        self.teaching = slice(None) if outcome is None else self.seen
        weights = completion.data.weights if gap.owner is None else None
        self.weights = np.ones(len(self.seen)) if weights is None else weights
        self.model = self._modelled(completion.values[np.ix_(gap.first_rows, gap.columns)], outcome)
        # If no other column has gaps, the regressors never change.
        self._w = self.regressors.matrix() if len(completion.gaps) == 1 else None

    @abstractmethod
    def _modelled(self, cells: np.ndarray, outcome: np.ndarray | None) -> OddsRatioModel:
        """It also sets the `levels` and the `regressors`."""

    @abstractmethod
    def _drawn(self, w: np.ndarray, choose: Choose | None) -> np.ndarray:
        """The (unknown units, places) cells."""

    def step(self, choose: Choose | None) -> None:
        cells = self._drawn(self.regressors.matrix() if self._w is None else self._w, choose)
        rows = self.gap.unknown_rows
        at = np.searchsorted(self.unknown, self.gap.units[rows])
        self.completion.values[np.ix_(rows, self.gap.columns)] = cells[at]

    def _proposed(self, w: np.ndarray, choose: Choose | None) -> tuple[np.ndarray, np.ndarray]:
        """For each unknown unit: candidate levels, and the log chance of every level. A choice
        among those and the present level is a Gibbs step (iterated SIR)."""
        units, rng = self.teaching, self.rng
        parameters = self.model.drawn(w[units], self.levels[units], self.weights[units], rng)
        log_chances = self.model.log_chances(w[self.unknown], parameters)
        return _drawn_levels(log_chances, CANDIDATES if choose else 1, rng), log_chances


class LevelChain(ColumnChain):
    """Of a category, or of a number with few values."""

    def _modelled(self, cells: np.ndarray, outcome: np.ndarray | None) -> OddsRatioModel:
        seen, values = self.seen, self.column.values
        # A value that one row alone has is rounded among the choices.
        self.levels = cells.argmax(axis=1) if values is None else np.abs(cells - values).argmin(1)
        self.regressors = Regressors(self, cells, outcome, tested=None)
        w, count = self.regressors.matrix(), len(self.column.choices)
        features = _contrasts(self.levels[seen], w[seen], count)
        shares = np.bincount(self.levels[seen], self.weights[seen], count) + 0.5
        return OddsRatioModel(shares, features, np.full(features.shape[1], LEVEL_SD), w.shape[1])

    def _drawn(self, w: np.ndarray, choose: Choose | None) -> np.ndarray:
        levels, log_chances = self._proposed(w, choose)
        present, count = self.levels[self.unknown], log_chances.shape[1]
        if choose:
            levels[:, 0], log_prior = present, np.zeros(levels.shape)
            if count <= CANDIDATES:
                levels = (present[:, None] + np.arange(count)) % count
                log_prior = np.take_along_axis(log_chances, levels, 1)
            levels = _picked(levels, choose(self.gap, self.column.choices[levels], log_prior))
        self.levels[self.unknown] = levels[:, 0]
        return self.column.choices[levels[:, 0]]


class NumberChain(ColumnChain):
    """Its levels are bins of its normal score; or of its residual's, if it has `slopes`."""

    def _modelled(self, cells: np.ndarray, outcome: np.ndarray | None) -> OddsRatioModel:
        self.cells, self.slopes = np.log(cells[:, 0]) if self.column.logged else cells[:, 0], None
        self._take_margin(self.cells)
        # Its spread follows from the slopes of its location, so only that is tested for curves.
        features = self.margin.features()[self.levels, :2]
        self.regressors = Regressors(self, features, outcome, tested=1)
        w = self.regressors.matrix()
        x, y = w[self.seen], self.cells[self.seen]
        slopes = np.linalg.lstsq(x, y, rcond=1e-9)[0]
        left = np.var(y - x @ slopes) * len(y) / max(len(y) - len(slopes), 1)
        if len(y) > 2 * len(slopes) and left < (1 - TIGHT) * np.var(y):
            self.slopes = slopes
            self._take_margin(self.cells - w @ slopes)
        return OddsRatioModel(BIN_SHARES, self.margin.features(), NUMBER_SDS, w.shape[1])

    def _take_margin(self, cells: np.ndarray) -> None:
        self.margin = Margin.of(cells[self.seen], self.weights[self.seen])
        self.scores = self.margin.score(cells, self.rng)
        self.levels = bins_of(self.scores)

    def _drawn(self, w: np.ndarray, choose: Choose | None) -> np.ndarray:
        margin, column, rng, shift = self.margin, self.column, self.rng, 0.0
        if self.slopes is not None:
            self.scores = margin.score(self.cells - w @ self.slopes, rng)
            self.levels, shift = bins_of(self.scores), w[self.unknown, None] @ self.slopes

        def cells_at(scores: np.ndarray) -> np.ndarray:
            cells = (margin.value(scores) + shift).clip(column.low, column.high)
            return (np.exp(cells) if column.logged else cells)[..., None]

        bins, log_chances = self._proposed(w, choose)
        scores = scores_within(bins, rng)
        if choose:
            scores[:, 0] = self.scores[self.unknown]
            scores = _picked(scores, choose(self.gap, cells_at(scores), np.zeros(scores.shape)))
            # Where the target all but fixes a cell, proposals seldom come near it. So a second
            # Gibbs step is along a lattice of random spacing and offset, through the present score.
            offset = rng.integers(LATTICE, size=scores.shape)
            steps = (np.arange(LATTICE) + offset) % LATTICE - offset
            scores = scores + steps * np.exp(rng.uniform(*LATTICE_STEPS, scores.shape))
            tilts = log_chances - np.log(BIN_SHARES)
            log_prior = np.take_along_axis(tilts, bins_of(scores), 1) - scores**2 / 2
            log_prior[np.abs(scores) > FARTHEST] = -np.inf
            scores = _picked(scores, choose(self.gap, cells_at(scores), log_prior))
        self.scores[self.unknown], self.levels[self.unknown] = scores[:, 0], bins_of(scores[:, 0])
        self.cells[self.unknown] = (margin.value(scores) + shift)[:, 0]
        return cells_at(scores)[:, 0]


def _score_knots(
    values: np.ndarray, columns: tuple[ImputedColumn, ...]
) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    """By each number's place: its quantiles, and their normal scores. Tied quantiles share a
    score, so that a score is a function of the cell."""
    knots = {}
    for place in (int(c.places[0]) for c in columns if c.shares is None or c.values is not None):
        distinct, run = np.unique(np.quantile(values[:, place], QUANTILES), return_inverse=True)
        knots[place] = distinct, np.bincount(run, ndtri(QUANTILES)) / np.bincount(run)
    return knots


def _copies(data: Training, gaps: list[Gap]) -> np.ndarray:
    """Into how many rows each is split. One draw for all of a row's copies would be far noisier."""
    incomplete = np.any([np.zeros(len(data.y)), *(g.missing for g in gaps if not g.owner)], axis=0)
    most = max(MOST_COPIES // max(incomplete.sum(), 1), 1)
    return np.where(incomplete, np.rint(data.copies).clip(1, most), 1).astype(int)


def _contrasts(levels: np.ndarray, w: np.ndarray, count: int) -> np.ndarray:
    """(count, rank) features of a category. If all its contrasts would have too many slopes, those
    in which the levels differ most, as in a stereotype model (Anderson 1984)."""
    rank = min(count - 1, max(MOST_SLOPES // w.shape[1], 1))
    sums = np.zeros((count, w.shape[1]))
    np.add.at(sums, levels, w - w.mean(axis=0))
    means = sums / (np.bincount(levels, minlength=count)[:, None] + 5)  # a rare level says little
    contrasts = np.linalg.svd(np.eye(count) - 1 / count)[0][:, : count - 1]
    leading = np.linalg.svd(contrasts.T @ means)[0][:, :rank]
    return contrasts @ leading * max(count / 4 / max(rank, 1), 1) ** 0.5


def _means_of_others(values: np.ndarray, codes: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """For each unit, that of the others in its group that were `seen`, shrunk if they are few."""
    values = (values - values[seen].mean(axis=0)) * seen[:, None]
    others = np.bincount(codes, seen)[codes] - seen
    return (group_sums(values, codes)[codes] - values) / (others[:, None] + 0.5)


def _drawn_levels(log_chances: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """(units, count). Each unit's distribution function is moved up by 1, for a single search."""
    units, levels = log_chances.shape
    starts = np.arange(units)[:, None]
    below = np.cumsum(np.exp(log_chances), axis=1).clip(max=1) + starts
    places = np.searchsorted(below.ravel(), rng.random((units, count)) + starts, "right")
    return (places - levels * starts).clip(0, levels - 1)


def _picked(candidates: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return candidates[np.arange(len(chosen)), chosen][:, None]
