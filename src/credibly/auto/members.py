"""Make a default candidate's fit ready to ship: safe far from the data, and light."""

from dataclasses import replace
from typing import Any

import numpy as np

from credibly.fitting.saving import as_draws_if_wide
from credibly.network.posterior.draws import NetworkPosterior
from credibly.posterior.base import Sampled
from credibly.posterior.blocks import Blocks
from credibly.posterior.fit import Fit
from credibly.tables.encoded import Encoded
from credibly.tables.training import Labelled

ALLOWED_LOSS = 0.001  # in the log score of a row
FEWEST_DRAWS, FEWEST_LINEAR_DRAWS = 64, 200  # the latter have a summary, and cost little
PROBED_ROWS, CEILING_DRAWS = 256, 16
NEW_ROWS = 2.0  # how much more the draws are taken to disagree on new rows than on these
HIGHEST_ROWS = 3  # whose average is the ceiling
FEWEST_CAPPED_NUMBERS = 4  # with fewer, a new row beyond them is likely meant to extrapolate


def with_ceiling(fit: Fit, labelled: Labelled) -> Fit:
    """See `capped`. Along a date, growth is expected."""
    posterior, roles = fit.posterior, [feature.role for feature in fit.encoding.features]
    if "date" in roles or roles.count("number") < FEWEST_CAPPED_NUMBERS or posterior.is_stepwise:
        return fit
    is_warped = isinstance(posterior, NetworkPosterior) and posterior.model.warp.knots
    if not (is_warped or fit.family.grows_exponentially):
        return fit
    few: Any = posterior.with_few_draws(CEILING_DRAWS)

    def eta(rows: Encoded) -> np.ndarray:
        if isinstance(few, NetworkPosterior):
            return few.outputs(rows)[0]
        return few.params(replace(rows, exposure=None))["eta"][:, 0]

    blocks = Blocks(fit.encode(labelled.inputs), eta, few.width, fit.spec.n_jobs)
    highest = np.sort(blocks.map(lambda block, _: block.mean(axis=1)))[-HIGHEST_ROWS:]
    model = replace(few.model, ceiling=float(highest.mean()))
    return fit.with_posterior(replace(posterior, model=model))  # type: ignore[type-var]


def lightened(fit: Fit, labelled: Labelled) -> Fit:
    """With only the draws that its predictions need.

    A mixture of S draws loses χ²/2S in log score, where χ² is the variance over the draws of a
    row's likelihood, relative to its squared mean.
    """
    fit = as_draws_if_wide(fit)
    posterior = fit.posterior
    if not (fit.spec.is_member and isinstance(posterior, Sampled)) or posterior.noiseless:
        return fit
    data = fit.with_targets(labelled.take(slice(None, None, 1 + len(labelled) // PROBED_ROWS)))
    logs = posterior.predictive(data.rows).log_densities(data.y)
    likelihoods = np.exp(logs - logs.max(axis=1, keepdims=True))
    chi_square = np.nanmean(likelihoods.var(axis=1) / likelihoods.mean(axis=1) ** 2)
    fewest = FEWEST_LINEAR_DRAWS if posterior.has_coefficients else FEWEST_DRAWS
    count = max(fewest, round(np.nan_to_num(NEW_ROWS * chi_square / (2 * ALLOWED_LOSS))))
    return fit.with_posterior(posterior.thinned_to(count))
