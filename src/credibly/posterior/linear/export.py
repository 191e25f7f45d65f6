"""A linear model's draws as ArviZ gets them: named, with labelled axes and their log priors."""

from typing import TYPE_CHECKING

import numpy as np

from credibly.model.families.base import NOISE
from credibly.model.priors import ScalePrior
from credibly.model.priors.coefficients import CoefficientPrior
from credibly.model.priors.marginals import UNIT
from credibly.model.priors.scale import scale_log_density
from credibly.model.terms.base import Term
from credibly.model.terms.varying import Varying
from credibly.posterior.base import Draws

if TYPE_CHECKING:
    from credibly.posterior.linear.draws import LinearDraws


def exported(posterior: "LinearDraws") -> Draws:
    draws = Draws({}, {}, {}, _log_priors(posterior))
    _add_coefficients(draws, posterior)
    _add_scalars(draws, posterior)
    return draws


def _add_coefficients(draws: Draws, posterior: "LinearDraws") -> None:
    """A variable for each grouping, and one for all the terms of any other kind."""

    def add(name: str, values: np.ndarray, axes: dict) -> None:
        if posterior.classes:
            draws.add(name, values, {"class": posterior.classes} | axes)
        else:
            draws.add(name, values[:, :, 0], axes)

    add("coef", posterior.reported_draws[..., 1:], {"feature": posterior.design.shown_names})
    if posterior.reports_intercept:
        add("intercept", posterior.reported_draws[..., 0], {})
    by_kind: dict[str, list[Term]] = {}
    for term in posterior.latent_terms:
        by_kind.setdefault(term.qualified(term.kind), []).append(term)
    for kind, terms in by_kind.items():
        groupings = [term for term in terms if isinstance(term, Varying) and not term.listed]
        for term in groupings:
            name = term.qualified(term.name).replace("/", "_")  # a tree would read it as a path
            values = posterior.joined([term])
            values = values.reshape(*values.shape[:3], len(term.levels), -1)
            axes = {f"{name}_level": term.levels, f"{name}_term": term.columns.names}
            add(f"group_effect[{name}]", values, axes)
        if not groupings:
            labels = [label for term in terms for label in term.labels]
            add(f"{kind}_effect", posterior.joined(terms), {kind: labels})


def _add_scalars(draws: Draws, posterior: "LinearDraws") -> None:
    """The summary's rows KIND[NAME] become the variable KIND, along an axis of the names."""
    axes = {f"{term.kind}_scale": term.scale_axis for term in posterior.model.others}
    axes["group_correlation"] = "pair"
    rows = posterior.scalars | posterior.reported_scales
    for name in posterior.model.predictors:  # noise~x is taken as noise~coef[x]
        for row in posterior.scalars:
            if row.startswith(f"{name}~"):
                rows[f"{name}~coef[{row.removeprefix(f'{name}~')}]"] = rows.pop(row)
    for kind in dict.fromkeys(row.partition("[")[0] for row in rows if "[" in row):
        of_kind = [row for row in rows if row.startswith(f"{kind}[")]
        values = np.stack([rows.pop(row) for row in of_kind], axis=2)
        names = [row[len(kind) + 1 : -1] for row in of_kind]
        draws.add(kind, values, {axes.get(kind, f"{kind}_label"): names})
    for row, values in rows.items():
        draws.add(row, values, {})


def _log_priors(posterior: "LinearDraws") -> dict[str, np.ndarray]:
    """(chain, draw) values, by each term's key and each of the family's parameters.

    They are for power-scaling (Kallioinen et al. 2023), so constants are left out, and only the top
    level counts. Where a scale is learnt, the distribution of its coefficients is a part of the
    model, which power-scaling would change, and only the scale's own prior is an assumption.
    """
    model, auxiliary = posterior.model, posterior.auxiliary
    coefficients = dict(posterior.coefficients)
    if model.intercept and model.intercept.at_zero:
        coefficients["intercept"] = posterior.reported_draws[..., :1]
    logs = {s.name: s.log_prior(s.link.of(auxiliary[s.name]), np) for s in model.shapes}
    if isinstance(model.noise, ScalePrior):
        logs[NOISE] = scale_log_density(model.noise, auxiliary[NOISE])
    for term in model.terms:
        prior, hyper = term.prior, posterior.scales.get(term.key)
        total = _of_coefficients(prior, coefficients[term.key], model.unit_of(term, auxiliary))
        if hyper is not None and prior.covariance:
            for j, log_density in enumerate(prior.covariance.log_densities):
                total += log_density(hyper[..., j])
            total -= hyper[..., list(prior.covariance.log_sds)].sum(axis=-1)  # of sds, not logs
        elif hyper is not None and prior.scale:
            total += scale_log_density(prior.scale, hyper)
        logs[term.key] = total
    return logs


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
    if marginals := prior.marginals:
        squares, df = z[..., marginals.columns] ** 2, marginals.df.clip(max=1e12)
        has_tails = marginals.support != UNIT
        total -= (has_tails * (df + 1) / 2 * np.log1p(squares / df)).sum(axis=(2, 3))
        is_free[marginals.columns] = False
    if not prior.learnt:
        z, sd = z[..., is_free], prior.sd * sigma
        total -= (z**2).sum(axis=(2, 3)) / (2 * sd**2) + z[0, 0].size * np.log(sd)
    return total
