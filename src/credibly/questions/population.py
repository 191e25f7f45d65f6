"""The rows that a question is about, as each of a fit's models sees them."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from credibly.posterior.fit import Fit
from credibly.posterior.mixtures import Mixture
from credibly.questions.averages import Averager, pooled
from credibly.questions.contrasts import Contrast
from credibly.questions.scenarios import with_values
from credibly.tables.encoded import Encoded
from credibly.tables.encoding import Encoding
from credibly.tables.frames import Inputs
from credibly.tables.targets import row_weights

SAMPLED_ROWS, SAMPLED_DRAWS = 100, 200


class Part(NamedTuple):
    weight: float
    encoding: Encoding
    rows: Encoded
    averager: Averager


def outcomes_of(fit: Fit) -> list[Any]:
    """What the second axis of `Sampled.expected` runs over."""
    classes = fit.target.classes
    return [None] if classes is None else classes.tolist()[len(classes) == 2 :]


class Population:
    def __init__(self, fit: Fit, inputs: Inputs, weights: Any, settings: Mapping[str, Any]) -> None:
        self.fit, self.settings, self.outcomes = fit, settings, outcomes_of(fit)
        weights = row_weights(weights, inputs.labels)
        self.weights = np.ones(len(inputs)) if weights is None else weights
        self.seen = fit.encode(inputs)
        self.rows = with_values(fit.encoding, self.seen, settings)
        self.parts = [
            Part(
                weight,
                own.encoding,
                self.rows
                if own is fit
                else with_values(own.encoding, own.encode(inputs), settings),
                Averager(own.posterior.for_scenarios(), fit.spec.n_jobs),
            )
            for weight, own in fit.parts
        ]
        self._befores: dict[tuple[Any, ...], np.ndarray] = {}

    @property
    def groupings(self) -> list[str]:
        return [column.name for column in self.fit.encoding.groups]

    def averages(self, contrast: Contrast, members: np.ndarray) -> np.ndarray:
        """(2, outcomes, draws): over the rows `members`, before the change and after it."""
        key = (contrast.key(0), hash(members.tobytes()))
        if key not in self._befores:  # which the next contrast is likely to share
            self._befores = dict(list(self._befores.items())[-20:])
            self._befores[key] = self.average(contrast, 0, members)
        return np.stack([self._befores[key], self.average(contrast, 1, members)])

    def exact(self, contrast: Contrast, members: np.ndarray) -> Mixture | None:
        """The distribution of the average difference, where a single model knows it."""
        rows, weights = self.rows.take(members), self.weights[members]
        before, after = (contrast.scenario(side, self.fit.encoding, rows) for side in (0, 1))
        per = weights.sum() * (contrast.step if contrast.is_slope else 1)
        return self.fit.posterior.exact_difference(before, after, weights / per)

    def rough_slope(self, contrast: Contrast) -> float:
        """The summed sizes of the rows' slopes, under one draw of a single model."""
        (_, encoding, rows, averager), *_ = self.parts
        draw = averager.posterior.some_draws(np.zeros(1, int), None)
        rows = rows.take(np.flatnonzero(contrast.applies(encoding, rows)))
        before, after = (draw.expected(contrast.scenario(s, encoding, rows)) for s in (0, 1))
        return float(np.abs(after - before).sum() / contrast.step)

    def in_other_groups(self, contrast: Contrast, members: np.ndarray) -> np.ndarray | None:
        """`averages` over the groups' population. None if there are none, or some are named."""
        if not self._swapped or {contrast.column.name, *self.settings} & set(self.groupings):
            return None
        each = [
            [self.average(contrast, side, members, p) for side in (0, 1)] for p in self._swapped
        ]
        return np.mean(each, axis=0)

    def changes(self, contrast: Contrast, members: np.ndarray) -> np.ndarray:
        """(rows, outcomes, draws): what the contrast does to each of a sample of the `members`."""
        members, found = np.random.default_rng(0).permutation(members)[:SAMPLED_ROWS], []
        for _, encoding, rows, averager in self.parts:
            hand = averager.hands(-(-averager.posterior.size // SAMPLED_DRAWS))[0]
            some = rows.take(members).told_apart()
            before, after = (hand.expected(contrast.scenario(s, encoding, some)) for s in (0, 1))
            found.append((after - before) / (contrast.step if contrast.is_slope else 1))
        return pooled(found, [part.weight for part in self.parts])

    def average(
        self, contrast: Contrast, side: int, members: np.ndarray, parts: Sequence[Part] = ()
    ) -> np.ndarray:
        """(outcomes, draws): one side of `averages`."""
        parts = parts or self.parts
        found = [
            averager.expected(
                contrast.scenario(side, encoding, rows.take(members)), self.weights[members]
            )
            for _, encoding, rows, averager in parts
        ]
        return pooled(found, [part.weight for part in parts])

    @cached_property
    def _swapped(self) -> list[list[Part]]:
        """The `parts`, once for each set of other groups."""
        rng, n_jobs = np.random.default_rng(0), self.fit.spec.n_jobs
        each = [
            [part._replace(averager=Averager(other, n_jobs)) for other in others]
            for part in self.parts
            for others in [part.averager.posterior.in_other_groups(rng)]
        ]
        return [
            [own[turn] if own else part for part, own in zip(self.parts, each, strict=True)]
            for turn in range(max(map(len, each)) if self.groupings else 0)
        ]
