"""Whether a network's chains can be trusted, judged by what they predict.

Weights have many equivalent modes, so chains never agree on them. Chains also stay in modes that
predict a little differently, and that difference is part of the interval: an R-hat above 1.01 is
usual, and no fault. A problem is a disagreement or a drift that is large beside the noise.
"""

import numpy as np

from credibly.network.posterior.draws import NetworkPosterior
from credibly.posterior.convergence import convergence
from credibly.posterior.diagnostics import Diagnostics
from credibly.tables.encoded import Encoded

_FEWEST_DRAWS = 20
_DRIFT = 0.15  # in log likelihood a row, from the first half of the draws to the second
_NEGLIGIBLE = 0.05**2  # of the variance of the target


def diagnose(posterior: NetworkPosterior, rows: Encoded, y: np.ndarray) -> Diagnostics:
    """From a sample of the training rows. The figures are those of the median row."""
    chains, length = posterior.chains, posterior.size // posterior.chains
    mixture = posterior.latent(rows)
    if posterior.model.structure.classifies:
        means = mixture.probabilities[np.arange(len(y)), y]
        noise, total = (means * (1 - means)).mean(axis=1), 0.25
        scores = mixture.log_densities(y)
    else:
        means, noise = mixture.means, mixture.noise_variance()
        latent = posterior.model.warp.latent(y)
        total, scores = float(latent.var()) or 1.0, mixture.log_densities(latent)
    by_chain = means.T.reshape(chains, length, -1)
    r_hat, ess_bulk, ess_tail = (_median(figure) for figure in convergence(by_chain))
    problems = []
    if posterior.size < _FEWEST_DRAWS:
        problems.append(
            f"Only {posterior.size} draws were kept, too few for intervals or for checks on the "
            "chains. Raise draws."
        )
    else:
        if by_chain.mean(axis=1).var(axis=0).mean() > max(noise.mean(), _NEGLIGIBLE * total):
            problems.append(
                "The chains' predictions differ by more than the noise, so some have not settled "
                "and the intervals are rough. Raise warmup."
            )
        fit = scores.mean(axis=0).reshape(chains, length)
        gain = fit[:, length // 2 :].mean() - fit[:, : max(1, length // 2)].mean()
        if abs(gain) > _DRIFT + 3 / len(y) and noise.mean() > _NEGLIGIBLE * total:
            problems.append(
                f"The chains were still drifting: the log likelihood of a row moved by {gain:+.2f} "
                "while draws were kept. Raise warmup."
            )
    return Diagnostics.of(problems, r_hat, ess_bulk, ess_tail, chains, length)


def _median(figures: np.ndarray) -> float | None:
    finite = figures[np.isfinite(figures)]
    return float(np.median(finite)) if len(finite) else None
