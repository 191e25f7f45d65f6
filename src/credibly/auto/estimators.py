"""The estimators that choose for you."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self

from credibly.assess.calibration import Check
from credibly.auto.posterior import Member, StackedFit
from credibly.auto.spec import NO_EVIDENCE, AutoSpec
from credibly.estimators.base import Classifier, Estimator, Regressor, estimator_of, listing_classes
from credibly.fitting.pipeline import SingleSpec
from credibly.posterior.fit import spec_of


class Auto(Estimator):
    """What the automatic regressor and classifier share."""

    _spec_type = AutoSpec
    candidates: Mapping[str, Any] | None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit and weigh the candidates, on the rows X and their targets y.

        `groups` names a column, or labels each row with its customer, patient or the like. Those
        are held out whole, and effects allow for them. Left out, such units are looked for.
        """
        return self._fit(replace(self._spec(), groups=groups), X, y, sample_weight)

    @property
    def models_(self) -> dict[str, Any]:
        """The candidates by name, each fitted on all the rows, for as long as predictions need."""
        in_sorted_order = self._fitted.target.listed_sorted
        return {
            member.name: estimator_of(member.fit.spec, listing_classes(member.fit, in_sorted_order))
            for member in self._members
        }

    @property
    def weights_(self) -> dict[str, float]:
        """Each candidate's share of the mixture."""
        return {member.name: member.weight for member in self._members}

    @property
    def held_out_(self) -> Check | None:
        """The mixture's scores and calibration on held-out rows; None if there were too few.

        Each fold is scored by candidates fitted without it, under weights set by the other folds.
        """
        return self._fitted.held_out and self._fitted.held_out.check

    @property
    def log_evidence_(self) -> NoReturn:
        """Auto has none: ask one of `models_`."""
        raise AttributeError(NO_EVIDENCE)

    @property
    def _members(self) -> tuple[Member, ...]:
        assert isinstance(self._fitted, StackedFit)
        return self._fitted.members

    @classmethod
    def _of(cls, spec: Any) -> Self:
        given = spec.candidates and {k: estimator_of(v) for k, v in spec.candidates.items()}
        return super()._of(replace(spec, candidates=given))

    def _spec(self) -> AutoSpec:
        spec, specs = super()._spec(), {}
        if self.candidates is None:
            return spec
        if not isinstance(self.candidates, Mapping) or not self.candidates:
            raise ValueError(f"candidates must map names to estimators; got {self.candidates!r}.")
        for name, model in self.candidates.items():
            specs[name] = single = spec_of(model) if isinstance(model, Estimator) else None
            suits = isinstance(single, SingleSpec) and single.classify == spec.classify
            if not (suits and isinstance(name, str)):
                task = spec.name.removeprefix(spec.kind)
                raise ValueError(
                    f"Each candidate needs a name, and must be a Linear{task} or a Network{task}; "
                    f"got {name!r}: {model!r}."
                )
        return replace(spec, candidates=specs)


@dataclass(kw_only=True, eq=False, repr=False)
class AutoRegressor(Auto, Regressor):
    """Linear models, boosted trees and a network, weighed on held-out rows and mixed.

    Args:
        candidates: Estimators by name. Left out, they are "linear", "sparse" (a horseshoe) and
            "network", less those that don't suit the table. "trees", "quadratic", "additive"
            (splines) and "gp" (a Gaussian process) join them if they earn a weight.
        cv: The folds: their number (up to 3 if left out), the name of a column of dates or groups
            to split by, a scikit-learn splitter, or (train, test) pairs of row numbers. Left out,
            rows are held out by any dates and repeated units.
        random_state: The seed. The same one gives the same result, whatever `n_jobs` is.
        verbose: Whether to write progress to standard error.
        n_jobs: How many cores to use; -1 is all.
        family: That of the default candidates. Left out, held-out rows choose among those that
            suit the target, or with `exposure` it is "negative_binomial".
        exposure: For counts, the column of X that the expected count is proportional to.
        group_by: Columns whose levels each get an intercept in the default linear candidates. The
            network and the trees take them as categories.
        device: "auto", "cpu" or "gpu": where the default network is sampled.
        time_limit: Seconds, after which the fit gives the best mixture so far, with a note. The
            first candidate is fitted however long that takes.
        cluster: The column of X that tells the independent units, for cluster-robust effects.
        weighting: What `sample_weight` means: "counts", "survey" weights, or "auto" to tell.
    """

    candidates: Mapping[str, Any] | None = None
    cv: Any = None
    random_state: Any = None
    verbose: int = 0
    n_jobs: int | None = -1
    family: str | None = None
    exposure: Any = None
    group_by: Any = None
    device: str = "auto"
    time_limit: float | None = None
    cluster: Any = None
    weighting: str = "auto"


@dataclass(kw_only=True, eq=False, repr=False)
class AutoClassifier(Auto, Classifier):
    """Linear models, boosted trees and a network for classes, weighed on held-out rows and mixed.

    The arguments are those of `AutoRegressor`.
    """

    candidates: Mapping[str, Any] | None = None
    cv: Any = None
    random_state: Any = None
    verbose: int = 0
    n_jobs: int | None = -1
    group_by: Any = None
    device: str = "auto"
    time_limit: float | None = None
    cluster: Any = None
    weighting: str = "auto"
