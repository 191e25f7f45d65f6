"""Cross-validation with racing: screen on one fold, weigh on more, and then fit on all the rows.

Candidates that fall behind get no further fold, and each fit is as long as its weight is worth.
"""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from credibly.assess.held_out import HeldOut
from credibly.assess.scores import sum_and_error
from credibly.auto.candidates import Candidate
from credibly.auto.cross_validation import ALL_ROWS, CrossValidation, FitRequest, FoldFit
from credibly.auto.posterior import Member
from credibly.auto.stacking import BEYOND_CHANCE, LEAST_GAIN, stacked_score, stacking_weights
from credibly.posterior.fit import Fit
from credibly.words import listed

HOPELESS = 3.0  # standard errors behind the best, on the first fold
WORTH_ITS_COST = 0.002  # the log score that a screened candidate must add to each row
WORTH_FULL_EFFORT = 0.02  # the same, for a candidate that has a modest effort too
SHARP = 0.5  # the same, that curves add where the noise is so low that a long run pays
# Held-out rows from which no further fold is fitted: if one candidate has nearly all the weight,
# and in any case.
DECISIVE_ROWS, AMPLE_ROWS, NEARLY_ALL = 250, 1000, 0.9
BRIEF = "This model was fitted only briefly, {}. To use it alone, fit it again with the defaults."


