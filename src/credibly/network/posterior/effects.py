"""What each input does to a network's prediction, averaged over the training rows."""

from dataclasses import replace

import numpy as np

from credibly.network.model.function import affine
from credibly.network.posterior.draws import InputEffects, NetworkPosterior
from credibly.network.posterior.warped import warped_mean
from credibly.posterior.base import evenly_in_chains, mixture_of
from credibly.questions.contrasts import Contrast, contrasts_of, varies
from credibly.runtime import progress, single_threaded_blas, thread_map
from credibly.tables.columns import CategoryColumn, NumberColumn
from credibly.tables.training import Training

_DRAWS, _GROUP = 160, 10  # in all, and for each sample of rows
_MOST_ROWS, _FEWEST_ROWS, _CELLS = 256, 16, 8192  # of a sample; its cells are rows × columns
_NUDGE = 2e-3  # of a number's range, which single precision can tell


def input_effects(
    posterior: NetworkPosterior,
    data: Training,
    rng: np.random.Generator,
    n_jobs: int | None,
    rough: bool,
) -> InputEffects:
    """For each encoded column: the model's own effect, by the contrasts of `credibly.effects` and
    for one trial or unit of exposure; and its importance, which is a table column's share of the
    squared change in the network's output when it is shuffled.

    Each group of draws sees its own sample of rows, so that sampling widens the interval and does
    not shift it. `rough` takes one group and no effects, which is enough to widen predictions by.
    """
    features, classes, chains = data.encoding.features, data.target.classes, posterior.chains
    contrasts = [] if rough else _contrasts(data)
    each = max(1, _GROUP // chains) if rough else max(8, _DRAWS // chains)
    draws = evenly_in_chains(chains, posterior.size, each * chains).ravel()
    groups = np.array_split(draws, -(-len(draws) // _GROUP))
    size = min(len(data.y), int(np.clip(_CELLS // len(features), _FEWEST_ROWS, _MOST_ROWS)))
    samples = [rng.choice(len(data.y), size, replace=False) for _ in groups]

    def of_group(index: int) -> tuple[np.ndarray, np.ndarray]:
        progress("Measuring effects", index / len(groups))
        probe = _Probe(posterior, groups[index], data.take(samples[index]))
        return probe.effects(contrasts), probe.changes()

    with single_threaded_blas:
        effects, changes = zip(*thread_map(of_group, range(len(groups)), n_jobs), strict=True)
    effect, change = np.concatenate(effects), np.mean(changes, axis=0)
    for j, feature in enumerate(features):  # a constant column has none
        if np.isnan(effect[0, j, 0]) and data.encoding.places[feature.source].start == j:
            effect[:, j] = 0
    moved = np.abs(effect.mean(axis=0)).argmax(axis=1)  # the class that each column moves most
    total = sum({f.source: part for f, part in zip(features, change, strict=True)}.values())
    return InputEffects(
        tuple(feature.name for feature in features),
        effect[:, np.arange(len(features)), moved].reshape(chains, -1, len(features)),
        change / total if total > 0 else change,
        np.sqrt(change / 2),
        tuple(str(c) for c in classes[moved]) if classes is not None and len(classes) > 2 else (),
    )


def _contrasts(data: Training) -> list[Contrast]:
    """One for each number, and for each level but a category's reference."""
    contrasts = []
    for column in data.encoding.columns:
        if not (isinstance(column, NumberColumn | CategoryColumn) and varies(column)):
            continue
        contrasts += contrasts_of(data.encoding, data.rows, column)
        if isinstance(column, NumberColumn) and contrasts[-1].is_slope:
            step = _NUDGE * (column.high - column.low)
            step = min(step, 0.5) if column.cycles else step
            contrasts[-1] = replace(contrasts[-1], step=step, centred=not column.cycles)
    return contrasts


class _Probe:
    """A few draws on a few rows. A changed column costs only its own share of the first layer."""

    def __init__(self, posterior: NetworkPosterior, draws: np.ndarray, data: Training) -> None:
        self.posterior, self.draws = posterior, draws
        self.encoding, self.rows = data.encoding, data.rows
        assert data.weights is not None
        self.shares = data.weights / data.weights.sum()
        self.first, *self.rest = posterior.layers_of(draws)
        self.x = posterior.model.scaling.inputs(self.rows.dense()).astype(np.float32)
        self.summed = affine(self.first, self.x)

    def changes(self) -> np.ndarray:
        """For each encoded column, the mean squared change when its source is shuffled."""
        changes, means = np.zeros(len(self.encoding.features)), self.posterior.model.structure.means
        outputs = self.posterior.onward(self.summed, self.rest)
        for place in self.encoding.places.values():
            if place.stop > place.start:
                shuffled = self._outputs(place, np.roll(self.rows.dense()[:, place], 1, axis=0))
                change = (shuffled - outputs)[:, :means].mean(axis=0)
                changes[place] = np.mean(change**2 @ self.shares)
        return changes

    def effects(self, contrasts: list[Contrast]) -> np.ndarray:
        """(draws, encoded columns, targets). It is NaN for a column that no contrast is about."""
        encoding, rows = self.encoding, self.rows
        shape = len(self.draws), len(encoding.features), self.posterior.family.outputs
        effects, name = np.full(shape, np.nan), None
        for contrast in contrasts:
            column, place = contrast.column, encoding.places[contrast.column.name]
            if isinstance(column, CategoryColumn):
                levels = [feature.level for feature in column.features]
                reference, index = map(levels.index, contrast.values or ())
                sides = [np.eye(1, len(levels), level) for level in (reference, index)]
            else:
                reference = index = 0
                sides = [contrast.scenario(s, encoding, rows).dense()[:, place] for s in (0, 1)]
            if column.name != name:  # a category's levels share their reference
                name, before = column.name, self._expected(place, sides[0])
                effects[:, place.start + reference] = 0
            change = self._expected(place, sides[1]) - before
            shares = self.shares * contrast.applies(encoding, rows)
            average = change @ shares / max(shares.sum(), 1e-300)
            effects[:, place.start + index] = average / contrast.per
        return effects

    def _outputs(self, columns: slice, values: np.ndarray) -> np.ndarray:
        """(draws, outputs, rows), with `values` in those columns."""
        places, inputs = self.posterior.model.scaling.inputs_from(values, np.r_[columns])
        change, weights = inputs.T.astype(np.float32) - self.x[places], self.first[..., places]
        added = weights * change if len(places) == 1 else weights @ change
        return self.posterior.onward(self.summed + added, self.rest)

    def _expected(self, columns: slice, values: np.ndarray) -> np.ndarray:
        """(draws, targets, rows) in the user's units; the targets are classes, if more than two."""
        posterior, warp = self.posterior, self.posterior.model.warp
        outputs = self._outputs(columns, values).astype(float).transpose(2, 1, 0)
        one = float(posterior.family.has_trials)  # one trial, or the log of one unit of exposure
        mixture = mixture_of(posterior.family, posterior.params(outputs, one, self.draws))
        if posterior.model.structure.classifies:
            return mixture.probabilities[:, -posterior.family.outputs :].transpose(2, 1, 0)
        if warp.knots:
            return warped_mean(warp, mixture.params, posterior.nodes[:, self.draws]).T[:, None]
        return warp.target(mixture.means).T[:, None]
