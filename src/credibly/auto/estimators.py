"""The estimators that choose for you."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, NoReturn

import numpy as np
from sklearn.base import clone, is_classifier

from credibly.assess.calibration import Check
from credibly.assess.folds import FEWEST_ROWS, Folds, folds_for
from credibly.assess.held_out import HeldOut
from credibly.auto.blend import Blend, EncodedForEach
from credibly.auto.candidates import default_candidates, suited
from credibly.auto.weighing import Contest, Tried
from credibly.batches.collections import collected
from credibly.estimators.base import Classifier, Estimator, Regressor
from credibly.estimators.fitted import Fitted, Outcome, SavedEstimator
from credibly.estimators.kinds import SINGLE_KINDS, restored
from credibly.posterior.blocks import generator
from credibly.posterior.diagnostics import Diagnostics
from credibly.tables.encoded import Encoded
from credibly.tables.encoding import Encoding
from credibly.tables.frames import as_inputs
from credibly.tables.training import Labelled, Training

FOLDS = 3
WEIGHED_ROWS = 3000  # by default, no more folds are fitted once this many rows were held out


class Auto(Estimator):
    """What the automatic regressor and classifier share."""

    # What the command line asks of the default candidates: the arguments of `default_candidates`.
    _asked: Mapping[str, Any] = {}

    def __init__(
        self,
        *,
        candidates: Mapping[str, Any] | None = None,
        cv: Any = None,
        random_state: Any = None,
        verbose: int = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.candidates = candidates
        self.cv = cv
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    @property
    def models_(self) -> dict[str, Any]:
        """The candidates by name, each fitted on all the rows."""
        return {member.name: restored(member.estimator) for member in self._blend.members}

    @property
    def weights_(self) -> dict[str, float]:
        """Each candidate's share of the mixture."""
        return {member.name: member.weight for member in self._blend.members}

    @property
    def held_out_(self) -> Check | None:
        """The mixture's scores and calibration on held-out rows; None if there were too few.

        Each fold is scored by candidates fitted without it, under weights set by the other folds.
        """
        return self._held_out.check if self._held_out else None

    @property
    def log_evidence_(self) -> NoReturn:
        """Auto has none: ask one of `models_`."""
        raise AttributeError("Auto has no evidence of its own: ask one of its models_.")

    @property
    def _blend(self) -> Blend:
        assert isinstance(self._outcome.posterior, Blend)
        return self._outcome.posterior

    @property
    def _held_out(self) -> HeldOut | None:
        return self._outcome.carried

    @property
    def _counts(self) -> bool:
        fitted = self.__sklearn_is_fitted__()
        return next(iter((self.models_ if fitted else self._offered()).values()))._counts

    def _offered(self) -> Mapping[str, Estimator]:
        return self.candidates or default_candidates(is_classifier(self), **self._asked)

    def _check_common_parameters(self) -> None:
        self._check_parameters()
        super()._check_common_parameters()

    def _check_parameters(self) -> None:
        if self.candidates is None:
            return
        if not isinstance(self.candidates, Mapping) or not self.candidates:
            raise ValueError(f"candidates must map names to estimators; got {self.candidates!r}.")
        task = "Classifier" if is_classifier(self) else "Regressor"
        kinds = (SINGLE_KINDS[f"Linear{task}"], SINGLE_KINDS[f"Network{task}"])
        for name, model in self.candidates.items():
            if not isinstance(name, str) or not isinstance(model, kinds):
                raise ValueError(
                    f"Each candidate needs a name, and must be a Linear{task} or a Network{task}; "
                    f"got {name!r}: {model!r}."
                )
            model._check_common_parameters()
        if len({model._counts for model in self.candidates.values()}) > 1:
            raise ValueError(
                "A mixture can't hold both count models and continuous ones. Use compare to "
                "choose between them."
            )

    def _fitted_on(self, labelled: Labelled, classes: Any, like: Encoding | None = None) -> Fitted:
        rng = generator(self.random_state)
        cv = self.cv
        if like is not None:  # some of the rows, to which pairs of row numbers no longer apply
            labelled = replace(labelled, inputs=like.columns_of(labelled.inputs))
            cv = cv if isinstance(cv, Integral | str) or hasattr(cv, "split") else None
        self._survey(labelled)  # bad cells are named before anything else trips on them
        folds = self._folds(cv, labelled, rng)
        candidates, notes = dict(self._offered()), list[str]()
        if self.candidates is None:  # the user's own are all tried
            candidates, notes = suited(candidates, labelled, classes)
        if folds is None:
            notes.append("There are too few rows to hold any out, so no candidate was weighed.")
        contest, tried = Contest(labelled, classes, folds, self.n_jobs), {}
        for name, result in contest.run(self._seeded(candidates, rng)).items():
            if isinstance(result, Tried):
                tried[name] = result
            elif self.candidates is None and tried:
                notes.append(f"Left out the {name} model, since it can't be fitted. {result}")
            else:
                raise result
        blend, held_out = contest.weighed(tried)
        return replace(blend.members[0].fitted, outcome=_outcome(blend, held_out, notes))

    def _folds(self, cv: Any, labelled: Labelled, rng: np.random.Generator) -> Folds | None:
        if cv is None and len(labelled) < FEWEST_ROWS:
            return None
        folds = folds_for(cv, labelled, is_classifier(self), rng, FOLDS)
        return folds.enough_for(WEIGHED_ROWS) if cv is None else folds

    def _seeded(
        self, candidates: dict[str, Estimator], rng: np.random.Generator
    ) -> dict[str, Estimator]:
        def seeded(model: Estimator) -> Estimator:
            seed, own = int(rng.integers(2**31)), model.random_state
            n_jobs = self.n_jobs if model.n_jobs == -1 else model.n_jobs
            return clone(model).set_params(random_state=seed if own is None else own, n_jobs=n_jobs)

        return {name: seeded(model) for name, model in candidates.items()}

    def _encode(self, X: Any) -> Encoded:
        inputs = as_inputs(*collected(X))
        self._fitted.encoding.locate(inputs, type(self).__name__)
        return EncodedForEach.of([model._encode(inputs) for model in self.models_.values()])

    def _encoded_with_targets(self, labelled: Labelled) -> Training:
        return replace(super()._encoded_with_targets(labelled), rows=self._encode(labelled.inputs))

    def _saved(self) -> SavedEstimator:
        saved = super()._saved()
        candidates = self.candidates and {k: clone(m)._saved() for k, m in self.candidates.items()}
        cv = self.cv if isinstance(self.cv, Integral | str) else None
        return replace(saved, parameters=saved.parameters | {"candidates": candidates, "cv": cv})


