"""From a table to the `Fit` of one model: encode the rows, infer, and check."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from credibly.assess.baseline import with_baseline
from credibly.batches.base import Batches
from credibly.batches.census import Census
from credibly.fitting.correcting import with_correction
from credibly.fitting.dates import with_cycles, with_drift
from credibly.fitting.rows import BatchedRows, TrainingRows
from credibly.fitting.variance_shares import variance_shares
from credibly.inference.chains import Effort
from credibly.model.response import censoring_notes, require_informative
from credibly.model.survival import for_rows
from credibly.posterior.base import Posterior
from credibly.posterior.blocks import generator
from credibly.posterior.fit import Fit, Spec
from credibly.posterior.mixtures import CAP, HIGHEST_CAP
from credibly.posterior.outcome import Outcome
from credibly.tables.concealing import concealed
from credibly.tables.encoded import Encoded
from credibly.tables.encoding import Encoding
from credibly.tables.frames import Inputs
from credibly.tables.profile import Profile
from credibly.tables.training import Labelled, Training
from credibly.tables.weights import Weighting
from credibly.words import require_count

ONLY_A_MEMBER = "it was fitted as one part of a mixture: ask the mixture, or fit it alone"


@dataclass(frozen=True, kw_only=True)
class SingleSpec(Spec):
    """Of one model, fitted by one method."""

    prior: Any = None
    noise: Any = None
    method: str = "auto"
    chains: int | None = None
    warmup: int | None = None
    draws: int | None = None
    damps: bool = False  # no argument: see `Encoding.damped`

    @abstractmethod
    def infer(self, rows: TrainingRows, rng: np.random.Generator) -> Outcome:
        """Compile the model on these rows, and run its engine."""

    @property
    def effort(self) -> Effort:
        return Effort(self.chains, self.warmup, self.draws, self.n_jobs, share=self.effort_share)

    def check(self) -> None:
        super().check()
        for name, least in (("chains", 1), ("warmup", 0), ("draws", 1)):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name), least)
        self.model.check()

    def fit(
        self, labelled: Labelled, classes: np.ndarray | None = None, like: Encoding | None = None
    ) -> Fit:
        labelled, data = self.encoded(labelled, classes, like)
        rows = TrainingRows(self.encoder, self._prepared(data))
        notes = [*labelled.notes, *censoring_notes(data)]
        return self._fitted(rows, labelled.inputs, len(labelled), notes)

    def encoded(
        self, labelled: Labelled, classes: np.ndarray | None, like: Encoding | None = None
    ) -> tuple[Labelled, Training]:
        """The rows that a fit keeps, and those as numbers."""
        encoder = self.encoder
        labelled = encoder.weighted(labelled)
        classes = self.response.classes_of(labelled.y) if classes is None else classes
        encoding = encoder.survey(labelled, like)
        if like is None:
            encoding = encoder.without_identifiers(encoding, len(labelled))
        encoding = encoder.settled(encoding)
        if encoding.has_gaps and (kept := encoder.kept(encoding, labelled)) is not labelled:
            return self.encoded(kept, classes, encoding)
        data = encoder.training(labelled, encoding, classes)
        if (
            self._finds_cycles
            and (encoding := with_cycles(data, labelled.inputs)) is not data.encoding
        ):
            data = encoder.training(labelled, encoding, classes)
        if self.follows_drift:
            data = with_drift(data, self.response.family_for(data.target.classes))
        return labelled, data

    def fit_batches(self, batches: Batches, census: Census) -> Fit:
        classes = self.response.classes_of(census.targets)
        labelled = self.encoder.weighted(census.sample)
        encoding = census.encoding.with_weights_in(labelled.weighting or Weighting())
        sample = self._prepared(self.encoder.training(labelled, encoding, classes))
        rows = BatchedRows(self.encoder, sample, batches, census.rows)
        fit = self._fitted(rows, census.sample.inputs, census.rows, [])
        return replace(fit, spec=replace(self, method=fit.outcome.method))  # as folds are fitted

    def outcome_by(self, method: str, fit: Fit, labelled: Labelled) -> Outcome:
        """That of `fit` if it was by this method; otherwise of a fit with the default effort."""
        if fit.outcome.method == method:
            return fit.outcome
        other = replace(self, method=method, chains=None, warmup=None, draws=None, is_fold=True)
        return other.fit(labelled, fit.target.classes, fit.encoding).outcome

    @property
    def follows_drift(self) -> bool:
        """Whether it takes a trend unasked, where the level drifts along a date."""
        return self._finds_cycles

    @property
    def _finds_cycles(self) -> bool:
        """A prior of the user's may count the columns, and the imputer knows a date as one."""
        is_default = self.prior is None or isinstance(self.prior, Mapping)
        may_add = (is_default or self.shortlists) and self.model.missing_rule != "impute"
        return may_add and self.model.preset.finds_cycles

    def _prepared(self, data: Training) -> Training:
        family = for_rows(self.response.family_for(data.target.classes), data)
        require_informative(data, family)
        return with_baseline(data, family)

    def _fitted(self, rows: TrainingRows, inputs: Inputs, count: int, notes: list[str]) -> Fit:
        """`inputs` are those of `rows.data`, which is a sample of `count` rows or all of them."""
        data, encoding = rows.data, replace(rows.data.encoding, damped=self.damps)
        outcome = self.infer(rows, generator(self.random_state)).with_notes(*notes)
        outcome = outcome.with_notes(*_unbounded_mean(outcome.posterior, data.rows))
        if not self.is_fold:
            encoding = replace(
                encoding, profile=Profile.of(encoding.features, data.rows, data.weights)
            )
            outcome = replace(outcome, shares=variance_shares(outcome, data))
        fit = Fit(self, concealed(encoding), rows.target, rows.fingerprint, outcome, rows=count)
        if self.is_member:
            fit = replace(fit, outcome=replace(outcome, why_uncorrected=ONLY_A_MEMBER))
        elif not self.is_fold:
            fit = with_correction(fit, rows, inputs)
        return replace(fit, outcome=replace(fit.outcome, completed=()))


def _unbounded_mean(posterior: Posterior, rows: Encoded) -> list[str]:
    if not posterior.family.grows_exponentially or posterior.family.is_restricted:
        return []
    mixture = posterior.predictive(rows.take(slice(20)))
    if not (mixture.capped_means < mixture.means).any():
        return []
    return [
        "These rows leave so much doubt about the upper tail that the predictive mean is infinite, "
        f"or rests on a few draws. So each draw is capped, at {CAP:g} to {HIGHEST_CAP:,g} times "
        "the median one. Quantiles and intervals need no such cap."
    ]
