"""Data augmentation: draw the parameters given the cells, and the cells given the parameters."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from credibly.fitting.layout import Layout
from credibly.fitting.rows import observations
from credibly.inference.glm.problem import Problem
from credibly.inference.glm.tracking import Tracker
from credibly.model.completion import Completion
from credibly.model.gaps import Gap, group_sums, is_nested
from credibly.model.linear import LinearModel
from credibly.model.moments import Moments
from credibly.model.predictors import params_of
from credibly.model.priors import Hierarchical, Weak
from credibly.model.priors.given import Priors
from credibly.model.terms.base import Term
from credibly.model.terms.varying import Varying
from credibly.posterior.linear.draws import LinearDraws
from credibly.tables.encoded import Encoded

MOST_COLUMNS = 1000  # fixed effects, beyond which a sweep would cost more than a fit
CANDIDATE_CELLS = 2**22


def sweeps(completion: Completion, layout: Layout, rng: np.random.Generator) -> Iterator[None]:
    """Each moves the `completion` on."""
    table = completion.table()
    if len(layout.design.names) > MOST_COLUMNS:
        while True:
            completion.sweep()
            yield
    matrix = layout.design.matrix(table.rows.values)
    moments = Moments.of(matrix, table.y, table.weights, table.rows.offset)
    problem = Problem.of(_working_model(layout, completion, moments), moments)
    model, coordinates = problem.model, problem.coordinates
    observed = observations(model, table, matrix)
    changing = [t for t in model.terms if any(_reads(t, gap) for gap in completion.gaps)]
    tracker = Tracker(problem, coordinates.rows(observed), rng)
    choices = {gap: CellChoice(gap, completion, model) for gap in completion.gaps}

    def choose(draw: LinearDraws, gap: Gap, cells: np.ndarray, log_prior: np.ndarray) -> np.ndarray:
        return choices[gap].among(cells, log_prior, draw, rng)

    completion.condition()
    while True:
        rows = replace(table.rows, values=completion.values)
        observed.matrices.update({term.key: term.matrix(rows) for term in changing})
        with np.errstate(all="ignore"):
            draw = tracker.draw(coordinates.rows(observed))
            completion.sweep(partial(choose, draw))
        yield


def _working_model(layout: Layout, completion: Completion, moments: Moments) -> LinearModel:
    """The model itself, unless its prior has no Gaussian approximation. Then a like one."""
    model = layout.model(completion.data.target, moments)
    if not (model.bounded or model.fixed.prior.local or model.noise == 0):
        return model
    priors = Priors(Hierarchical() if model.fixed.prior.local else Weak())
    layout = replace(layout, spec=replace(layout.spec, priors=priors))
    return layout.model(completion.data.target, moments)


def _reads(term: Term, gap: Gap) -> bool:
    return any(gap.source in names for names in term.sources)


@dataclass(frozen=True)
class CellChoice:
    """It chooses among candidates for one column's missing cells, by the model's likelihood."""

    gap: Gap
    completion: Completion
    model: LinearModel

    def among(
        self, cells: np.ndarray, log_prior: np.ndarray, draw: LinearDraws, rng: np.random.Generator
    ) -> np.ndarray:
        """See `Choose`. It may change the group effects of `draw`."""
        outputs, log_prior = self._outputs(cells, draw), log_prior.T
        if not self._intercepts:
            return _drawn(log_prior + self._log_likelihood(outputs, draw), rng)
        # A group's rows fix the sum of its intercept and its cell's effect, so neither could move
        # alone. First each candidate gets the intercept that keeps that sum, and pays its prior.
        kept, log_weights, moves = outputs.copy(), log_prior.copy(), []
        for term, groups, codes, units in self._intercepts:
            span, place = self._span(term), term.columns.names.index("intercept")
            change = (outputs[:, span] - outputs[0, span]).reshape(-1, len(codes))
            move = (group_sums(change.T, codes).T / np.bincount(codes)).reshape(
                len(outputs), -1, len(groups)
            )
            kept[:, span] -= move[..., codes]
            places, precision = groups * term.block_size + place, draw.precision(term)
            pull = (precision @ draw.coefficients[term.key][0, 0].T).T[:, places]
            gain = (move * (pull - precision.diagonal()[place] * move / 2)).sum(axis=1)
            log_weights += group_sums(gain.T, units).T
            moves.append(move)
        first = _drawn(log_weights + self._log_likelihood(kept, draw), rng)
        for (term, groups, codes, units), move in zip(self._intercepts, moves, strict=True):
            made = move[first[units], :, np.arange(len(groups))].T
            places = groups * term.block_size + term.columns.names.index("intercept")
            draw.coefficients[term.key][0, 0][:, places] -= made
            outputs[:, self._span(term)] -= made[:, codes]
        # Then the cell moves alone, which does better where the groups differ little.
        return _drawn(log_prior + self._log_likelihood(outputs, draw), rng)

    def _outputs(self, cells: np.ndarray, draw: LinearDraws) -> np.ndarray:
        """(candidates, outputs, rows): eta, and any other predictors."""
        rows, model, count = self._rows, self.model, cells.shape[1]
        rows = replace(rows, values=self.completion.values[self.gap.unknown_rows])
        outputs = np.zeros((count, model.family.outputs + len(model.predictors), len(rows)))
        outputs[:, 0] = rows.offset

        def part(term: Term, rows: Encoded) -> np.ndarray:
            return term.centred_product(term.matrix(rows), draw.coefficients[term.key][0, 0].T)

        reading = [term for term in model.terms if _reads(term, self.gap)]
        for term in (term for term in model.terms if not _reads(term, self.gap)):
            outputs[:, self._span(term)] += part(term, rows).T
        step = max(
            CANDIDATE_CELLS // len(rows) // max(len(model.fixed.labels), rows.values.shape[1]), 1
        )
        for start in range(0, count, step):
            candidates = cells[self._units, start : start + step].swapaxes(0, 1)
            stacked = rows.take(np.tile(np.arange(len(rows)), len(candidates)))
            stacked.values[:, self.gap.columns] = candidates.reshape(len(stacked), -1)
            for term in reading:
                eta = part(term, stacked).reshape(len(candidates), len(rows), -1)
                outputs[start : start + step, self._span(term)] += eta.swapaxes(1, 2)
        return outputs

    def _log_likelihood(self, outputs: np.ndarray, draw: LinearDraws) -> np.ndarray:
        """(candidates, units). A row's cell is that of one copy, and a group's is that of all."""
        data, family, rows = self.completion.data, self.model.family, self.gap.unknown_rows
        auxiliary = {name: value[..., None] for name, value in draw.auxiliary.items()}
        p = params_of(
            family, self.model.predictors, outputs, auxiliary, self.model.known(self._rows)
        )
        log_densities = family.log_prob(data.y[rows], p)[:, 0]
        if self.gap.owner is None:
            return log_densities
        return group_sums((log_densities * data.copies[rows]).T, self._units).T

    def _span(self, term: Term) -> slice:
        first = ("", *self.model.predictors).index(term.predictor)
        return slice(first, first + self.model.family.outputs)

    @cached_property
    def _rows(self) -> Encoded:
        return self.completion.data.rows.take(self.gap.unknown_rows)

    @cached_property
    def _units(self) -> np.ndarray:
        """Of each of those rows, among the units that have no value."""
        return np.unique(self.gap.units[self.gap.unknown_rows], return_inverse=True)[1]

    @cached_property
    def _intercepts(self) -> list[tuple[Varying, np.ndarray, np.ndarray, np.ndarray]]:
        """For each predictor, the coarsest varying intercept whose groups lie within the units.
        With it: its groups that are in those units, each row's among them, and each one's unit."""
        by_predictor = {}
        terms = [t for t in self.model.others if isinstance(t, Varying) and self.gap.owner]
        for term in sorted(terms, key=lambda term: -len(term.levels)):
            levels = term.grouping.codes(self.completion.data.rows)[0]
            if "intercept" in term.columns.names and is_nested(levels, self.gap.units):
                groups, firsts, codes = np.unique(levels[self.gap.unknown_rows], True, True)
                by_predictor[term.predictor] = term, groups, codes, self._units[firsts]
        return list(by_predictor.values())


def _drawn(log_weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A candidate for each unit, by the Gumbel trick. Where none is possible, the first."""
    log_weights = np.where(np.isnan(log_weights), -np.inf, log_weights)
    return (log_weights + rng.gumbel(size=log_weights.shape)).argmax(axis=0)
