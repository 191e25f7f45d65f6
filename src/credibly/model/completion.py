"""Complete the training rows, by drawing each column's missing cells in turn.

Cells are proposed from the other inputs, and chosen by the likelihood of the model that is fitted:
substantive-model-compatible fully conditional specification (Bartlett et al. 2015). Where there is
no such model, the target is one more predictor, as in chained equations (van Buuren 2018).
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from credibly.model import covariates
from credibly.model.covariates import BIN_SHARES, Margin, OddsRatioModel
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
        self.predictors = Predictors(self.data, self.values, columns)
        self.condition(outcome[rows])
        self.sweep()
        if len(self.gaps) > 1:  # each was first regressed on the others' random values
            self.sweep()
            self.condition(outcome[rows])
            self.sweep()

    def condition(self, outcome: np.ndarray | None = None) -> None:
        """Model each column afresh. Without `outcome`, sweeps need a likelihood to `choose` by."""
        self._chains = [ColumnChain(self, gap, outcome) for gap in self.gaps]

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


class Predictors:
    """What may predict a missing cell: the other encoded columns and what is known of each row;
    and as `curves`, each number's normal score and its square."""

    def __init__(self, data: Training, values: np.ndarray, columns: tuple[ImputedColumn, ...]):
        rows, self.values = data.rows, values
        known = [np.log1p(rows.known[TRIALS])] if TRIALS in rows.known else []
        known += [np.log(rows.known[SE])] if SE in rows.known else []
        known += [] if rows.exposure is None else [rows.offset]
        self.known = np.reshape(known, (-1, len(values))).T
        numbers = [int(c.places[0]) for c in columns if c.shares is None or c.values is not None]
        self.numbers = np.array([j for j in numbers if len(np.unique(values[:1000, j])) > 2], int)
        # Tied quantiles share a score, so that a score is a function of the cell.
        self.knots = {}
        for place, cells in zip(
            numbers, np.quantile(values[:, numbers], QUANTILES, 0).T, strict=True
        ):
            distinct, run = np.unique(cells, return_inverse=True)
            self.knots[place] = distinct, np.bincount(run, ndtri(QUANTILES)) / np.bincount(run)

    def of(self, places: np.ndarray, curves: np.ndarray) -> np.ndarray:
        """`curves` are (k, 2): a number's place, and the power of its score."""
        scores = (np.interp(self.values[:, j], *self.knots[j]) ** power for j, power in curves)
        return np.column_stack([self.values[:, places], self.known, *scores])


