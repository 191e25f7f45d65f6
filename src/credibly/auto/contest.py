"""Spend time where it earns weight: screen on one fold, weigh on all, and then fit in full."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from credibly.assess.held_out import HeldOut
from credibly.assess.scores import sum_and_error
from credibly.auto.candidates import Candidate
from credibly.auto.cross_validation import ALL_ROWS, CrossValidation, FoldFit, Job, side_by_side
from credibly.auto.posterior import Member
from credibly.auto.stacking import BEYOND_CHANCE, LEAST_GAIN, stacked_score, stacking_weights
from credibly.posterior.fit import Fit, Spec
from credibly.words import listed

HOPELESS = 3.0  # standard errors behind the best, on the first fold
WORTH_ITS_COST = 0.002  # the log score that a screened candidate must add to each row
WORTH_FULL_EFFORT = 0.02  # the same, for a candidate that has a modest effort too
SHARP = 0.5  # the same, that curves add where the noise is so low that a long run pays
# Held-out rows from which no further fold is fitted: if one candidate has nearly all the weight,
# and in any case.
DECISIVE_ROWS, AMPLE_ROWS, NEARLY_ALL = 250, 1000, 0.9
BRIEF = "This model was fitted only briefly, {}. To use it alone, fit it again with the defaults."


class Contest:
    """The first candidate is fitted whatever the time, so that there is always a model."""

    def __init__(
        self, validation: CrossValidation, candidates: dict[str, Candidate], stops_early: bool
    ) -> None:
        self.stops_early = stops_early
        self.validation, self.candidates = validation, candidates
        self.leader, *self.others = candidates
        self.errors: dict[str, ValueError] = {}
        self.folds: dict[str, list[FoldFit]] = {name: [] for name in candidates}
        self.full: dict[str, Fit] = {}
        self.brief: dict[str, Fit] = {}
        self.hopeless: list[str] = []
        self.waiting = [name for name, own in candidates.items() if own.least_gain is not None]
        self.needless: list[str] = []
        self.wanted_folds = validation.count

    def run(self) -> tuple[list[Member], HeldOut | None, list[str]]:
        """The members in the order of the candidates, the mixture's scores, and notes."""
        if self._is_hurried:
            first = Job(self.leader, self.candidates[self.leader].spec, ALL_ROWS)
            self._keep(first, self.validation.attempt(first))
        with suppress(TimeoutError):
            self._validate()
        weights = self._weights()
        by_fold = self._by_fold(weights)[: len(self._by_fold(self._hopeful))]
        held_out = self.validation.held_out(by_fold) if by_fold else None
        while not self._fitted_in_full(weights):
            weights = self._weights()
        wanted = self._kept(weights)
        members = [self._member(name, weights.get(name, 0.0), len(by_fold)) for name in wanted]
        return members, held_out, self._notes(wanted, len(by_fold))

    def _kept(self, weights: dict[str, float]) -> list[str]:
        return [n for n in self._ready if weights.get(n) or not self.candidates[n].optional]

    def _fitted_in_full(self, weights: dict[str, float]) -> bool:
        """False if one of the mixture, which the folds let pass, fails on all the rows."""
        with suppress(TimeoutError):
            self._do(self._final(name, weights) for name in self._kept(weights))
        return not any(name in self.errors for name in weights)

    def _validate(self) -> None:
        if self._is_hurried:  # the first candidate's scores may be all that there is time for
            self._do(self._on_fold(self.leader, fold) for fold in range(self.validation.count))
        self._weigh([name for name in self.candidates if name not in self.waiting])
        due, gain = self._due(), self._gain_of_curves()
        self.needless, self.waiting = [name for name in self.waiting if name not in due], []
        if gain > SHARP:
            self.candidates |= {name: self.candidates[name].with_more_effort() for name in due}
        if due:
            self._weigh(due)

    def _weigh(self, names: list[str]) -> None:
        """Each in turn gets what it takes to be weighed at all, before any gets a further fold."""
        folds, jobs = range(self.validation.count), []
        for name in (name for name in names if not self.folds[name]):
            jobs += [self._on_fold(name, fold) for fold in folds[:1]]
            if self._is_hurried and name != self.leader:
                jobs.append(Job(name, self._quickest(name), ALL_ROWS))
        self._do(jobs)
        self.hopeless += self._screened()
        self.wanted_folds = len(folds)
        for stage in [[fold] for fold in folds[1:]] if self.stops_early else [folds[1:]]:
            if (
                self.stops_early
                and len(self._by_fold(self._hopeful)) == stage[0]
                and self._is_settled()
            ):
                self.wanted_folds = stage[0]
                return
            self._do(
                self._on_fold(name, fold)
                for fold in stage
                for name in self._hopeful
                if fold >= len(self.folds[name])
            )

    @property
    def _is_hurried(self) -> bool:
        return self.validation.deadline < math.inf

    def _is_settled(self) -> bool:
        rows = len(side_by_side(self._by_fold(self._hopeful)))
        decisive = rows >= DECISIVE_ROWS and max(self._weights().values()) > NEARLY_ALL
        return rows >= AMPLE_ROWS or (decisive and self._due() == self.waiting)

    def _due(self) -> list[str]:
        """Of those that wait, the ones that have proved worth trying."""
        gain = self._gain_of_curves() if self.waiting else 0.0
        least = {name: self.candidates[name].least_gain or 0.0 for name in self.waiting}
        return [
            name
            for name in least
            if least[name] <= 0 or gain > least[name] or not self.validation.count
        ]

    def _gain_of_curves(self) -> float:
        """What the candidates that curve add to the log score of a row, beyond chance."""
        if not (by_fold := self._by_fold(names := self._hopeful)):
            return 0.0
        scores, rows = side_by_side(by_fold), self.validation.row_weights(len(by_fold))
        straight = [not self.candidates[name].curves for name in names]
        gain = stacked_score(scores, rows) - stacked_score(scores[:, straight], rows)
        return float((gain - BEYOND_CHANCE) / rows.sum())

    @property
    def _ready(self) -> list[str]:
        """Those that can be weighed, and for which there is or will be a fit on all the rows."""
        fitted = self.full | self.brief if self._is_hurried else self.candidates
        absent = {*self.errors, *self.waiting, *self.needless}
        return [name for name in self.candidates if name in fitted and name not in absent]

    @property
    def _hopeful(self) -> list[str]:
        return [name for name in self._ready if name not in self.hopeless]

    def _screened(self) -> list[str]:
        names = self._hopeful
        if not (by_fold := self._by_fold(names)[:1]):
            return []
        scores, rows = side_by_side(by_fold), self.validation.row_weights(1)
        shares, best = stacking_weights(scores, rows), scores[:, np.argmax(rows @ scores)]
        earning = self._earning(names, 0.0, 1) if len(scores) >= DECISIVE_ROWS else names
        gaps = (sum_and_error(best - own, rows) for own in scores.T)
        return [
            name
            for name, share, (gap, error) in zip(names, shares, gaps, strict=True)
            if self.candidates[name].screened
            and (name not in earning or (not share and gap > HOPELESS * error))
        ]

    def _weights(self) -> dict[str, float]:
        """Of those that are in the mixture. Without folds to weigh them by, they are equal."""
        names = self._hopeful
        if not self._by_fold(names):
            names = [name for name in names if not self.candidates[name].optional]
            return dict.fromkeys(names, 1 / len(names))
        names = self._earning(names, LEAST_GAIN)
        by_fold = self._by_fold(names)[: len(self._by_fold(self._hopeful))]
        shares = stacking_weights(side_by_side(by_fold), self.validation.row_weights(len(by_fold)))
        return dict(zip(names, shares.tolist(), strict=True))

    def _earning(self, names: list[str], by_chance: float, folds: int | None = None) -> list[str]:
        """Without the screened ones that add too little. The later are weighed first."""
        names = list(names)
        for name in [name for name in reversed(names) if self.candidates[name].screened]:
            gain, rows = self._gain(name, names, folds)
            if gain < (by_chance if self.candidates[name].curves else WORTH_ITS_COST * rows):
                names.remove(name)
        return names

    def _gain(self, name: str, names: list[str], folds: int | None = None) -> tuple[float, float]:
        """What it adds to the summed log score of the mixture of `names`, and of how many rows."""
        by_fold = self._by_fold(names)[: folds or len(self._by_fold(self._hopeful))]
        scores, rows = side_by_side(by_fold), self.validation.row_weights(len(by_fold))
        others = np.delete(scores, names.index(name), axis=1)
        return stacked_score(scores, rows) - stacked_score(others, rows), float(rows.sum())

    def _by_fold(self, names: Iterable[str]) -> list[tuple[FoldFit, ...]]:
        """For as many folds as all of them have."""
        return list(zip(*(self.folds[name] for name in names), strict=False))

    def _quickest(self, name: str) -> Spec:
        return self.candidates[name].brief or self.candidates[name].spec

    def _on_fold(self, name: str, fold: int) -> Job:
        return Job(name, self._quickest(name), fold)

    def _final(self, name: str, weights: dict[str, float]) -> Job | None:
        """The fit on all the rows, with the effort that it has earned; None if that is done."""
        candidate = self.candidates[name]
        spec = candidate.spec if weights.get(name) else self._quickest(name)
        if weights.get(name) and candidate.modest and self._by_fold(weights):
            gain, rows = self._gain(name, list(weights))
            spec = candidate.spec if gain > WORTH_FULL_EFFORT * rows else candidate.modest
        done = name in self.full or (name in self.brief and spec is candidate.brief)
        return None if done else Job(name, spec, ALL_ROWS)

    def _do(self, wanted: Iterable[Job | None]) -> None:
        jobs = [job for job in wanted if job]
        for job, result in zip(jobs, self.validation.results(jobs), strict=True):
            self._keep(job, result)

    def _keep(self, job: Job, result: Any) -> None:
        if isinstance(result, ValueError):
            if job.name == self.leader or self.candidates[job.name].brief is None:
                raise result  # the user asked for it
            self.errors.setdefault(job.name, result)
        elif job.fold != ALL_ROWS:
            self.folds[job.name].append(result)
        else:
            own = self.candidates[job.name]
            is_brief = job.spec is own.brief and own.brief is not own.spec
            (self.brief if is_brief else self.full)[job.name] = result

    def _member(self, name: str, weight: float, count: int) -> Member:
        if (fit := self.full.get(name)) is None:
            why = "for the time limit" if weight else "as it has no weight"
            fit = self.brief[name]
            fit = replace(fit, outcome=fit.outcome.with_notes(BRIEF.format(why)))
        if not (own := self._by_fold([name])[:count]):
            return Member(name, fit, weight)
        rows = self.validation.row_weights(len(own))
        mean, error = np.array(sum_and_error(side_by_side(own)[:, 0], rows)) / rows.sum()
        return Member(name, fit, weight, float(mean), float(error))

    def _notes(self, members: list[str], count: int) -> list[str]:
        notes = [
            f"Left out the {name} model, since it can't be fitted. {error}"
            for name, error in self.errors.items()
        ]
        if idle := [name for name in self._ready if name not in members and self.folds[name]]:
            notes.append(f"Also tried {listed(idle)}, which earned no weight.")
        notes += [
            f"Left out the {name} model, since quicker ones found next to no curve to learn."
            for name in self.needless
        ]
        accounted = {*self._ready, *self.errors, *self.needless}
        if late := [name for name in self.others if name not in accounted]:
            notes.append(f"The time limit left no room for {listed(late)}.")
        if count < self.wanted_folds:
            notes.append(
                f"The time limit left room for {count} of the {self.validation.count} folds."
            )
        return notes
