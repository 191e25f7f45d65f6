"""Rows that follow a summary of earlier ones, which is how a linear model learns more."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from credibly.assess.baseline import with_baseline
from credibly.errors import DataError
from credibly.fitting.correcting_updates import with_correction_updated
from credibly.fitting.drift import followed
from credibly.fitting.layout import Layout, term_context
from credibly.fitting.pipeline import SingleSpec
from credibly.fitting.rows import TrainingRows
from credibly.inference.exact.sparse_rows import Summary, merged
from credibly.inference.glm.earlier_rows import MOST_WIDE_COEFFICIENTS, EarlierRows
from credibly.inference.glm.quadratic import Quadratic
from credibly.model.encoder import Encoder
from credibly.model.formula.frame import ModelFrame
from credibly.model.linear import LinearModel, size_of_eta
from credibly.model.moments import Moments
from credibly.model.response import require_informative
from credibly.model.survival import for_rows
from credibly.model.terms.base import Matrix
from credibly.model.terms.design import Design
from credibly.posterior.blocks import generator
from credibly.posterior.fit import Fit
from credibly.posterior.linear.base import LinearPosterior
from credibly.posterior.linear.pooled import PooledDraws
from credibly.posterior.outcome import Outcome
from credibly.tables.concealing import concealed
from credibly.tables.encoding import Encoding
from credibly.tables.fingerprints import digest, require_new_rows
from credibly.tables.profile import Profile
from credibly.tables.targets import Target
from credibly.tables.training import Labelled, Training
from credibly.words import listed

ENOUGH_TO_TELL_IDENTIFIERS = 1000  # rows of a first chunk
MOST_DIGESTS = 1000  # a longer stream is remembered by its first chunks and its latest
FEWEST_DIGESTED = 10  # rows: fewer could be guessed from their digest
WITH_GAPS = 'Fit all the rows at once, or use missing="drop" (--missing drop) from the first.'
UPDATED = (
    "Updated through Laplace's approximation: earlier rows count by a quadratic summary, so the "
    "result is approximate, and its check covers only the latest rows."
)


def update(
    spec: SingleSpec, earlier: Fit | None, labelled: Labelled, classes: np.ndarray | None
) -> Fit:
    if earlier and isinstance(earlier.posterior, PooledDraws):
        raise ValueError(f"This model pools imputations, so it can't be updated. {WITH_GAPS}")
    encoder = spec.encoder
    if earlier and earlier.target.weighted:
        labelled = labelled.weighted_as(earlier.target.weighting)
    labelled = _weighted(encoder.weighted(labelled), earlier)
    encoding = _encoding(encoder, earlier, labelled)
    if encoding.has_gaps and (kept := encoder.kept(encoding, labelled, False)) is not labelled:
        return update(spec, earlier, kept, classes)
    data = encoder.training(labelled, encoding, earlier.target.classes if earlier else classes)
    family = spec.response.family_for(data.target.classes)
    if not earlier and (family := for_rows(family, data)).horizon:  # which these rows lay out
        require_informative(data, family)
    data = with_baseline(data, earlier.family if earlier and earlier.family.horizon else family)
    if data.rows.unknowns:
        sources = listed([unknown.source for unknown in data.rows.unknowns])
        raise DataError(f"{sources} has missing cells, which an update can't impute. {WITH_GAPS}")
    digests = _digests(data, data.fingerprint(spec.n_jobs), earlier)
    rows = LaterRows(encoder, data, earlier) if earlier else FirstRows(encoder, data)
    outcome = spec.infer(rows, generator(spec.random_state)).with_notes(*labelled.notes)
    outcome = rows.within_reach(outcome) if isinstance(rows, LaterRows) else outcome
    if repeating := encoding.repeating_identifiers(labelled.inputs):
        outcome = outcome.with_problems(
            f"{listed(repeating)} looked like an identifier in the first rows and was left out, "
            "but its values now repeat. To use it, fit all the rows at once."
        )
    outcome = replace(outcome, digests=digests)
    profile: Profile | None = Profile.of(encoding.features, data.rows, data.weights)
    count, job = len(data.y), None
    if earlier:  # whose file may be too old to have a profile, or a count
        profile = earlier.encoding.profile and profile and earlier.encoding.profile.merged(profile)
        count, job = count + (earlier.rows or round(earlier.target.weight)), earlier.job
    encoding = concealed(replace(encoding, profile=profile))
    fit = Fit(spec, encoding, rows.target, rows.fingerprint, outcome, job=job, rows=count)
    carry = rows.layout().carry if earlier else None
    return with_correction_updated(fit, data, labelled.inputs, earlier, carry)


class FirstRows(TrainingRows):
    """The first chunk of several."""

    at_once, may_grow = False, True

    def spanning_matrix(self, model: LinearModel) -> Matrix | None:
        """In the span of these rows, a large model could keep no summary for the next."""
        size = len(model.fixed.labels) * model.family.contrasts.shape[1]
        return super().spanning_matrix(model) if size <= MOST_WIDE_COEFFICIENTS else None


@dataclass
class LaterRows(FirstRows):
    """`data` holds the new ones, and the `earlier` fit a summary of the others."""

    earlier: Fit

    @cached_property
    def target(self) -> Target:
        return self.earlier.target.merged(self.data.target)

    @property
    def fingerprint(self) -> np.ndarray:
        before = self.earlier.fingerprint
        return super().fingerprint + np.append(before[0], before[1:] @ self._carry)

    @property
    def earlier_outcome(self) -> Outcome:
        return self.earlier.outcome

    def layout(self) -> Layout:
        """That of the earlier rows, with any new groups, and priors in the target's new size."""
        spec, model, frame = self.encoder.spec, self._model, ModelFrame(self.data)
        design, carry = self._design(frame)
        before, now = (
            size_of_eta(model.family, target, True, spec.priors.noise)
            for target in (self.earlier.target, self.target)
        )
        all_rows, others = replace(self.data, target=self.target), []
        for term in model.others:
            context = term_context(spec, term.predictor, design, all_rows)
            others.append(term.extended(frame, context, 1.0 if term.predictor else now / before))
        intercept = model.intercept is not None
        return Layout(
            spec, model.family, design, intercept, tuple(others), model.imputer, carry=carry
        )

    def summary(self, layout: Layout) -> Summary:
        if not isinstance(before := self.earlier.outcome.row_summary, Summary):
            raise self._without_summary()
        return merged(before.mapped(_with_identity(layout.carry, 1)), super().summary(layout))

    def moments(self, layout: Layout) -> Moments:
        return self._earlier_rows.moments.mapped(layout.carry).merged(super().moments(layout))

    def spanning_matrix(self, model: LinearModel) -> None:
        return None

    def earlier_likelihood(self, layout: Layout, model: LinearModel) -> Quadratic:
        return self._earlier_rows.under(self._model, model, layout.carry)

    def within_reach(self, outcome: Outcome) -> Outcome:
        """It refuses an `outcome` for which the earlier rows' summary no longer holds."""
        if not isinstance(after := outcome.row_summary, EarlierRows):
            return outcome
        assert isinstance(outcome.posterior, LinearPosterior)
        models, carry = (
            (self._model, outcome.posterior.model),
            self._design(ModelFrame(self.data))[1],
        )
        return replace(outcome, row_summary=followed(self._earlier_rows, after, *models, carry))

    def notes_on_mode(self, method: str) -> list[str]:
        if self.earlier.outcome.method != "mcmc":
            return [UPDATED]
        return [UPDATED, "The earlier draws were replaced. To sample again, fit all the rows."]

    def _design(self, frame: ModelFrame) -> tuple[Design, sparse.csr_array]:
        """And the matrix that takes the earlier design's columns to its own."""
        design, encoding = self._model.fixed.design, self.data.encoding
        if design.products is None and self._model.imputer is None:
            earlier, prior = design, self.encoder.spec.prior
            design = Design.of(encoding, design.expansion, prior._reference_levels)
            if earlier.steps is not None:  # a new column is a level, or marks gaps
                steps = dict(zip(self.earlier.encoding.features, earlier.steps, strict=False))
                kept = [steps.get(feature, 1.0) for feature in encoding.features]
                design = replace(design, steps=np.append(kept, earlier.steps[len(steps) :]))
            return design, _with_identity(self._carry, len(design.names) - len(encoding.features))
        known = set(self.earlier.encoding.features)
        frame.refuse_new([feature.name for feature in encoding.features if feature not in known])
        frame.refuse_new_levels(design.products.variables if design.products else ())
        return design, sparse.eye_array(len(design.names), format="csr")

    @cached_property
    def _carry(self) -> sparse.csr_array:
        return self.data.encoding.carry(self.earlier.encoding)

    @property
    def _model(self) -> LinearModel:
        assert isinstance(self.earlier.posterior, LinearPosterior)
        return self.earlier.posterior.model

    @property
    def _earlier_rows(self) -> EarlierRows:
        if not isinstance(kept := self.earlier.outcome.row_summary, EarlierRows):
            raise self._without_summary()
        return kept

    def _without_summary(self) -> ValueError:
        if self.earlier.outcome.row_summary is not None:
            return ValueError("The model's arguments have changed since it was fitted: call fit.")
        return ValueError(
            "This model kept no summary of its rows to go on from: it was fitted by another "
            "method or an earlier release, or has more coefficients than rows. Fit it again on all "
            "the rows, or use partial_fit from the first chunk on."
        )


