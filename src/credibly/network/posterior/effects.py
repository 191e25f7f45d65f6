"""What each input does to a network's prediction, averaged over the training rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from credibly.network.model.function import affine
from credibly.network.posterior.draws import Effects, NetworkPosterior
from credibly.network.posterior.warped import warped_mean
from credibly.posterior.base import evenly_in_chains, mixture_of
from credibly.questions.contrasts import Contrast, Varied, contrasts_of, varies
from credibly.runtime import progress, single_threaded_blas, thread_map
from credibly.tables.columns import CategoryColumn, NumberColumn
from credibly.tables.encoded import Encoded
from credibly.tables.encoding import Encoding

_DRAWS = 160
_GROUP = 10
_NUDGE = 2e-3  # of a number's range
_MOST_ROWS, _FEWEST_ROWS = 256, 16
_CELLS = 8192  # rows × columns for each group of draws


def network_effects(
    posterior: NetworkPosterior,
    rows: Encoded,
    weights: np.ndarray,
    encoding: Encoding,
    classes: np.ndarray | None,
    rng: np.random.Generator,
    n_jobs: int | None,
    rough: bool = False,
) -> Effects:
    """For each encoded column of the training rows: the model's own effect, by the contrasts of
    `credibly.effects` and for one trial or unit of exposure; and its importance, which is a table
    column's share of the squared change in the network's output when it is shuffled.

    Each group of draws sees its own sample of rows, so that sampling widens the interval and does
    not shift it. `rough` takes one group and no effects, which is enough to widen predictions by.
    """
    features, contrasts = encoding.features, {} if rough else _contrasts(encoding, rows)
    each = max(1, _GROUP // posterior.chains) if rough else max(8, _DRAWS // posterior.chains)
    draws = evenly_in_chains(posterior.chains, posterior.size, each * posterior.chains).ravel()
    groups = np.array_split(draws, -(-len(draws) // _GROUP))
    size = min(len(rows), int(np.clip(_CELLS // len(features), _FEWEST_ROWS, _MOST_ROWS)))
    samples = [rng.choice(len(rows), size, replace=False) for _ in groups]

    def of_group(index: int) -> tuple[np.ndarray, np.ndarray]:
        progress("Measuring effects", index / len(groups))
        probe = _Probe(posterior, groups[index], encoding, rows, weights, samples[index])
        return probe.effects(contrasts), probe.changes()

    with single_threaded_blas:
        effects, changes = zip(*thread_map(of_group, range(len(groups)), n_jobs), strict=True)
    effect, change = np.concatenate(effects), np.mean(changes, axis=0)
    for j, feature in enumerate(features):  # a constant column has none
        if np.isnan(effect[0, j, 0]) and encoding.places[feature.source].start == j:
            effect[:, j] = 0
    moved = np.abs(effect.mean(axis=0)).argmax(axis=1)
    total = sum({f.source: part for f, part in zip(features, change, strict=True)}.values())
    return Effects(
        tuple(feature.name for feature in features),
        effect[:, np.arange(len(features)), moved].reshape(posterior.chains, -1, len(features)),
        change / total if total > 0 else change,
        np.sqrt(change / 2),
        tuple(str(c) for c in classes[moved]) if classes is not None and len(classes) > 2 else (),
    )


class Scenarios(NamedTuple):
    """A contrast, as the encoded columns that it changes in some of the training rows."""

    place: slice
    before: Callable[[np.ndarray], np.ndarray]
    after: Callable[[np.ndarray], np.ndarray]
    per: float
    known: np.ndarray  # a mask of the rows that it applies to


def _contrasts(encoding: Encoding, rows: Encoded) -> dict[int, Scenarios]:
    """By the encoded column that each is about. A category's reference is compared with itself."""
    found = {}
    for column in (c for c in encoding.columns if isinstance(c, Varied) and varies(c)):
        place, contrasts = encoding.places[column.name], contrasts_of(encoding, rows, column)
        if isinstance(column, CategoryColumn):
            levels = [feature.level for feature in column.features]
            reference, *others = dict.fromkeys(v for own in contrasts for v in own.values or ())
            level = partial(_level, np.eye(len(levels)))
            for other in (reference, *others):
                before, after = (partial(level, levels.index(own)) for own in (reference, other))
                found[place.start + levels.index(other)] = Scenarios(
                    place, before, after, 1.0, np.ones(len(rows), bool)
                )
        elif isinstance(column, NumberColumn):
            (contrast,) = contrasts
            if contrast.is_slope:  # over a nudge that single precision can tell
                step = _NUDGE * (column.high - column.low)
                contrast = replace(
                    contrast,
                    step=min(step, 0.5) if column.cycles else step,
                    centred=not column.cycles,
                )
            before, after = (
                partial(_changed, contrast, side, encoding, rows, place) for side in (0, 1)
            )
            found[place.start] = Scenarios(
                place, before, after, contrast.per, contrast.applies(encoding, rows)
            )
    return found