class AutoRegressor(Auto, Regressor):
    """Linear, sparse and network regression, weighed on held-out rows and mixed.

    Args:
        candidates: Estimators by name. Left out, they are "linear", "sparse" (a horseshoe) and
            "network", less those that don't suit the table's shape.
        cv: The folds: their number (3 if left out), the name of a column of dates or groups to
            split by, a scikit-learn splitter, or (train, test) pairs of row numbers.
        random_state: The seed. The same one gives the same result, whatever `n_jobs` is.
        verbose: Whether to write progress to standard error.
        n_jobs: How many cores to use; -1 is all.
    """


class AutoClassifier(Auto, Classifier):
    """Linear, sparse and network classification, weighed on held-out rows and mixed.

    The arguments are those of `AutoRegressor`.
    """


def _outcome(blend: Blend, held_out: HeldOut | None, notes: list[str]) -> Outcome:
    used = {member.name: member.fitted.outcome for member in blend.members if member.weight}

    def of_members(lines: Any) -> list[str]:
        return [f"{name}: {line}" for name, outcome in used.items() for line in lines(outcome)]

    problems = of_members(lambda outcome: outcome.diagnostics.problems)
    problems += held_out.check.problems if held_out else ()
    return Outcome(
        blend,
        "stacking",
        Diagnostics(tuple(problems)),
        (*notes, *of_members(lambda outcome: outcome.notes)),
        tuple(of_members(lambda outcome: outcome.priors)),
        carried=held_out,
    )
