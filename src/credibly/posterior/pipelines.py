"""The fit at the end of a scikit-learn `Pipeline`, which takes rows as they are before it."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from credibly.matrices import as_dense
from credibly.posterior.evidence import HELD_OUT, Evidence, NoEvidenceError
from credibly.posterior.fit import Fit, fit_of, spec_of
from credibly.tables.frames import as_inputs
from credibly.tables.training import Labelled, Training


def labelled_for(model: Any, X: Any, y: Any, sample_weight: Any = None) -> Labelled:
    """For an estimator or a Pipeline, whose formula may name the target, and whose fit may have
    named the column of weights."""
    fit = getattr(last_step(model), "_fitted", None) if sample_weight is None else None
    if fit and (name := fit.target.weighting.column) and name in getattr(X, "columns", ()):
        sample_weight = name
    return spec_of(last_step(model)).labelled(X, y, sample_weight)


def target_name(model: Any) -> str | None:
    return spec_of(last_step(model)).target


def last_step(model: Any) -> Any:
    return last_step(model[-1]) if hasattr(model, "named_steps") else model


def fit_through_steps(model: Any, labelled: Labelled | None = None) -> Fit:
    """`fit_of`, for an estimator or a Pipeline. `labelled` are the training rows, if at hand."""
    if not hasattr(model, "named_steps"):
        return fit_of(model)
    if len(model) == 1:
        return fit_through_steps(model[-1], labelled)
    steps, fit = model[:-1], fit_of(model[-1])
    return PipelineFit.of(fit, steps, labelled is not None and _learn_from_targets(steps, labelled))


@dataclass(frozen=True, kw_only=True)
class PipelineFit(Fit):
    """Its other fields are those of `last`."""

    last: Fit
    steps: Any  # the fitted transformers
    supervised: bool

    @classmethod
    def of(cls, last: Fit, steps: Any, supervised: bool) -> "PipelineFit":
        shared = {field.name: getattr(last, field.name) for field in fields(Fit)}
        return cls(**shared, last=last, steps=steps, supervised=supervised)

    @property
    def inputs_saw_targets(self) -> bool:
        return self.supervised

    def complete(self, labelled: Labelled) -> np.ndarray | None:
        return self.last.complete(self._transformed(labelled))

    def with_targets(self, labelled: Labelled) -> Training:
        return self.last.with_targets(self._transformed(labelled))

    def on_fold(self, labelled: Labelled) -> Fit:
        """The steps are fitted again too, or what they learnt would give the other rows away."""
        from sklearn.base import clone  # which is slow to import, and a Pipeline has done so

        steps = clone(self.steps)
        inputs = as_inputs(steps.fit_transform(labelled.inputs.data, labelled.y))
        last = self.spec.for_a_fold().fit(replace(labelled, inputs=inputs), self.target.classes)
        return PipelineFit.of(last, steps, self.supervised)

    def evidence(self, labelled: Labelled, data: Training) -> Evidence:
        if self.supervised:
            raise NoEvidenceError(
                "The Pipeline's steps learn from the target, which would then count twice in the "
                f"evidence. {HELD_OUT}"
            )
        return self.last.evidence(self._transformed(labelled), data)

    def _transformed(self, labelled: Labelled) -> Labelled:
        return replace(labelled, inputs=as_inputs(self.steps.transform(labelled.inputs.data)))


def _learn_from_targets(steps: Any, labelled: Labelled) -> bool:
    """Whether shuffled targets change their output. scikit-learn's tags don't say so reliably."""
    from sklearn.base import clone  # which is slow to import, and a Pipeline has done so

    def output(y: pd.Series) -> pd.DataFrame:
        transformed = clone(steps).fit_transform(labelled.inputs.data, y)
        return pd.DataFrame(as_dense(as_inputs(transformed).data))

    y = labelled.y
    shuffled = y.iloc[np.random.default_rng(0).permutation(len(y))].set_axis(y.index)
    return not output(y).equals(output(shuffled))
