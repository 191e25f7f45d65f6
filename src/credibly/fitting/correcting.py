"""The last step of a fit: work out the correction of its effects, and look for cautions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice

import numpy as np
import scipy
from scipy import sparse

from credibly.assess.cautions.case import Case
from credibly.assess.cautions.checks import cautions_on
from credibly.assess.cautions.curvature import CURVE, caution_on_curves
from credibly.assess.robust import gaps
from credibly.assess.robust.dependence import Units, dependences
from credibly.assess.robust.gathering import (
    MOST_CELLS,
    Gathered,
    gather,
    net_of_groups,
    sample_size,
)
from credibly.assess.robust.sandwich import Regression, over_imputations
from credibly.assess.robust.scores import Scorer, Scores, say_of
from credibly.errors import DataError
from credibly.fitting.layout import outcome_columns
from credibly.fitting.rows import BatchedRows, TrainingRows
from credibly.model.completion import imputations
from credibly.model.imputation import imputed_columns
from credibly.model.linear import LinearModel
from credibly.model.terms.base import Term
from credibly.model.terms.varying import Varying
from credibly.posterior.correction import Correction, Meat, Sandwich
from credibly.posterior.diagnostics import ON_PREDICTIONS, Message
from credibly.posterior.fit import Fit
from credibly.posterior.linear.base import LinearPosterior
from credibly.posterior.working import WorkingColumns
from credibly.questions.scenarios import level_codes
from credibly.runtime import progress, single_threaded_blas
from credibly.tables.encode import encode
from credibly.tables.encoded import CENSORED, SE, Encoded
from credibly.tables.encoding import Encoding
from credibly.tables.frames import Inputs
from credibly.tables.training import Labelled, Training

MOST_COEFFICIENTS = 1500
MOST_AWAITING_ROWS = 500  # columns, whose sums an update keeps until the rows are enough
MOST_FACTORED_LEVELS = 2000  # of the second grouping: crossed with the first, its factor is dense
IMPUTATIONS = 10
# Rows × draws for the rows' means. A Gaussian posterior needs fewer, and is quicker to fit.
DRAWN_CELLS, GAUSSIAN_CELLS = 6 * 10**5, 6 * 10**4
FEWEST_DRAWS, MOST_DRAWS = 12, 500
ROWS_A_BASIS_TERM = 10  # with fewer, a basis is left to its prior, as a network's weights are
MOST_SEGMENTS, SEGMENT_CELLS = 12, 3 * 10**5  # levels of a column; and of all their sandwiches
SEGMENT_ROWS_A_COLUMN, SEGMENT_WORK = 2, 10**7
TOO_FEW_ROWS = "there are too few rows for so many columns"
NOT_FINITE = "its residuals are not all finite"


class UncorrectedError(Exception):
    """Its text completes "The effects are the model's own, since …"."""


def with_correction(
    fit: Fit, rows: TrainingRows, inputs: Inputs, given: Units | None = None
) -> Fit:
    """`inputs` are those of `rows.data`, and `given` are clusters that its spec does not name."""

    def correction() -> tuple[Correction, list[Message]]:
        if sparse.issparse(inputs.data) and np.prod(inputs.data.shape) > MOST_CELLS:
            raise UncorrectedError("so large a sparse matrix is never made dense")
        corrector = Corrector.of(fit, rows.data, len(rows.data.y) / rows.share)
        return replace(corrector, given=given).of_all(rows, inputs)

    return corrected_by(fit, correction)


def corrected_by(
    fit: Fit, work: Callable[[], tuple[Correction, list[Message]]], kept: Sequence[Message] = ()
) -> Fit:
    """With the correction and the cautions that `work` gives, or else with the reason."""
    progress("Correcting the effects")
    try:
        with single_threaded_blas, np.errstate(all="ignore"):
            correction, cautions = work()
        outcome = replace(fit.outcome, correction=correction, why_uncorrected=TOO_FEW_ROWS)
        outcome = outcome.with_messages(cautions)
    except UncorrectedError as reason:
        outcome = replace(fit.outcome, why_uncorrected=str(reason))
    except np.linalg.LinAlgError:
        outcome = replace(fit.outcome, why_uncorrected=NOT_FINITE)
    if not (outcome.correction and outcome.correction.sandwich.is_usable):
        outcome = outcome.with_messages([Message("unchecked", "uncorrected", outcome.uncorrected)])
    return replace(fit, outcome=outcome.with_messages(kept))


@dataclass(frozen=True)
class Corrector:
    fit: Fit
    columns: WorkingColumns
    draws: int  # that give the rows' means
    given: Units | None = None

    @classmethod
    def of(cls, fit: Fit, data: Training, rows: float, may_grow: bool = False) -> "Corrector":
        """For so many `rows`, of which `data` may be a sample."""
        outputs, linear = fit.family.contrasts.shape[1], _as_linear(fit, may_grow)
        if fit.outcome.method == "map" and (fit.outcome.diagnostics.chains or 1) == 1:
            raise UncorrectedError('method="map" gives only the mode')
        is_constant = fit.target.classes is None and not fit.target.variance and not may_grow
        if fit.posterior.noiseless or is_constant:
            raise UncorrectedError("the target has no noise")
        width = len(linear.design.names if linear else data.encoding.features)
        if width * outputs > MOST_COEFFICIENTS:
            raise UncorrectedError(f"there are more than {MOST_COEFFICIENTS:,} coefficients")
        if width > max(2 * data.copies.mean() * rows, MOST_AWAITING_ROWS * may_grow):
            raise UncorrectedError(TOO_FEW_ROWS)
        is_gaussian = linear is not None and fit.outcome.method == "laplace"
        cells = GAUSSIAN_CELLS if is_gaussian else DRAWN_CELLS
        draws = int(np.clip(cells / rows / outputs, FEWEST_DRAWS, MOST_DRAWS))
        if linear is None:
            return cls(fit, WorkingColumns.of_any_model(data), draws)
        model = linear.model
        if moves_as_its_columns(model) and model.family.mean_is_eta:
            draws = draws if CENSORED in data.rows.known else 1
        columns = WorkingColumns(linear.design, model.fixed.centre, model.intercept is not None)
        return cls(fit, columns, draws)

    @cached_property
    def scorer(self) -> Scorer:
        few = self.fit.posterior.with_few_draws(self.draws)
        return Scorer(few, self.columns.is_flexible, self.fit.spec.n_jobs)

    @property
    def cluster(self) -> str | None:
        return self.fit.spec.encoder.cluster_in(self.fit.encoding.column_names)

    def of_all(self, rows: TrainingRows, given: Inputs) -> tuple[Correction, list[Message]]:
        """And the cautions, with what could not be checked."""
        regressions = (self.regression(*table, rows.share) for table in self._tables(rows, given))
        first, in_sample, data, inputs = next(regressions)
        units = in_sample
        if isinstance(rows, BatchedRows) and rows.share < 1:
            units = [kind.for_other_rows() for kind in units]
            sandwich = self._streamed(rows, units).sandwich(units)
        else:
            each = [first.sandwich(units), *(r.sandwich(u) for r, u, *_ in regressions)]
            sandwich = over_imputations(each, bool(self.fit.outcome.completed))
            more = [meat for u in units for meat in self._learnt_by_code(u, sandwich, data, inputs)]
            sandwich = replace(sandwich, meats=(*sandwich.meats, *more)) if more else sandwich
        correction = self.correction(sandwich)
        if self._has_segments(rows) and sandwich.is_usable:
            correction = replace(
                correction, segments=dict(self._segments(first, units, data, inputs))
            )
        if self.cluster and self.fit.spec.updates:
            correction = replace(correction, clusters=digests(first.gathered))
        if not sandwich.is_usable or self.columns.splines:
            return correction, []
        case = Case(self.fit, correction, first, data, inputs, in_sample)
        cautions, curves = cautions_on(case, rows.share)
        if not curves:
            return correction, cautions
        numbers = {name: case.numbers[name] for name in curves}
        columns = self.columns.with_splines_in(numbers, first.counted)
        curved, _ = replace(self, columns=columns.placed_in(data.encoding)).of_all(rows, given)
        if not curved.sandwich.is_usable:
            return correction, cautions
        return curved, [
            caution_on_curves(case, caution.columns, ON_PREDICTIONS)
            if caution.code == CURVE and set(caution.columns) <= set(curves)
            else caution
            for caution in cautions
        ]

    def correction(self, sandwich: Sandwich) -> Correction:
        fit, posterior = self.fit, self.fit.posterior
        spans_model = (
            isinstance(posterior, LinearPosterior)
            and moves_as_its_columns(posterior.model)
            and not (self.columns.is_flexible or fit.family.has_thresholds or fit.outcome.completed)
            and fit.family.horizon is None
        )
        return Correction(self.columns, sandwich, self.draws, spans_model, _is_design_based(fit))

    def regression(
        self,
        data: Training,
        inputs: Inputs,
        share: float = 1.0,
        earlier: Sandwich | None = None,
        scores: Scores | None = None,
    ) -> tuple[Regression, list[Units], Training, Inputs]:
        """On complete rows, which are this `share` of the table."""
        scores, size = scores or self.scorer(data), self._sample_size
        if not np.isfinite(scores.score).all():
            raise UncorrectedError(NOT_FINITE)
        if self.given or self.cluster:
            units = [self.given or Units("declared", self.cluster)]
        else:
            information = scores.information[:, 0, 0].clip(1e-300)
            residuals = scores.score[:, 0] * np.sqrt(
                say_of(information, data.weights) / information
            )
            residuals *= 1 if data.weights is None else data.weights
            width = scores.score.shape[1] * self.columns.width
            units = dependences(data, inputs, residuals, width, share == 1)
        groups = (
            self._groups if share == 1 and earlier is None and scores.score.shape[1] == 1 else []
        )
        labels = [kind.labels(inputs) for kind in units]
        taken = 1.0 if groups else size / len(data.y)
        gathered, net = gather(self.columns, data, scores, labels, taken, self.scorer.n_jobs), None
        sample = gathered.sample
        if self.cluster and earlier is None and len(gathered.by_unit[0].labels) < 2:
            raise DataError(f"cluster needs two or more values, and {self.cluster!r} has one.")
        if groups:
            information = sample.information.ravel()
            net = self._net_of(data, sample.columns, information * sample.weights)
            gathered = net_of_groups(sample, net, self._absorbed(data) * information)
        return self._regression(gathered, net, earlier), units, data, inputs

    def _learnt_by_code(
        self, units: Units, whole: Sandwich, data: Training, inputs: Inputs
    ) -> list[Meat]:
        """A flexible model learns each group's own level and slopes from its code, and each time's
        from its date, and so its residuals hide them. They are taken again, with that at its mean.
        """
        name = units.column or ""
        place = data.encoding.places.get(name, slice(0, 0))
        if not self.columns.is_flexible or units.kind == "declared" or place.start == place.stop:
            return []

        def at_its_mean(encoding: Encoding, rows: Encoded) -> Encoded:
            values, span = np.array(rows.dense()), encoding.places.get(name, slice(0, 0))
            span = (
                slice(span.start, span.start + 1) if units.kind == "time" else span
            )  # not its cycles
            values[:, span] = values[:, span].mean(axis=0)
            return replace(rows, values=values)

        scorer = replace(self, draws=FEWEST_DRAWS).scorer
        scores = scorer(replace(data, rows=self.fit.changed(data.rows, at_its_mean)))
        regression, alike_in, *_ = self.regression(data, inputs, scores=scores)
        # Groups whose levels clearly differ are as good as named, so a hint is enough.
        without = regression.sandwich([replace(u, is_modelled=u.correlation > 0) for u in alike_in])
        sources = np.array(self.columns.sources * scores.score.shape[1])
        alike = sources[:, None] == sources  # a number, its square and its cube
        # A column that does not persist in time gains from what the model learnt of the level.
        along = (meat.applies for meat in whole.meats if (meat.kind, meat.column) == ("time", name))
        concerned = next(along, False) if units.kind == "time" else True
        return [
            replace(
                meat,
                matrix=whole.information @ covariance @ whole.information,
                applies=alike @ (meat.applies & concerned),
            )
            for meat, covariance in zip(without.meats, without.robust, strict=True)
            if (meat.kind, meat.column) == (units.kind, name)
        ]

    @property
    def _sample_size(self) -> int:
        return sample_size(self.columns, self.fit.family.contrasts.shape[1])

    def _regression(
        self, gathered: Gathered, net: np.ndarray | None = None, earlier: Sandwich | None = None
    ) -> Regression:
        family, target = self.fit.family, self.fit.target
        # Counts of trials or events, and known errors, need no residuals to show their noise.
        learns_noise = not (SE in target.known or (family.counts and not family.precision))
        return Regression(
            gathered, gathered.sample, learns_noise, self.columns.is_flexible, net, earlier
        )

    @property
    def _groups(self) -> list[Term]:
        """Varying terms, and those for time: what makes the rows alike, in the model itself."""
        posterior = self.fit.grouped.posterior
        terms = posterior.model.others if isinstance(posterior, LinearPosterior) else ()
        is_single = self.fit.grouped is self.fit  # of a mixture, only its groups count
        terms = tuple(term for term in terms if is_single or isinstance(term, Varying))
        return [term for term in terms if term.block_size and not term.predictor]

    def _net_of(self, data: Training, columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The columns less their best linear prediction by the groups, as in generalised least
        squares."""
        posterior, groups = self.fit.grouped.posterior, self._groups
        assert isinstance(posterior, LinearPosterior)
        typical = posterior.typical()
        matrix = sparse.hstack([sparse.csr_array(t.matrix(data.rows)) for t in groups], "csr")
        weighted = sparse.csr_array(matrix.T * weights)
        precision = sparse.block_diag([typical.precision(term) for term in groups])
        system, sums = sparse.csc_array(weighted @ matrix + precision), weighted @ columns
        if sorted([0, *(len(term.labels) for term in groups)])[-2] < MOST_FACTORED_LEVELS:
            factor = scipy.sparse.linalg.splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0)
            return columns - matrix @ factor.solve(sums)
        solve = partial(scipy.sparse.linalg.cg, system, M=sparse.diags_array(1 / system.diagonal()))
        return columns - matrix @ np.column_stack([solve(total, rtol=1e-8)[0] for total in sums.T])

    def _absorbed(self, data: Training) -> np.ndarray:
        """What the groups' own coefficients add to each row's eta."""
        added = np.zeros(len(data.y))
        for weight, part in self.fit.parts:
            for term in self._groups if isinstance(part.posterior, LinearPosterior) else ():
                coefficients = part.posterior.typical().coefficients[term.key].ravel()  # type: ignore[attr-defined]
                added += weight * (term.matrix(data.rows) @ coefficients)
        return added

    def _tables(self, rows: TrainingRows, inputs: Inputs) -> Iterator[tuple[Training, Inputs]]:
        """The rows without gaps: once, or completed in several ways."""
        data, fit = rows.data, self.fit
        if fit.outcome.completed:
            yield from ((table, inputs) for table in fit.outcome.completed)
            return
        is_written = self.columns.design.products is not None  # whose functions may refuse a draw
        if (
            gaps.complete_rows(data).all()
            or is_written
            or rows.share < 1
            or gaps.complete_rows_serve(data, outcome := outcome_columns(data, fit.family))
        ):
            yield complete_part(data, inputs)
            return
        encoding = data.encoding.without_indicators()
        unknown = replace(encode(encoding, inputs, surveyed=True), known=data.rows.known)
        unknown_data = replace(data, encoding=encoding, rows=unknown)
        tables = imputations(
            unknown_data, imputed_columns(unknown_data), outcome, np.random.default_rng(0)
        )
        for table in islice(tables, IMPUTATIONS):
            yield (
                replace(data, rows=fit.changed(data.rows, partial(gaps.completed_like, table))),
                inputs,
            )

    def _streamed(self, rows: BatchedRows, units: list[Units]) -> Regression:
        scorer = replace(self.scorer, n_jobs=1 if rows.batches.spread else self.scorer.n_jobs)
        columns, share = self.columns, self._sample_size / rows.count  # only these travel

        def of_batch(data: Training, labelled: Labelled) -> Gathered | None:
            if not gaps.complete_rows(data).any():
                return None
            data, inputs = complete_part(data, labelled.inputs)
            labels = [kind.labels(inputs) for kind in units]
            with np.errstate(all="ignore"):
                return gather(columns, data, scorer(data), labels, share, scorer.n_jobs)

        gathered = rows.total(of_batch, Gathered.merged, "Correcting the effects")
        return self._regression(gathered)

    def _has_segments(self, rows: TrainingRows) -> bool:
        """Not if the user wrote the terms, nor if that would take longer than an exact fit."""
        if rows.share < 1 or not self.fit.spec.model.preset.corrects_segments:
            return False
        if self._groups:
            return self.fit.grouped is not self.fit and self.fit.family.outputs == 1
        return self.columns.is_flexible or len(rows.data.y) * self.columns.width**2 < SEGMENT_WORK

    def _segments(
        self, whole: Regression, units: list[Units], data: Training, inputs: Inputs
    ) -> Iterator[tuple[str, tuple[Sandwich | None, ...]]]:
        """Such a model shrinks or denies the differences between segments, so each is corrected."""
        room = SEGMENT_CELLS // len(whole.totals.score) ** 2
        coded = [
            (name, codes, len(levels))
            for name, (codes, levels) in level_codes(data.encoding, data.rows)
        ]
        coded = sorted(
            (column for column in coded if column[2] <= MOST_SEGMENTS), key=lambda column: column[2]
        )
        if not coded or coded[0][2] > room:
            return
        scores = self.scorer(data)
        if (
            self._groups
        ):  # too few of a group's rows are in a segment to take it out: it is a cluster
            absorbed = self._absorbed(data)[:, None] * scores.information[:, 0]
            scores = scores._replace(score=scores.score + absorbed)
            units = [replace(u, kind="declared") if u.is_modelled else u for u in units]
            units.sort(key=lambda kind: kind.kind != "declared")
        labels = [kind.labels(inputs) for kind in units]

        def of_rows(rows: np.ndarray) -> Sandwich | None:
            if data.copies[rows].sum() < SEGMENT_ROWS_A_COLUMN * whole.inverse.rank:
                return None
            segment_units = [
                replace(u, order=None if u.order is None else u.order[rows]) for u in units
            ]
            segment_labels = [codes[rows] for codes in labels]
            share = self._sample_size / len(rows)
            gathered = gather(
                self.columns, data.take(rows), scores.take(rows), segment_labels, share, 1
            )
            return self._regression(gathered).sandwich(segment_units)

        for name, codes, count in coded:
            if (room := room - count) >= 0:
                yield name, tuple(of_rows(np.flatnonzero(codes == level)) for level in range(count))


