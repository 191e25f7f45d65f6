"""The rows that a question is about, as each of a fit's models sees them."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from credibly.model.parameters import LOG
from credibly.posterior.base import Posterior
from credibly.posterior.correction import Sandwich
from credibly.posterior.fit import Fit
from credibly.posterior.mixtures import Mixture
from credibly.posterior.working import range_of, sizes_of, tangents, without_indicators
from credibly.questions.averages import Averager, pooled
from credibly.questions.contrasts import Contrast
from credibly.questions.corrected import Averages, corrected
from credibly.questions.scenarios import size_column, with_values
from credibly.tables.encoded import Encoded
from credibly.tables.encoding import Encoding
from credibly.tables.frames import Inputs

SAMPLED_ROWS, SAMPLED_DRAWS = 100, 200
KEPT_SIDES = 40
GRADIENT_CELLS, FEWEST_GRADIENT_ROWS = 2 * 10**6, 2000


class Part(NamedTuple):
    weight: float
    encoding: Encoding
    rows: Encoded
    averagers: list[Averager]  # one for each set of groups
    own: Averager  # of the groups that were seen


class Side(NamedTuple):
    """The average prediction in one scenario."""

    draws: np.ndarray  # (outcomes, draws)
    centre: np.ndarray | None = None  # (outcomes,): that a correction starts from
    gradient: np.ndarray | None = None  # (outcomes, coefficients): by the working regression's step


def outcomes_of(fit: Fit) -> list[Any]:
    """What the second axis of `Sampled.expected` runs over."""
    classes = fit.target.classes
    return [None] if classes is None else classes.tolist()[len(classes) == 2 :]


class Population:
    def __init__(
        self,
        fit: Fit,
        inputs: Inputs,
        weights: np.ndarray | None,
        settings: Mapping[str, Any],
        is_corrected: bool,
        of_seen_groups: bool,
        by: Sequence[str] = (),
    ) -> None:
        # Of Auto's models, only those with groups know that those stand for others.
        fit = fit.grouped if fit.grouped.posterior.groupings() else fit
        self.fit, self.settings, self.outcomes = fit, settings, outcomes_of(fit)
        self.correction = fit.correction if is_corrected else None
        self.groupings = fit.posterior.grouping_columns()
        if not fit.has_steps:
            self.groupings |= {column.name for column in fit.encoding.groups}
        self.of_seen_groups = of_seen_groups or not {*settings, *by}.isdisjoint(self.groupings)
        self.seen = fit.encode(inputs)
        self.rows = self._set(fit.encoding, self.seen)
        self.weights = np.ones(len(inputs)) if weights is None else weights
        if (
            (size := size_column(fit.encoding))
            and size.name in settings
            and sizes_of(self.seen).any()
        ):
            self.weights = self.weights * sizes_of(self.seen)  # as its trials would, row by row
        rng, self.parts = np.random.default_rng(0), []
        for weight, own in fit.parts:
            rows = self.rows if own is fit else self._set(own.encoding, own.encode(inputs))
            seen = Averager(own.posterior.for_scenarios(), fit.spec.n_jobs)
            others = [Averager(p, fit.spec.n_jobs) for p in seen.posterior.in_other_groups(rng)]
            self.parts.append(Part(weight, own.encoding, rows, others or [seen], seen))
        self._kept: dict[tuple[Any, ...], Side] = {}

    def averages(
        self,
        contrast: Contrast,
        members: np.ndarray,
        sandwich: Sandwich | None,
        sides: Sequence[int] = (0, 1),
        ratio: bool = False,
    ) -> Averages:
        """Over the rows `members`, before the change and after it."""
        each = [self._side(contrast, side, members) for side in sides]
        draws = np.array([side.draws for side in each])
        if sandwich is None or self.correction is None:
            return Averages(draws)
        low, top = range_of(self.fit.leader[1].family)
        if self.fit.family.has_trials:
            top = np.average(
                sizes_of(self.fit.as_fitted(self.rows))[members], weights=self.weights[members]
            )
        return corrected(
            draws,
            np.array([side.centre for side in each]),
            np.array([side.gradient for side in each]),
            sandwich,
            (low, top),
            ratio=ratio,
            keeps_own_doubt=not self.correction.spans_model,
            of_seen_groups=self._is_of_seen_groups(contrast),
        )

    def exact(self, contrast: Contrast, members: np.ndarray) -> Mixture | None:
        """The distribution of the model's own average difference, where it knows that."""
        rows, weights = self.rows.take(members), self.weights[members]
        before, after = (contrast.scenario(side, self.fit.encoding, rows) for side in (0, 1))
        return self.fit.posterior.exact_difference(
            before, after, weights / weights.sum() / contrast.per
        )

    def rough_slope(self, contrast: Contrast) -> float:
        """The summed sizes of the rows' slopes, under one draw of a single model."""
        part = self.parts[0]
        draw = part.own.posterior.some_draws(np.zeros(1, int), None)
        rows = part.rows.take(np.flatnonzero(contrast.applies(part.encoding, part.rows)))
        before, after = (draw.expected(contrast.scenario(s, part.encoding, rows)) for s in (0, 1))
        return float(np.abs(after - before).sum() / contrast.step)

    def changes(self, contrast: Contrast, members: np.ndarray) -> np.ndarray:
        """(rows, outcomes, draws): what the contrast does to each of a sample of the `members`."""
        members, found = np.random.default_rng(0).permutation(members)[:SAMPLED_ROWS], []
        for _, encoding, rows, _, averager in self.parts:
            hand = averager.hands(-(-averager.posterior.size // SAMPLED_DRAWS))[0]
            some = rows.take(members).told_apart()
            before, after = (hand.expected(contrast.scenario(s, encoding, some)) for s in (0, 1))
            found.append((after - before) / contrast.per)
        return pooled(found, [part.weight for part in self.parts])

    def _set(self, encoding: Encoding, rows: Encoded) -> Encoded:
        if self.correction and not self.fit.has_steps:  # which fill gaps in their own way
            rows = without_indicators(encoding, rows)
        return with_values(encoding, rows, self.settings)

    def _is_of_seen_groups(self, contrast: Contrast) -> bool:
        return bool(self.groupings) and (
            self.of_seen_groups or contrast.column.name in self.groupings
        )

    def _side(self, contrast: Contrast, side: int, members: np.ndarray) -> Side:
        """The latest are kept, since the next contrast is likely to share one."""
        is_seen = self._is_of_seen_groups(contrast)
        key = (contrast.key(side), is_seen, hash(members.tobytes()))
        if (found := self._kept.pop(key, None)) is None:
            weights, each = self.weights[members], []
            scenarios = [
                contrast.scenario(side, p.encoding, p.rows.take(members)) for p in self.parts
            ]
            for part, rows in zip(self.parts, scenarios, strict=True):
                averagers = [part.own] if is_seen else part.averagers
                each.append(np.mean([own.expected(rows, weights) for own in averagers], axis=0))
            found = Side(pooled(each, [part.weight for part in self.parts]))
            if self.correction:
                rows = scenarios[0]
                if self.parts[0].encoding is not self.fit.encoding:
                    rows = contrast.scenario(side, self.fit.encoding, self.rows.take(members))
                found = self._with_gradient(found.draws, rows, scenarios, weights)
        self._kept = dict(list(self._kept.items())[-KEPT_SIDES:]) | {key: found}
        return found

    def _with_gradient(
        self, draws: np.ndarray, rows: Encoded, scenarios: list[Encoded], weights: np.ndarray
    ) -> Side:
        """`rows` are the scenario in the fit's own encoding, and `scenarios` in each part's."""
        assert self.correction is not None
        columns, family, count = (
            self.correction.columns,
            self.fit.leader[1].family,
            self.correction.draws,
        )
        most = max(GRADIENT_CELLS // max(columns.width, count), FEWEST_GRADIENT_ROWS)
        some = slice(None, None, 1 + len(rows) // most)
        shares, centre = weights[some] / weights[some].sum(), draws.mean(axis=-1)
        rows, means = self.fit.as_fitted(rows.take(some)), np.zeros((len(shares), 1))
        if count > 1:
            each = zip(self.parts, self._few_draws, scenarios, strict=True)
            means = np.sum(
                [p.weight * few.mean(own.take(some), self.fit.spec.n_jobs) for p, few, own in each],
                axis=0,
            )
            means = means.reshape(len(shares), -1)[:, -len(draws) :]
            if len(shares) == len(weights) and not (self.groupings or rows.unknowns):
                centre = shares @ means  # so that the chance of these few draws cancels
            elif family.link is LOG:  # other groups than these have another mean
                means = means * centre / (shares @ means).clip(1e-300)
        slopes = tangents(family, rows, means) * shares[:, None, None]
        gradient = columns.sums(slopes.reshape(len(rows), -1).T, rows.values)
        return Side(draws, centre, gradient.reshape(len(draws), -1))

    @cached_property
    def _few_draws(self) -> list[Posterior]:
        """Those from which the fit took its residuals."""
        assert self.correction is not None
        return [own.posterior.with_few_draws(self.correction.draws) for _, own in self.fit.parts]
