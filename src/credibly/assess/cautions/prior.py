"""Whether the prior has pulled an effect by much of its sd."""

from typing import Any

import numpy as np

from credibly.assess.cautions.case import HARMFUL_SHIFT, INTERVAL, Case, Caution
from credibly.assess.cautions.examined import Examined
from credibly.inference.exact.summary import RowSummary
from credibly.inference.glm.earlier_rows import EarlierRows
from credibly.model.families.base import NOISE
from credibly.model.matrices import as_dense
from credibly.model.priors import Weak
from credibly.words import written

CLEAR = 2.5  # sds from 0, under weak priors


def pulled(case: Case, coef: np.ndarray, covariance: np.ndarray) -> Caution | None:
    """`coef` and `covariance` are those of all the rows, under weak priors.

    An idle column is pulled too, and rightly so. So an effect counts only if it is clear without
    the prior, or lies outside the interval with it. A horseshoe is chosen for that very pull, so
    there it must be clear among all the columns.
    """
    effects = case.effects
    weak = effects.matrix @ coef
    sd = np.sqrt(effects.variance(covariance))
    pull = np.abs(effects.mean - weak) / np.where(effects.sd > 0, effects.sd, sd)
    if case.model.fixed.prior.local:
        pull *= np.abs(weak) > case.threshold(2 * len(weak), 0.05) * sd
    else:
        pull *= (np.abs(weak) > CLEAR * sd) | (pull > INTERVAL)
    if not (found := case.worst(pull, HARMFUL_SHIFT)):
        return None
    found.sort(key=lambda j: -pull[j] * min(abs(weak[j]) / sd[j], CLEAR) ** 2)  # the clear first
    first, remedy = found[0], "leave the prior out"
    if not case.formula:
        remedy = f'fit the formula "{written(case.data.target.name)} ~ .", whose priors are weak'
    text = (
        f"The prior has pulled the effect{'s' * (len(found) > 1)} of {case.named(found, 8)}: "
        f"{effects.names[first]!r} is {effects.mean[first]:.3g}, and under weak priors it is "
        f"{weak[first]:.3g} ± {sd[first]:.2g}. To estimate effects, {remedy}."
    )
    return case.caution("prior", text, found, 1 + pull.max() / INTERVAL)


def under_weak_priors(case: Case, examined: Examined, summary: Any) -> tuple[Any, Any] | None:
    """The coefficients of all the rows, and their covariance; or None, if they can't be had.

    A sample would not show the pull, so there they come from the `summary` kept for updates.
    """
    model = case.model
    if examined.data.rows.unknowns:
        return None
    if case.sampled == 1:
        return case.reference.regression.coef, case.reference.covariance
    is_summarised = isinstance(summary, RowSummary | EarlierRows)
    if model.others or model.family.outputs > 1 or not is_summarised:
        return None
    typical = examined.posterior.typical()
    parts = [typical.coefficients.get(key, np.zeros(1)) for key in ("intercept", model.fixed.key)]
    at = np.concatenate([part.ravel() for part in parts])
    if isinstance(summary, RowSummary):
        means = np.append(1, summary.mean - np.append(model.fixed.centre, 0))
        root = np.vstack([summary.weight**0.5 * means, np.pad(summary.root, [(0, 0), (1, 0)])])
        X, y = np.split(root / typical.auxiliary[NOISE].item(), [-1], axis=1)
        information, gradient = X.T @ X, (y[:, 0] - X @ at) @ X
    else:
        first, expansion = int(model.intercept is None), summary.expansion
        gradient = np.pad(expansion.at(at[first:], expansion.auxiliary)[1], (first, 0))
        information = np.pad(as_dense(expansion.information), (first, 0))
    # One step of Newton's method, on the standardised columns.
    kept, units, coef = examined.kept, examined.units[examined.kept], examined.standardised(at)
    spread = (np.append(0, model.fixed.sd)[kept] / units).clip(1e-3)
    prior = (spread / (Weak().scale * model.target_scale)) ** 2
    information = information[np.ix_(kept, kept)] / np.outer(units, units)
    covariance = np.linalg.inv(information + np.diag(prior))
    return coef + covariance @ (gradient[kept] / units - prior * coef), covariance
