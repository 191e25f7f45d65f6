"""What must converge before the chains stop: (chain, draw, quantity) values, and their names."""

import numpy as np

from credibly.posterior.linear.draws import LinearDraws

WATCHED = 16  # of the coefficients of each term that the summary leaves out
PROBES = 4  # rows whose predictions are watched


def for_a_summary(posterior: LinearDraws) -> tuple[np.ndarray, list[str]]:
    """Its parameters, and a spread of the coefficients that are not among them."""
    draws, names = posterior.parameters()
    parts = [draws]
    for term in () if posterior.listed_terms else posterior.latent_terms:
        chosen = np.unique(np.linspace(0, len(term.labels) - 1, WATCHED).astype(int))
        parts.append(posterior.coefficients[term.key][..., chosen].reshape(*posterior.shape, -1))
        names += posterior.by_class([term.qualified(term.labels[j]) for j in chosen])
    return np.concatenate(parts, axis=2), names


def for_predictions(posterior: LinearDraws) -> tuple[np.ndarray, list[str]]:
    """Eta at some rows like new ones, and the family's own parameters."""
    fixed, auxiliary = posterior.fixed, posterior.auxiliary
    rows = np.random.default_rng(0).standard_normal((len(fixed.sd), PROBES))
    eta = posterior.coefficients[fixed.key] @ (fixed.sd[:, None] * rows)
    draws = np.dstack([eta.reshape(*posterior.shape, -1), *auxiliary.values()])
    return draws, ["a prediction"] * eta[0, 0].size + list(auxiliary)