def _as_linear(fit: Fit, may_grow: bool) -> LinearPosterior | None:
    """Its posterior, if the working regression is to have that one's own columns."""
    posterior = fit.posterior
    if not isinstance(posterior, LinearPosterior):
        return None
    has_room = fit.target.weight >= ROWS_A_BASIS_TERM * len(posterior.design.names)
    is_plain = posterior.design.expansion is None
    return posterior if is_plain or has_room or may_grow or _is_design_based(fit) else None


def _is_design_based(fit: Fit) -> bool:
    return fit.spec.cluster is not None or fit.target.weighting.survey


def moves_as_its_columns(model: LinearModel) -> bool:
    """Whether the fixed effects are all that its mean depends on."""
    return all(term.predictor == "noise" for term in model.others)


def complete_part(data: Training, inputs: Inputs) -> tuple[Training, Inputs]:
    if (complete := gaps.complete_rows(data)).all():
        return data, inputs
    if not complete.any():
        raise UncorrectedError("no row is without a gap")
    return data.take(rows := np.flatnonzero(complete)), inputs.take(rows)


def digests(gathered: Gathered) -> np.ndarray:
    """Of the declared clusters' names: short and one-way, since they are saved."""
    return np.unique(gathered.by_unit[0].labels >> np.uint64(16))
