"""A multilevel model's R², and each grouping's share of the variance, on the scale of eta
(Nakagawa, Johnson & Schielzeth 2017). A lone intercept's share is the intraclass correlation."""

import math
from typing import Any

import numpy as np

from credibly.model.families import Family
from credibly.model.families.base import Numeric, Params
from credibly.model.families.cox import Cox
from credibly.model.families.relinks import CLOGLOG, PROBIT
from credibly.model.parameters import LOG, LOGIT
from credibly.model.terms.markov import Markov
from credibly.model.terms.varying import Varying
from credibly.posterior.linear.draws import LinearDraws
from credibly.posterior.outcome import Outcome
from credibly.tables.training import Training

MOST_ROWS, DRAWS = 1000, 400
LATENT_VARIANCES = {LOGIT: math.pi**2 / 3, PROBIT: 1.0, CLOGLOG: math.pi**2 / 6}


def variance_shares(outcome: Outcome, data: Training) -> dict[str, np.ndarray]:
    """Draws of each. There are none without groups, or where eta has no one noise."""
    posterior = outcome.posterior
    is_sampled = outcome.method not in ("map", "laplace")  # those leave a scale without doubt
    if not (is_sampled and isinstance(posterior, LinearDraws) and posterior.groupings()):
        return {}
    data = outcome.completed[0] if outcome.completed else data
    chosen = np.sort(np.random.default_rng(0).permutation(len(data.y))[:MOST_ROWS])
    rows = data.rows.take(chosen).as_in_training()
    weights = None if data.weights is None else data.weights[chosen]
    few = posterior.some_draws(np.arange(0, posterior.size, 1 + posterior.size // DRAWS), None)

    def mean(values: Any) -> np.ndarray:
        return np.average(np.broadcast_to(values, (len(rows), few.size)), 0, weights)

    with np.errstate(all="ignore"):
        noise = mean(_noise_variance(few.family, few.params(rows)))
    if not np.isfinite(noise).all():
        return {}
    fixed, groups, series = np.zeros((len(rows), few.size)), {}, {}
    for term, draws, _ in (entry for entry in few.by_term if not entry[0].predictor):
        if isinstance(term, Varying):
            groups[f"between {term.name}"] = mean(term.variance(rows, draws))
            continue
        eta = term.centred_product(term.matrix(rows), draws.coefficients[:, 0])
        if isinstance(term, Markov):
            series[term.key] = mean((eta - mean(eta)) ** 2)
        else:
            fixed += eta
    explained, rest = mean((fixed - mean(fixed)) ** 2), groups | series | {"noise": noise}
    both = {"marginal R²": explained, "conditional R²": explained + sum(groups.values())}
    return {
        name: variance / (explained + sum(rest.values()))
        for name, variance in (both | rest).items()
    }


def _noise_variance(family: Family, p: Params) -> Any:
    """Outcomes and hazards have that of their latent variable, and others the delta method's."""
    if isinstance(getattr(family, "base", family), Cox):
        return LATENT_VARIANCES[CLOGLOG]
    if not isinstance(family, Numeric) or family.has_trials:
        return LATENT_VARIANCES.get(family.link, math.nan) if family.outputs == 1 else math.nan
    p = {name: value[:, 0] if np.ndim(value) == 3 else value for name, value in p.items()}
    if family.in_target_units:
        return family.variance(p)
    variance = family.variance(p) / family.differences(family.mean, p)["eta"] ** 2
    return np.log1p(variance) if family.link is LOG else variance