class Race:
    """The first candidate is fitted whatever the time, so that there is always a model."""

    def __init__(
        self, validation: CrossValidation, candidates: dict[str, Candidate], stops_early: bool
    ) -> None:
        self.validation, self.candidates, self.stops_early = validation, candidates, stops_early
        self.first, self.has_deadline = next(iter(candidates)), validation.deadline < math.inf
        self.folds: dict[str, list[FoldFit]] = {name: [] for name in candidates}
        self.fits: dict[str, tuple[Fit, bool]] = {}  # on all the rows, and whether that was brief
        self.errors: dict[str, ValueError] = {}
        self.hopeless: list[str] = []  # which get no further fold, and no weight
        self.waiting = [name for name in candidates if candidates[name].least_gain is not None]
        self.needless: list[str] = []  # which waited, and were not worth trying
        self.wanted_folds = validation.count

    def run(self) -> tuple[list[Member], HeldOut | None, list[str]]:
        """The members in the order of the candidates, the mixture's scores, and notes."""
        if self.has_deadline:
            request = FitRequest(self.first, self.candidates[self.first].spec, ALL_ROWS)
            self._keep(request, self.validation.attempt(request))
        with suppress(TimeoutError):
            self._validate()
        weights, count = self._weights(), self._fold_count
        held_out = self.validation.held_out(self._by_fold(weights, count)) if count else None
        while True:
            with suppress(TimeoutError):
                self._fit_on_all_rows(weights)
            if self.errors.keys().isdisjoint(weights):
                break
            weights = self._weights()  # one that the folds let pass has failed on all the rows
        names = self._kept(weights)
        members = [self._member(name, weights.get(name, 0.0), count) for name in names]
        return members, held_out, self._notes(names, count)

    def _validate(self) -> None:
        if self.has_deadline:  # the first candidate's scores may be all that there is time for
            self._fit(self._briefly(self.first, fold) for fold in range(self.validation.count))
        self._weigh([name for name in self.candidates if name not in self.waiting])
        if not self.waiting:
            return
        due, gain = self._due(), self._gain_of_curves()
        self.needless, self.waiting = [name for name in self.waiting if name not in due], []
        if gain > SHARP:
            self.candidates |= {name: self.candidates[name].with_more_effort() for name in due}
        if due:
            self._weigh(due)

    def _weigh(self, names: list[str]) -> None:
        """Each in turn gets what it takes to be weighed at all, before any gets a further fold."""
        folds = range(self.validation.count)
        # Under a deadline, a candidate counts only once it has a fit on all the rows too.
        firsts = [*folds[:1], ALL_ROWS] if self.has_deadline else folds[:1]
        new = [name for name in names if not (self.folds[name] or name in self.fits)]
        self._fit(self._briefly(name, fold) for name in new for fold in firsts)
        self.hopeless += self._screened_out()
        self.wanted_folds = len(folds)
        # Folds that will be fitted in any case go together, for a cluster to share out.
        for stage in [[fold] for fold in folds[1:]] if self.stops_early else [folds[1:]]:
            if self.stops_early and self._fold_count == stage[0] and self._is_settled():
                self.wanted_folds = stage[0]
                return
            pairs = ((name, fold) for fold in stage for name in self._hopeful)
            self._fit(self._briefly(n, fold) for n, fold in pairs if fold >= len(self.folds[n]))

    def _fit_on_all_rows(self, weights: dict[str, float]) -> None:
        """Each with the effort that it has earned."""
        requests = []
        for name in self._kept(weights):
            candidate, weight = self.candidates[name], weights.get(name)
            if name in self.fits and not (weight and self.fits[name][1]):
                continue
            spec = candidate.spec if weight else candidate.brief
            if weight and candidate.modest and self._fold_count:
                gain, rows = self._gain(name, list(weights), self._fold_count)
                spec = spec if gain > WORTH_FULL_EFFORT * rows else candidate.modest
            requests.append(FitRequest(name, spec, ALL_ROWS))
        self._fit(requests)

    @property
    def _ready(self) -> list[str]:
        """Those that can be weighed, and for which there is or will be a fit on all the rows."""
        fitted = self.fits if self.has_deadline else self.candidates
        absent = {*self.errors, *self.waiting, *self.needless}
        return [name for name in self.candidates if name in fitted and name not in absent]

    @property
    def _hopeful(self) -> list[str]:
        return [name for name in self._ready if name not in self.hopeless]

    def _kept(self, weights: dict[str, float]) -> list[str]:
        return [n for n in self._ready if weights.get(n) or not self.candidates[n].optional]

    @property
    def _fold_count(self) -> int:
        """The folds that all the hopeful have."""
        return min(len(self.folds[name]) for name in self._hopeful)

    def _by_fold(self, names: Iterable[str], count: int) -> list[tuple[FoldFit, ...]]:
        return list(zip(*(self.folds[name][:count] for name in names), strict=True))

    def _scores(self, names: list[str], count: int) -> tuple[np.ndarray, np.ndarray]:
        return self.validation.scores(self._by_fold(names, count))

    def _is_settled(self) -> bool:
        rows = len(self.validation.row_weights(self._fold_count))
        decisive = rows >= DECISIVE_ROWS and max(self._weights().values()) > NEARLY_ALL
        return rows >= AMPLE_ROWS or (decisive and self._due() == self.waiting)

    def _due(self) -> list[str]:
        """Of those that wait, the ones that have proved worth trying."""
        if not (self.waiting and self.validation.count):
            return self.waiting
        gain = self._gain_of_curves()
        least = {name: self.candidates[name].least_gain or 0.0 for name in self.waiting}
        return [name for name in least if least[name] <= 0 or gain > least[name]]

    def _gain_of_curves(self) -> float:
        """What the optional candidates add to the log score of a row, beyond chance."""
        if not self._fold_count:
            return 0.0
        scores, weights = self._scores(self._hopeful, self._fold_count)
        straight = [not self.candidates[name].optional for name in self._hopeful]
        gain = stacked_score(scores, weights) - stacked_score(scores[:, straight], weights)
        return float((gain - BEYOND_CHANCE) / weights.sum())

    def _screened_out(self) -> list[str]:
        """Those that the first fold shows to add nothing, or to be far behind the best."""
        if not self._fold_count:
            return []
        names, out = self._hopeful, []
        scores, weights = self._scores(names, 1)
        shares, best = stacking_weights(scores, weights), scores[:, np.argmax(weights @ scores)]
        earning = self._earning(names, 0.0, 1) if len(scores) >= DECISIVE_ROWS else names
        for name, share, column in zip(names, shares, scores.T, strict=True):
            gap, error = sum_and_error(best - column, weights)
            is_behind = not share and gap > HOPELESS * error
            if self.candidates[name].screened and (is_behind or name not in earning):
                out.append(name)
        return out

    def _weights(self) -> dict[str, float]:
        """Of those that are in the mixture. Without folds to weigh them by, they are equal."""
        if not (count := self._fold_count):
            names = [name for name in self._hopeful if not self.candidates[name].optional]
            return dict.fromkeys(names, 1 / len(names))
        names = self._earning(self._hopeful, LEAST_GAIN, count)
        return dict(zip(names, stacking_weights(*self._scores(names, count)).tolist(), strict=True))

    def _earning(self, names: list[str], by_chance: float, count: int) -> list[str]:
        """Without the screened ones that add too little. The later are weighed first."""
        names = list(names)
        for name in [name for name in reversed(names) if self.candidates[name].screened]:
            gain, rows = self._gain(name, names, count)
            if gain < (by_chance if self.candidates[name].optional else WORTH_ITS_COST * rows):
                names.remove(name)
        return names

    def _gain(self, name: str, names: list[str], count: int) -> tuple[float, float]:
        """What it adds to the summed log score of the mixture of `names`, and of how many rows."""
        scores, weights = self._scores(names, count)
        others = np.delete(scores, names.index(name), axis=1)
        return stacked_score(scores, weights) - stacked_score(others, weights), weights.sum()

    def _briefly(self, name: str, fold: int) -> FitRequest:
        return FitRequest(name, self.candidates[name].brief, fold)

    def _fit(self, wanted: Iterable[FitRequest]) -> None:
        requests = list(wanted)
        for request, result in zip(requests, self.validation.results(requests), strict=True):
            self._keep(request, result)

    def _keep(self, request: FitRequest, result: Fit | FoldFit | ValueError) -> None:
        name, candidate = request.name, self.candidates[request.name]
        if isinstance(result, ValueError):
            if name == self.first or self.validation.kinds is None:
                raise result  # there is no model without it, or the user asked for it
            self.errors.setdefault(name, result)
        elif isinstance(result, FoldFit):
            self.folds[name].append(result)
        else:
            is_brief = request.spec is candidate.brief and request.spec is not candidate.spec
            self.fits[name] = result, is_brief

    def _member(self, name: str, weight: float, count: int) -> Member:
        fit, is_brief = self.fits[name]
        if is_brief:
            note = BRIEF.format("for the time limit" if weight else "as it has no weight")
            fit = replace(fit, outcome=fit.outcome.with_notes(note))
        if not self.folds[name][:count]:
            return Member(name, fit, weight)
        scores, weights = self._scores([name], count)
        mean, error = np.array(sum_and_error(scores[:, 0], weights)) / weights.sum()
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
        if late := [name for name in self.candidates if name not in accounted]:
            notes.append(f"The time limit left no room for {listed(late)}.")
        if count < self.wanted_folds:
            notes.append(
                f"The time limit left room for {count} of the {self.validation.count} folds."
            )
        return notes
