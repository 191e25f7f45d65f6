"""The log prior at each draw, for power-scaling (Kallioinen et al. 2023). Constants are left out.

Only the top level counts. Where a scale is learnt, the distribution of its coefficients is a part
of the model, which power-scaling would change, and only the scale's own prior is an assumption.
"""

import numpy as np

from credibly.model.families.base import NOISE
from credibly.model.linear import LinearModel
from credibly.model.priors import ScalePrior
from credibly.model.priors.coefficients import CoefficientPrior
from credibly.model.priors.marginals import UNIT
from credibly.model.priors.scale import scale_log_density

Named = dict[str, np.ndarray]


def log_priors(model: LinearModel, coefficients: Named, auxiliary: Named, scales: Named) -> Named:
    """(chain, draw) values, by each term's key and each of the family's parameters."""
    found = {s.name: s.log_prior(s.link.of(auxiliary[s.name]), np) for s in model.shapes}
    if isinstance(model.noise, ScalePrior):
        found[NOISE] = scale_log_density(model.noise, auxiliary[NOISE])
    for term in model.terms:
        prior, hyper = term.prior, scales.get(term.key)
        total = _of_coefficients(prior, coefficients[term.key], model.unit_of(term, auxiliary))
        if hyper is not None and prior.covariance:
            total += sum(own(hyper[..., j]) for j, own in enumerate(prior.covariance.log_densities))
            total -= hyper[..., list(prior.covariance.log_sds)].sum(axis=-1)  # of sds, not logs
        elif hyper is not None and prior.scale:
            total += scale_log_density(prior.scale, hyper)
        found[term.key] = total
    return found


def _of_coefficients(prior: CoefficientPrior, draws: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """Of (chain, draw, outputs, columns) draws: those whose prior is fixed, and is not flat."""
    total, is_free = np.zeros(draws.shape[:2]), prior.root != 0
    if prior.bounds is not None or (prior.learnt and not prior.marginals):
        return total
    if prior.root.ndim == 1:
        z = (draws - prior.mean) * is_free / np.where(is_free, prior.root, 1)
    else:
        units = np.linalg.norm(prior.root, axis=1).clip(1e-300)
        z = (draws - prior.mean) / units @ np.linalg.pinv(prior.root / units[:, None]).T
        is_free = is_free.any(axis=0)
    if own := prior.marginals:
        squares, df = z[..., own.columns] ** 2, own.df.clip(max=1e12)
        total -= ((own.support != UNIT) * (df + 1) / 2 * np.log1p(squares / df)).sum(axis=(2, 3))
        is_free[own.columns] = False
    if not prior.learnt:
        z, sd = z[..., is_free], prior.sd * sigma
        total -= (z**2).sum(axis=(2, 3)) / (2 * sd**2) + z[0, 0].size * np.log(sd)
    return total