class ColumnChain:
    """The missing cells of one column. Its units are rows, or the groups that it belongs to."""

    def __init__(self, completion: Completion, gap: Gap, outcome: np.ndarray | None) -> None:
        self.completion, self.gap, self.rng = completion, gap, completion.rng
        self.column = column = completion.columns[int(gap.columns[0])]
        self.unknown, self.rows = np.flatnonzero(gap.unknown), gap.unknown_rows
        self.seen = seen = ~gap.unknown
        # Without the target, the cells that were seen are no fair sample. So all units teach it.
        self.teaching = slice(None) if outcome is None else seen
        weights = completion.data.weights if gap.owner is None else None
        self.weights = np.ones(len(seen)) if weights is None else weights
        first_rows = np.unique(gap.units, return_index=True)[1]
        cells = completion.values[np.ix_(first_rows, gap.columns)]
        self.cells = np.log(cells[:, 0]) if column.logged else cells[:, 0]
        self.margin: Margin | None = None
        self.model: OddsRatioModel
        self.centre: np.ndarray | float = 0.0  # of the predictors
        self.unit: np.ndarray | float = 1.0
        self.slopes: np.ndarray | None = None  # on the predictors, if its residual is modelled
        if column.shares is None:
            self._take_margin(self.cells)
        else:
            # A value that one row alone has is rounded among the choices.
            self.levels = cells.argmax(axis=1)
            if column.values is not None:
                self.levels = np.abs(cells - column.values).argmin(axis=1)
        own = cells if self.margin is None else self.margin.features()[self.levels, :2]
        self._choose_predictors(own, first_rows, outcome)
        w = self._predictors()
        if column.shares is None:
            self._take_residuals_if_tight(w)
            assert self.margin is not None
            self.model = OddsRatioModel(BIN_SHARES, self.margin.features(), NUMBER_SDS, w.shape[1])
        else:
            features = _contrasts(self.levels[seen], w[seen], len(column.shares))
            sds = np.full(features.shape[1], LEVEL_SD)
            shares = np.bincount(self.levels[seen], self.weights[seen], len(features)) + 0.5
            self.model = OddsRatioModel(shares, features, sds, w.shape[1])
        self._w = w if len(completion.gaps) == 1 else None  # which then never change

    def step(self, choose: Choose | None) -> None:
        w, unknown, rng = self._predictors() if self._w is None else self._w, self.unknown, self.rng
        shift = 0.0
        if self.margin and self.slopes is not None:
            self.scores = self.margin.score(self.cells - w @ self.slopes, rng)
            self.levels, shift = covariates.bins_of(self.scores), w[unknown, None] @ self.slopes
        some = self.teaching
        parameters = self.model.drawn(w[some], self.levels[some], self.weights[some], rng)
        log_chances = self.model.log_chances(w[unknown], parameters)
        levels = _drawn_levels(log_chances, CANDIDATES if choose else 1, rng)
        if self.margin is None:
            cells = self._step_levels(levels, log_chances, choose)
        else:
            cells = self._step_numbers(levels, log_chances, shift, choose)
        at = np.searchsorted(unknown, self.gap.units[self.rows])
        self.completion.values[np.ix_(self.rows, self.gap.columns)] = cells[at]

    def _step_levels(
        self, levels: np.ndarray, log_chances: np.ndarray, choose: Choose | None
    ) -> np.ndarray:
        """A choice among proposals and the present level is a Gibbs step (iterated SIR)."""
        present, count = self.levels[self.unknown], log_chances.shape[1]
        if choose:
            levels[:, 0], log_prior = present, np.zeros(levels.shape)
            if count <= CANDIDATES:
                levels = (present[:, None] + np.arange(count)) % count
                log_prior = np.take_along_axis(log_chances, levels, 1)
            levels = _picked(levels, choose(self.gap, self.column.choices[levels], log_prior))
        self.levels[self.unknown] = levels[:, 0]
        return self.column.choices[levels[:, 0]]

    def _step_numbers(
        self,
        bins: np.ndarray,
        log_chances: np.ndarray,
        shift: np.ndarray | float,
        choose: Choose | None,
    ) -> np.ndarray:
        margin, column, rng = self.margin, self.column, self.rng
        assert margin is not None

        def cells_at(scores: np.ndarray) -> np.ndarray:
            cells = (margin.value(scores) + shift).clip(column.low, column.high)
            return (np.exp(cells) if column.logged else cells)[..., None]

        scores = covariates.scores_within(bins, rng)
        if choose:
            scores[:, 0] = self.scores[self.unknown]
            scores = _picked(scores, choose(self.gap, cells_at(scores), np.zeros(scores.shape)))
            # Where the target all but fixes a cell, proposals seldom come near it. So a second
            # Gibbs step is along a lattice of random spacing and offset, through the present score.
            offset = rng.integers(LATTICE, size=scores.shape)
            steps = (np.arange(LATTICE) + offset) % LATTICE - offset
            scores = scores + steps * np.exp(rng.uniform(*LATTICE_STEPS, scores.shape))
            tilts = log_chances - np.log(BIN_SHARES)
            log_prior = np.take_along_axis(tilts, covariates.bins_of(scores), 1) - scores**2 / 2
            log_prior[np.abs(scores) > covariates.FARTHEST] = -np.inf
            scores = _picked(scores, choose(self.gap, cells_at(scores), log_prior))
        self.scores[self.unknown] = scores[:, 0]
        self.levels[self.unknown] = covariates.bins_of(scores[:, 0])
        self.cells[self.unknown] = (margin.value(scores) + shift)[:, 0]
        return cells_at(scores)[:, 0]

    def _take_margin(self, cells: np.ndarray) -> None:
        self.margin = Margin.of(cells[self.seen], self.weights[self.seen])
        self.scores = self.margin.score(cells, self.rng)
        self.levels = covariates.bins_of(self.scores)

    def _take_residuals_if_tight(self, w: np.ndarray) -> None:
        x, y = w[self.seen], self.cells[self.seen]
        slopes = np.linalg.lstsq(x, y, rcond=1e-9)[0]
        left = np.var(y - x @ slopes) * len(y) / max(len(y) - len(slopes), 1)
        if len(y) > 2 * len(slopes) and left < (1 - TIGHT) * np.var(y):
            self.slopes = slopes
            self._take_margin(self.cells - w @ slopes)

    def _choose_predictors(
        self, own: np.ndarray, first_rows: np.ndarray, outcome: np.ndarray | None
    ) -> None:
        """As many as the units can bear, the most correlated first; and any curve that is evident.
        `own` stands for the column's cells."""
        predictors, gap, seen = self.completion.predictors, self.gap, self.seen
        always = [np.empty((len(seen), 0))] if outcome is None else [self._of_units(outcome)]
        for groups in self.completion.groupings:
            if groups.codes.max() < len(seen) - 1 and is_nested(gap.units, groups.codes):
                codes = groups.codes[first_rows]
                if outcome is not None:
                    always.append(_means_of_others(always[0], codes, np.ones(len(seen), bool)))
                always.append(_means_of_others(own[:, :CANDIDATES], codes, seen))
        self.always, own = np.hstack(always), _standardised(own[seen])
        room = min(MOST_PREDICTORS, int(max(self.weights[seen].sum(), seen.sum())) // 4)
        places = np.setdiff1d(np.arange(predictors.values.shape[1]), gap.columns)
        others = _standardised(self._of_units(predictors.values[:, places])[seen])
        strength = np.abs(own.T @ others).max(axis=0, initial=0).round(9)
        chosen = np.argsort(-strength, kind="stable")[: min(room, np.count_nonzero(others.any(0)))]
        self.places = np.sort(places[chosen])
        numbers = np.intersect1d(predictors.numbers, self.places)
        curves = np.column_stack([numbers.repeat(2), np.resize([1, 2], 2 * len(numbers))])
        bent = self._of_units(predictors.of(places[:0], curves))[seen, predictors.known.shape[1] :]
        straight = np.column_stack([np.ones(len(own)), others[:, chosen]])
        own = own[:, :1] if self.margin else own  # a number's spread follows from its slopes
        both = np.hstack([own, _standardised(bent)])
        both = _standardised(both - straight @ np.linalg.lstsq(straight, both, rcond=1e-9)[0])
        z = (
            np.abs(both[:, : own.shape[1]].T @ both[:, own.shape[1] :]).max(axis=0)
            * len(own) ** 0.5
        )
        evident = np.argsort(-z)[: min(np.sum(z > EVIDENT), room // 4)]
        self.curves = curves[evident]
        w = self._predictors()[:, 1:]
        # An indicator counts in its step, since its sd would give a rare one a wild prior.
        is_indicator = ((w == w.min(axis=0)) | (w == w.max(axis=0))).all(axis=0)
        unit = np.where(is_indicator, np.ptp(w, axis=0) / 2, w.std(axis=0))
        self.centre, self.unit = w.mean(axis=0), np.where(unit > 0, unit, np.inf)

    def _predictors(self) -> np.ndarray:
        """(units, 1 + predictors), standardised."""
        w = self._of_units(self.completion.predictors.of(self.places, self.curves))
        w = (np.hstack([w, self.always]) - self.centre) / self.unit
        return np.column_stack([np.ones(len(w)), w])

    def _of_units(self, values: np.ndarray) -> np.ndarray:
        """The means of (rows, k) values."""
        owner = self.gap.owner
        if owner is None:
            return values
        return group_sums(values - values[0], owner.codes) / owner.sizes[:, None]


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
    return (
        contrasts
        @ np.linalg.svd(contrasts.T @ means)[0][:, :rank]
        * max(count / 4 / max(rank, 1), 1) ** 0.5
    )


def _means_of_others(values: np.ndarray, codes: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """For each unit, that of the others in its group that were `seen`, shrunk if they are few."""
    values = (values - values[seen].mean(axis=0)) * seen[:, None]
    others = np.bincount(codes, seen)[codes] - seen
    return (group_sums(values, codes)[codes] - values) / (others[:, None] + 0.5)


def _standardised(columns: np.ndarray) -> np.ndarray:
    """Centred, and of length 1; or 0, if they vary only by rounding."""
    centred = columns - columns.mean(axis=0)
    size = np.linalg.norm(centred, axis=0)
    return centred / np.where(
        size > 1e-12 * (np.linalg.norm(columns, axis=0) + 1e-140), size, np.inf
    )


def _drawn_levels(log_chances: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """(units, count). Each unit's distribution function is moved up by 1, for a single search."""
    units, levels = log_chances.shape
    starts = np.arange(units)[:, None]
    below = np.cumsum(np.exp(log_chances), axis=1).clip(max=1) + starts
    found = np.searchsorted(below.ravel(), rng.random((units, count)) + starts, "right")
    return (found - levels * starts).clip(0, levels - 1)


def _picked(candidates: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return candidates[np.arange(len(chosen)), chosen][:, None]
