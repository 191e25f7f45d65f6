"""What each input does to a network's prediction, averaged over the training rows."""

from collections.abc import Sequence

import numpy as np

from credibly.network.model.function import affine
from credibly.network.posterior.draws import Effects, NetworkPosterior
from credibly.network.posterior.warped import warped_mean
from credibly.posterior.base import mixture_of
from credibly.runtime import progress, single_threaded_blas, thread_map
from credibly.tables.columns import Feature

_DRAWS = 160
_GROUP = 10
_MOST_ROWS, _FEWEST_ROWS = 256, 16
_CELLS = 8192  # rows × columns for each group of draws


def network_effects(
    posterior: NetworkPosterior,
    values: np.ndarray,
    weights: np.ndarray,
    features: Sequence[Feature],
    classes: np.ndarray | None,
    rng: np.random.Generator,
    n_jobs: int | None,
    rough: bool = False,
) -> Effects:
    """The effect and importance of each column of the encoded training rows `values`.

    An effect is the mean change in the expected target (a probability; a rate per unit exposure):
    for a number, per unit, across one sd around each row; for yes or no, between the two; for a
    level, on giving it to every row. Importance is a table column's share of the squared change in
    the network's output when columns are shuffled one at a time.

    Each group of draws sees its own sample of rows, so that sampling widens the interval and does
    not shift it. `rough` takes one group, which is enough to widen predictions by.
    """
    length = posterior.size // posterior.chains
    each = max(1, _GROUP // posterior.chains) if rough else max(8, _DRAWS // posterior.chains)
    kept = np.linspace(0, length - 1, min(length, each)).astype(int)
    draws = (length * np.arange(posterior.chains)[:, None] + kept).ravel()
    groups = np.array_split(draws, -(-len(draws) // _GROUP))
    size = min(len(values), int(np.clip(_CELLS // len(features), _FEWEST_ROWS, _MOST_ROWS)))
    samples = [rng.choice(len(values), size, replace=False) for _ in groups]

    def of_group(index: int) -> tuple[np.ndarray, np.ndarray]:
        progress("Measuring effects", index / len(groups))
        probe = _Probe(posterior, groups[index], values[samples[index]], weights[samples[index]])
        return probe.measure(features)

    with single_threaded_blas:
        effects, changes = zip(*thread_map(of_group, range(len(groups)), n_jobs), strict=True)
    effect, change = np.concatenate(effects), np.mean(changes, axis=0)
    moved = np.abs(effect.mean(axis=0)).argmax(axis=1)
    total = sum({f.source: part for f, part in zip(features, change, strict=True)}.values())
    return Effects(
        tuple(feature.name for feature in features),
        effect[:, np.arange(len(features)), moved].reshape(posterior.chains, len(kept), -1),
        change / total if total > 0 else change,
        np.sqrt(change / 2),
        tuple(str(c) for c in classes[moved]) if classes is not None and len(classes) > 2 else (),
    )


class _Probe:
    """A few draws on a few rows, whose columns can be changed cheaply."""

    def __init__(
        self,
        posterior: NetworkPosterior,
        draws: np.ndarray,
        values: np.ndarray,
        weights: np.ndarray,
    ) -> None:
        self.posterior, self.draws, self.values = posterior, draws, values
        self.shares = weights / weights.sum()
        self.scaling = posterior.model.scaling
        self.first, *self.rest = posterior.layers_of(draws)
        self.x = self.scaling.inputs(values).astype(np.float32)
        self.summed = affine(self.first, self.x)
        self.outputs = posterior.onward(self.summed, self.rest)
        self.usual = self._expected(self.outputs)

    def measure(self, features: Sequence[Feature]) -> tuple[np.ndarray, np.ndarray]:
        """Effects, (draws, columns, targets), and each column's source's change when shuffled."""
        sources: dict[str, list[int]] = {}
        for index, feature in enumerate(features):
            sources.setdefault(feature.source, []).append(index)
        effects = np.zeros((len(self.draws), len(features), self.usual.shape[1]))
        changes = np.zeros(len(features))
        means = self.outputs.shape[1] - self.posterior.model.structure.varying_noise
        for members in sources.values():
            columns = np.array(members)
            shuffled = self._with(columns, np.roll(self.values[:, columns], 1, axis=0))
            change = (shuffled - self.outputs)[:, :means].mean(axis=0)
            changes[columns] = np.mean(change**2 @ self.shares)
            categorical = any(features[index].role == "level" for index in members)
            for index in members:
                if categorical:
                    level = self._expected(self._with(columns, (columns == index)[None] * 1.0))
                    effects[:, index] = (level - self.usual) @ self.shares
                else:
                    effects[:, index] = self._slope(index, features[index].role)
        return effects, changes

    def _slope(self, index: int, role: str) -> np.ndarray | float:
        low, high, column = self.scaling.low[index], self.scaling.high[index], np.array([index])
        if low == high:
            return 0.0
        step = np.inf if role in ("boolean", "missing") else self.scaling.sd[index] / 2
        below, above = (np.clip(self.values[:, column] + s, low, high) for s in (-step, step))
        change = self._expected(self._with(column, above)) - self._expected(
            self._with(column, below)
        )
        return change @ self.shares / max((above - below)[:, 0] @ self.shares, 1e-300)

    def _with(self, columns: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The outputs, (draws, outputs, rows), with `values` in those columns."""
        places, inputs = self.scaling.inputs_from(values, columns)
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
