"""How well a model predicted each of some rows, beside a baseline that ignores the inputs."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np

from credibly.assess.baseline import baseline_params
from credibly.assess.survival import FollowUp
from credibly.matrices import as_dense
from credibly.model.families import Family, Numeric
from credibly.model.families.horizon import Horizon
from credibly.model.families.negative_binomial import PHI, NegativeBinomial
from credibly.posterior.base import Posterior
from credibly.posterior.blocks import Blocks
from credibly.posterior.classes import ClassMixture
from credibly.posterior.fit import Fit
from credibly.posterior.guessed import unsure
from credibly.posterior.mixtures import DrawMixture, Mixture, randomised_pit
from credibly.posterior.student import StudentMixture
from credibly.tables.columns import CategoryColumn, NumberColumn
from credibly.tables.encoded import ENTRY, WIDTH, Encoded
from credibly.tables.targets import Target
from credibly.tables.training import Training

# The targets to which a continuous model is to give a probability: F(y + ½) − F(y − ½) beside a
# count model, and F(0) beside a hurdle.
Binned = Literal["whole numbers", "zeros"] | None

CRPS_DRAWS = 400
MOST_COLUMNS, MOST_SEGMENTED = 60, 200_000


@dataclass(frozen=True)
class Scored:
    """One entry a row. For classes, `mean` holds (rows, classes) probabilities."""

    y: np.ndarray
    weights: np.ndarray
    log_density: np.ndarray
    mean: np.ndarray
    pit: np.ndarray  # the predictive distribution function at y; NaN for classes
    crps: np.ndarray  # for classes, the Brier score
    # (rows, 3): the chances of a target below 0, of one of 0, and of one above 1. They are NaN
    # where the rows have such targets on that side, or are classes.
    edges: np.ndarray
    censored: np.ndarray  # a mask
    columns: dict[str, np.ndarray]  # the inputs, by which rows fall into segments
    follow_up: np.ndarray  # (rows, 4): the fields of a `FollowUp`
    lasting: np.ndarray  # (rows, 3): the chance to pass the horizon, its origin and its end; or NaN

    @classmethod
    def joined(cls, parts: list["Scored"]) -> "Scored":
        names = [field.name for field in fields(cls) if field.name != "columns"]
        arrays = {name: np.concatenate([getattr(p, name) for p in parts]) for name in names}
        shared = [name for name in parts[0].columns if all(name in p.columns for p in parts)]
        columns = {name: np.concatenate([p.columns[name] for p in parts]) for name in shared}
        return cls(**arrays, columns=columns)

    @property
    def errors(self) -> np.ndarray:
        """NaN for a censored row, and so on average: the rows that were seen are no fair sample."""
        return np.where(self.censored, np.nan, self.y - self.mean)

    def average(self, values: np.ndarray) -> float:
        with np.errstate(invalid="ignore"):
            return float(np.average(values, weights=self.weights))


def score(posterior: Any, data: Training, n_jobs: int | None = -1) -> Scored:
    """The scores of the rows `data`, under anything that has `predictive`, `width` and `family`."""
    plain, censored = isinstance(posterior, Baseline), data.rows.censoring.any()
    positive = not (plain or censored) and data.y.min() >= 0
    bounded, horizon = (positive, positive and data.y.max() <= 1), posterior.family.horizon

    def part(block: Any, span: slice) -> np.ndarray:
        y, rng = data.y[span], np.random.default_rng(span.start)
        if isinstance(block, ClassMixture):
            return _of_classes(block, y)
        return _of_numbers(block, y, data.rows.take(span), rng, bounded, horizon)

    blocks = Blocks(data.rows, posterior.predictive, max(posterior.width, CRPS_DRAWS), n_jobs)
    table = blocks.map(part)
    mean = table[:, 7] if data.target.classes is None else table[:, 7:]
    weights = np.ones(len(data.y)) if data.weights is None else data.weights
    restricts = posterior.family.is_restricted  # so that its mean is not that of y
    ends = (horizon.origin, horizon.until) if horizon else (np.nan, np.nan)
    return Scored(
        data.y,
        weights,
        table[:, 0],
        mean,
        table[:, 1],
        table[:, 2],
        table[:, 3:6],
        (data.rows.censoring != 0) | (data.rows.known.get(ENTRY, 0) > 0) | restricts,
        {} if plain else _columns(data),
        np.column_stack(FollowUp.of(data)),
        np.column_stack([table[:, 6], np.tile(ends, (len(table), 1))]),
    )


def _columns(data: Training) -> dict[str, np.ndarray]:
    """Numbers, with NaN where missing; and categories, as text."""
    by_name, start, rows = {}, 0, data.rows
    missing = {unknown.source: unknown.rows for unknown in (*rows.unknowns, *rows.filled_in)}
    for column in data.encoding.columns[:MOST_COLUMNS] if len(rows) <= MOST_SEGMENTED else ():
        names = [feature.level for feature in column.features if feature.role != "missing"]
        cells, start = rows.values[:, start : start + len(names)], start + len(column.features)
        if isinstance(column, NumberColumn) and column.kind != "date":
            by_name[column.name] = np.where(
                missing.get(column.name, False), np.nan, as_dense(cells)[:, 0]
            )
        elif isinstance(column, CategoryColumn) and names:
            codes = np.where(
                np.ravel(as_dense(cells.max(axis=1))) == 1, np.ravel(cells.argmax(axis=1)), -1
            )
            by_name[column.name] = np.array([*names, None], dtype=object)[codes]
    return by_name


def log_scores(
    posterior: Posterior, data: Training, n_jobs: int | None, binned: Binned = None
) -> np.ndarray:
    """The log scores alone, which cost far less."""

    def part(block: Any, span: slice) -> np.ndarray:
        y = data.y[span]
        if isinstance(block, ClassMixture):
            return np.log(block.mean()[np.arange(len(y)), y])
        side = data.rows.censoring[span]
        return log_score(y, block.logpdf(y), lambda shift: block.cdf(y + shift), binned, side)

    return Blocks(data.rows, posterior.predictive, posterior.width, n_jobs).map(part)


def log_score(
    y: np.ndarray,
    log_density: np.ndarray,
    cdf: Callable[[float], np.ndarray],
    binned: Binned,
    side: Any = 0,
) -> np.ndarray:
    """`cdf` takes the step from y. A row that is censored on some `side` has no end there."""
    if not binned:
        return log_density
    if binned == "zeros":
        return np.where((y == 0) & (side == 0), np.log(cdf(0).clip(1e-300)), log_density)
    mass = np.where(side > 0, 1, cdf(0.5)) - np.where(side < 0, 0, cdf(-0.5))
    # Where the difference is lost to rounding, the density stands in for it.
    return np.where(mass > 1e-11, np.log(mass.clip(1e-11)), log_density.clip(max=np.log(1e-11)))


def _of_classes(block: ClassMixture, y: np.ndarray) -> np.ndarray:
    mean = block.mean()
    right = mean[np.arange(len(y)), y]
    # Halved for two classes, to be the usual squared error of one probability.
    brier = ((mean**2).sum(axis=1) - 2 * right + 1) / (2 if mean.shape[1] == 2 else 1)
    return np.column_stack(
        [np.log(right), np.full(len(y), np.nan), brier, np.full((len(y), 4), np.nan), mean]
    )


def _of_numbers(
    block: Mixture,
    y: np.ndarray,
    rows: Encoded,
    rng: np.random.Generator,
    bounded: tuple[bool, bool],
    horizon: Horizon | None,
) -> np.ndarray:
    log_density, edges = block.logpdf(y), np.full((3, len(y)), np.nan)
    side, cdf = rows.censoring, block.cdf(y + rows.known.get(WIDTH, 0))
    if ENTRY in rows.known:
        before = np.where(rows.known[ENTRY] > 0, block.cdf(rows.known[ENTRY]), 0)
        cdf = (cdf - before) / (1 - before).clip(1e-12)
    # An interval is spread below its upper end.
    pit = randomised_pit(cdf, log_density, block.atoms(y), np.where(rows.is_open, side, -side), rng)
    lasting = np.full(len(y), np.nan)
    if horizon:
        first, last = (1 - block.cdf(0 * y + time) for time in (horizon.origin, horizon.until))
        lasting = last / (first.clip(1e-12) if horizon.origin else 1)
    if bounded[0]:
        at_most = block.cdf(0 * y)
        edges[:2] = (0 * y, at_most) if np.all(block.atoms(0 * y)) else (at_most, 0 * y)
    if bounded[1]:
        edges[2] = 1 - block.cdf(0 * y + 1)
    picks = (np.arange(CRPS_DRAWS)[:, None] + rng.random((CRPS_DRAWS, len(y)))) / CRPS_DRAWS
    draws = np.sort(block.sample(rng, picks) - y, axis=0)
    # CRPS = E|Y − y| − ½·E|Y − Y′|, and sorted draws give the second term as one sum.
    ranks = 2 * np.arange(CRPS_DRAWS) - CRPS_DRAWS + 1
    with np.errstate(invalid="ignore", over="ignore"):
        crps = np.abs(draws).mean(axis=0) - ranks @ draws / (CRPS_DRAWS * (CRPS_DRAWS - 1))
    crps = np.where((side != 0) | (rows.known.get(ENTRY, 0) > 0), np.nan, crps)
    return np.column_stack([log_density, pit, crps, *edges, lasting, block.mean()])


@dataclass(frozen=True)
class Baseline:
    """Ignores the inputs: the classes' shares, one rate of counts, the target's moments, or for any
    other kind of target the same family."""

    target: Target
    family: Family
    guessed: bool = False
    width = 1

    @classmethod
    def of(cls, fit: Fit, data: Training) -> "Baseline":
        """A file of version 1 kept nothing of the exposure, so there `data` gives the rate."""
        forgotten = fit.target.exposed is None and data.target.exposed is not None
        return cls(data.target if forgotten else fit.target, fit.family, fit.posterior.guessed)

    def predictive(self, rows: Encoded) -> Any:
        mixture = self._mixture(rows)
        return unsure(mixture, self.family, self.target) if self.guessed else mixture

    def _mixture(self, rows: Encoded) -> Any:
        target, ones = self.target, np.ones((len(rows), 1))
        if target.class_weights is not None:
            shares = (target.class_weights + 0.5) / (target.class_weights + 0.5).sum()
            return ClassMixture(np.log(ones * shares)[:, :, None])
        if target.baseline and isinstance(self.family, Numeric):
            return DrawMixture(self.family, baseline_params(self.family, target.baseline, rows))
        if self.family.counts:
            exposure, scatter = 1.0, target.variance  # that is the mean of (y − rate·e)²/e
            if target.exposed is not None:
                exposure, square = target.exposed
                scatter = square - target.mean**2 / exposure
            rate = (target.mean + 0.5 / target.weight) / exposure
            shape = rate**2 * exposure / max(scatter - rate, 1e-6 * rate)
            eta = np.log(rate) + rows.offset[:, None]
            return DrawMixture(NegativeBinomial(), {"eta": eta, PHI: shape})
        df = max(target.weight - 1, 1)
        variance = max(target.variance, (1e-14 * target.mean) ** 2, 1e-200) * target.weight / df
        model = variance / target.weight * ones
        return StudentMixture(target.mean * ones, model, np.array([variance]), np.ones(1), df)


def sum_and_error(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The weighted sum of pointwise scores, and its standard error over samples of rows."""
    with np.errstate(invalid="ignore"):  # without noise, scores are infinite
        rows, total = weights.sum(), float(values @ weights)
        squares = (values - total / rows) ** 2 @ weights
    return total, float(np.sqrt(squares * rows / (rows - 1))) if rows > 1 else np.nan


def serial_correlation(scored: Scored, order: np.ndarray) -> float:
    """The lag-1 correlation of the errors of rows that are neighbours in the table, if it is real.

    `order` holds each scored row's position. It is 0 unless four standard errors from 0.
    """
    if scored.mean.ndim == 2:
        return 0.0  # tables are often sorted by class, which alone makes neighbours' errors alike
    by_position = np.argsort(order, kind="stable")
    y, errors = scored.y[by_position], scored.pit[by_position] - scored.pit.mean()
    steps = np.diff(y)
    near = np.flatnonzero(np.diff(order[by_position]) == 1)
    if len(near) < 30 or (steps >= 0).all() or (steps <= 0).all() or not errors.any():
        return 0.0
    correlation = float(np.mean(errors[near] * errors[near + 1]) / np.mean(errors**2))
    return min(correlation, 1.0) if correlation > max(0.3, 4 / np.sqrt(len(near))) else 0.0