def _weighted(labelled: Labelled, earlier: Fit | None) -> Labelled:
    is_survey = labelled.weighting is not None and labelled.weighting.survey
    if earlier and is_survey != earlier.target.weighting.survey:
        raise DataError(
            "Either these rows or the earlier ones have survey weights, and the others have none. "
            'Give all rows their weights. If those count copies, pass weighting="counts".'
        )
    return labelled


def _digests(data: Training, fingerprint: np.ndarray, earlier: Fit | None) -> tuple[int, ...]:
    """Those of the chunks so far. It refuses one that the model has already learnt."""
    of_chunk, kept = digest(data.encoding, fingerprint), earlier.outcome.digests if earlier else ()
    if earlier:
        whole = digest(earlier.encoding, earlier.fingerprint)
        require_new_rows(data, of_chunk, {whole, *kept})
        if not kept and (earlier.rows or earlier.target.weight) >= FEWEST_DIGESTED:
            kept = (whole,)
    return (*kept[: MOST_DIGESTS - 1], of_chunk) if len(data.y) >= FEWEST_DIGESTED else kept


def _encoding(encoder: Encoder, earlier: Fit | None, labelled: Labelled) -> Encoding:
    if earlier:
        encoding = earlier.encoding.merged(encoder.survey(labelled, like=earlier.encoding))
        return encoder.settled(encoding, earlier.encoding)
    encoding, enough = encoder.survey(labelled), len(labelled) >= ENOUGH_TO_TELL_IDENTIFIERS
    return encoder.settled(encoder.without_identifiers(encoding, None) if enough else encoding)


def _with_identity(matrix: sparse.csr_array | None, more: int) -> sparse.csr_array:
    return sparse.csr_array(sparse.block_diag([matrix, sparse.eye_array(more)]))
