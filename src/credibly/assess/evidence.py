"""The evidence p(y | X): how well a model, prior included, predicted the rows before seeing any."""

from typing import Any

from credibly.assess.training_rows import training_rows
from credibly.posterior.evidence import Evidence
from credibly.posterior.fit import Fitted
from credibly.posterior.pipelines import fit_through_steps, labelled_for
from credibly.runtime import progress


def evidence(model: Fitted, X: Any, y: Any = None, sample_weight: Any = None) -> Evidence:
    """The log evidence of a fitted model: exact where possible, otherwise by bridge sampling.

    X, y and `sample_weight` are those of the fit. A linear model that was fitted by `map` or
    `laplace` is sampled first, unless that method tuned its scales. A network is fitted again by
    Laplace's approximation, which is rough.

    Raises:
        ValueError: A prior is improper, the fit or the estimate did not converge, or the rows
            are not those of the fit.
    """
    labelled = labelled_for(model, X, y, sample_weight)
    fit = fit_through_steps(model, labelled)
    labelled = fit.kept(labelled)
    progress("Weighing the evidence")
    return fit.evidence(labelled, training_rows(fit, labelled))
