"""The rows that a question is about, as each of a fit's models sees them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from credibly.model.families.base import NOISE
from credibly.model.parameters import LOG
from credibly.posterior.base import Posterior
from credibly.posterior.correction import Sandwich
from credibly.posterior.fit import Fit
from credibly.posterior.mixtures import Mixture
from credibly.posterior.working import range_of, sizes_of, tangents, without_indicators
from credibly.questions.averages import Averager, pooled
from credibly.questions.contrasts import AS_THEY_ARE, Contrast
from credibly.questions.corrected import Averages, corrected
from credibly.questions.scenarios import size_column, with_values
from credibly.tables.encoded import Encoded
from credibly.tables.encoding import Encoding
from credibly.tables.frames import Inputs

SAMPLED_ROWS, SAMPLED_DRAWS = 100, 200
KEPT_SCENARIOS = 2
SAMPLED_CELLS, FEWEST_SAMPLED_ROWS = 2 * 10**6, 2000


@dataclass(frozen=True)
class Part:
    """One of the models."""

    weight: float
    fit: Fit
    rows: Encoded

    @cached_property
    def of_seen_groups(self) -> Averager:
        return Averager(self.fit.posterior.for_scenarios(), self.fit.spec.n_jobs)

    @cached_property
    def of_groups_in_general(self) -> list[Averager]:
        others = self.of_seen_groups.posterior.in_other_groups(np.random.default_rng(0))
        return [Averager(posterior, self.fit.spec.n_jobs) for posterior in others] or [
            self.of_seen_groups
        ]


@dataclass(frozen=True)
class Scenario:
    """The average prediction on one side of a contrast. Its figures are worked out on demand."""

    population: "Population"
    rows: Encoded  # in the fit's own encoding
    by_part: list[Encoded]
    weights: np.ndarray
    of_seen_groups: bool

    @cached_property
    def draws(self) -> np.ndarray:
        """(outcomes, draws): the model's own."""
        each = []
        for part, rows in zip(self.population.parts, self.by_part, strict=True):
            averagers = [part.of_seen_groups] if self.of_seen_groups else part.of_groups_in_general
            each.append(
                np.mean([averager.expected(rows, self.weights) for averager in averagers], axis=0)
            )
        return pooled(each, [part.weight for part in self.population.parts])

    @cached_property
    def centre(self) -> np.ndarray:
        """(outcomes,): where a correction starts. If it can, that is by the draws that gave the
        residuals, so that their chance cancels."""
        sample, shares, means = self._sample
        if sample.step > 1 or self.population.groupings or self.rows.unknowns:
            return self.draws.mean(axis=-1)
        return shares @ means

    @cached_property
    def gradient(self) -> np.ndarray:
        """(outcomes, coefficients): by a step of the working regression."""
        (sample, shares, means), fit = self._sample, self.population.fit
        assert fit.correction is not None
        rows, family = fit.as_fitted(self.rows.take(sample)), fit.leader[1].family
        if family.is_restricted:
            slopes = self._restricted_slopes(sample)
        elif family.link is LOG:  # other groups than these have another mean
            slopes = tangents(family, rows, means * self.centre / (shares @ means).clip(1e-300))
        else:
            slopes = tangents(family, rows, means)
        slopes = slopes * shares[:, None, None]
        sums = fit.correction.columns.sums(slopes.reshape(len(rows), -1).T, rows.values)
        return sums.reshape(means.shape[1], -1)

    def _restricted_slopes(self, sample: slice) -> np.ndarray:
        """(rows, 1, 1): of a mean within a horizon by eta, at the typical parameters."""
        mixture = self.population.one_draw.predictive(self.by_part[0].take(sample))
        family, p = mixture.family, mixture.params
        step = 1e-4 * p.get(NOISE, 1.0) if family.noise_on_eta else 1e-4
        above, below = (family.mean(family.nudged(p, "eta", shift)) for shift in (step, -step))
        return ((above - below) / (2 * step))[..., None]

    @cached_property
    def _sample(self) -> tuple[slice, np.ndarray, np.ndarray]:
        """Some of the rows, their shares, and their (rows, outcomes) means."""
        population, correction = self.population, self.population.correction
        assert correction is not None
        most = SAMPLED_CELLS // max(correction.columns.width, correction.draws)
        sample = slice(None, None, 1 + len(self.rows) // max(most, FEWEST_SAMPLED_ROWS))
        each = zip(population.parts, population.few_draws, self.by_part, strict=True)
        parts = [
            part.weight * few.mean(rows.take(sample), part.fit.spec.n_jobs)
            for part, few, rows in each
        ]
        weights = self.weights[sample]
        means = np.sum(parts, axis=0).reshape(len(weights), -1)[:, -len(population.outcomes) :]
        return sample, weights / weights.sum(), means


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
        fit = fit.for_effects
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
        self.parts = [
            Part(
                weight,
                part,
                self.rows if part is fit else self._set(part.encoding, part.encode(inputs)),
            )
            for weight, part in fit.parts
        ]
        self._kept: dict[tuple[Any, ...], Scenario] = {}

    def averages(
        self,
        contrast: Contrast,
        members: np.ndarray,
        sandwich: Sandwich | None,
        sides: Sequence[int] = (0, 1),
        ratio: bool = False,
    ) -> Averages:
        """Over the rows `members`, before the change and after it."""
        each = [self._scenario(contrast, side, members) for side in sides]

        def draws() -> np.ndarray:
            return np.array([scenario.draws for scenario in each])

        if sandwich is None or self.correction is None:
            return Averages(draws())
        low, top = range_of(self.fit.leader[1].family)
        if self.fit.family.has_trials:
            top = np.average(
                sizes_of(self.fit.as_fitted(self.rows))[members], weights=self.weights[members]
            )
        return corrected(
            draws,
            np.array([scenario.centre for scenario in each]),
            np.array([scenario.gradient for scenario in each]),
            sandwich,
            (low, top),
            ratio=ratio,
            keeps_own_doubt=not self.correction.spans_model,
            of_seen_groups=self._is_of_seen_groups(contrast),
            # A segment with a sandwich of its own has rows of its own, and so independent noise.
            seed=0 if sandwich is self.correction.sandwich else 1 + int(members[0]),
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
        rows, encoding = self.parts[0].rows, self.parts[0].fit.encoding
        rows = rows.take(np.flatnonzero(contrast.applies(encoding, rows)))
        before, after = (
            self.one_draw.mean(contrast.scenario(s, encoding, rows), 1) for s in (0, 1)
        )
        return float(np.abs(after - before).sum() / contrast.step)

    def changes(self, contrast: Contrast, members: np.ndarray) -> np.ndarray:
        """(rows, outcomes, draws): what the contrast does to each of a sample of the `members`; or
        for `AS_THEY_ARE`, what is expected of them."""
        members, changes = np.random.default_rng(0).permutation(members)[:SAMPLED_ROWS], []
        for part in self.parts:
            encoding, rows, averager = part.fit.encoding, part.rows, part.of_seen_groups
            subsample = averager.subsamples(-(-averager.posterior.size // SAMPLED_DRAWS))[0]
            sample = rows.take(members).with_independent_draws()
            before, after = (
                subsample.expected(contrast.scenario(s, encoding, sample)) for s in (0, 1)
            )
            changes.append(after if contrast is AS_THEY_ARE else (after - before) / contrast.per)
        return pooled(changes, [part.weight for part in self.parts])

    def _set(self, encoding: Encoding, rows: Encoded) -> Encoded:
        if self.correction and not self.fit.has_steps:  # which fill gaps in their own way
            rows = without_indicators(encoding, rows)
        return with_values(encoding, rows, self.settings)

    def _is_of_seen_groups(self, contrast: Contrast) -> bool:
        return bool(self.groupings) and (
            self.of_seen_groups or contrast.column.name in self.groupings
        )

    def _scenario(self, contrast: Contrast, side: int, members: np.ndarray) -> Scenario:
        """The latest are kept, since the next contrast is likely to share one."""
        is_seen = self._is_of_seen_groups(contrast)
        key = (contrast.key(side), is_seen, hash(members.tobytes()))
        if (scenario := self._kept.pop(key, None)) is None:
            each = [
                contrast.scenario(side, p.fit.encoding, p.rows.take(members)) for p in self.parts
            ]
            rows = each[0]
            if self.parts[0].fit.encoding is not self.fit.encoding:
                rows = contrast.scenario(side, self.fit.encoding, self.rows.take(members))
            scenario = Scenario(self, rows, each, self.weights[members], is_seen)
        self._kept = dict(list(self._kept.items())[-KEPT_SCENARIOS:]) | {key: scenario}
        return scenario

    @cached_property
    def few_draws(self) -> list[Posterior]:
        """Of each part: those from which the fit took its residuals."""
        assert self.correction is not None
        return [part.fit.posterior.with_few_draws(self.correction.draws) for part in self.parts]

    @cached_property
    def one_draw(self) -> Posterior:
        return self.parts[0].fit.posterior.with_few_draws(1)