def _level(indicators: np.ndarray, level: int, _: np.ndarray) -> np.ndarray:
    return indicators[[level]]


def _changed(
    contrast: Contrast, side: int, encoding: Encoding, rows: Encoded, place: slice, some: np.ndarray
) -> np.ndarray:
    return contrast.scenario(side, encoding, rows.take(some)).dense()[:, place]


class _Probe:
    """A few draws on a few rows, whose columns can be changed cheaply."""

    def __init__(
        self,
        posterior: NetworkPosterior,
        draws: np.ndarray,
        encoding: Encoding,
        rows: Encoded,
        weights: np.ndarray,
        places: np.ndarray,
    ) -> None:
        self.posterior, self.draws, self.encoding = posterior, draws, encoding
        self.places, self.rows = places, rows.take(places)
        self.shares = weights[places] / weights[places].sum()
        self.scaling = posterior.model.scaling
        self.first, *self.rest = posterior.layers_of(draws)
        self.x = self.scaling.inputs(self.rows.dense()).astype(np.float32)
        self.summed = affine(self.first, self.x)
        self.outputs = posterior.onward(self.summed, self.rest)

    def changes(self) -> np.ndarray:
        """For each encoded column, the mean squared change when its source is shuffled."""
        changes = np.zeros(len(self.encoding.features))
        means = self.posterior.model.structure.means
        for place in (own for own in self.encoding.places.values() if own.stop > own.start):
            shuffled = self._with(place, np.roll(self.rows.dense()[:, place], 1, axis=0))
            change = (shuffled - self.outputs)[:, :means].mean(axis=0)
            changes[place] = np.mean(change**2 @ self.shares)
        return changes

    def effects(self, contrasts: dict[int, Scenarios]) -> np.ndarray:
        """(draws, encoded columns, targets). It is NaN for a column that no contrast is about."""
        shape = len(self.draws), len(self.encoding.features), self.posterior.family.outputs
        effects, befores = np.full(shape, np.nan), {}
        for index, (place, before, after, per, known) in contrasts.items():
            if place.start not in befores:
                befores = {place.start: self._expected(self._with(place, before(self.places)))}
            change = self._expected(self._with(place, after(self.places))) - befores[place.start]
            shares = self.shares * known[self.places]
            effects[:, index] = change @ shares / max(shares.sum(), 1e-300) / per
        return effects

    def _with(self, columns: slice, values: np.ndarray) -> np.ndarray:
        """The outputs, (draws, outputs, rows), with `values` in those columns."""
        places, inputs = self.scaling.inputs_from(values, np.r_[columns])
        change, weights = inputs.T.astype(np.float32) - self.x[places], self.first[..., places]
        added = weights * change if len(places) == 1 else weights @ change
        return self.posterior.onward(self.summed + added, self.rest)

    def _expected(self, outputs: np.ndarray) -> np.ndarray:
        """(draws, targets, rows) in the user's units; the targets are classes, if more than two."""
        posterior, warp = self.posterior, self.posterior.model.warp
        one = float(posterior.family.has_trials)  # one trial, or the log of one unit of exposure
        p = posterior.params(outputs.astype(float).transpose(2, 1, 0), one, self.draws)
        mixture = mixture_of(posterior.family, p)
        if posterior.model.structure.classifies:
            return mixture.probabilities[:, -posterior.family.outputs :].transpose(2, 1, 0)
        if warp.knots:
            return warped_mean(warp, mixture.params, posterior.nodes[:, self.draws]).T[:, None]
        return warp.target(mixture.means).T[:, None]
