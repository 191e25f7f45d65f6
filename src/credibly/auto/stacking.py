"""The weights under which a mixture best predicts held-out rows (Yao et al. 2018)."""

import numpy as np
from scipy.special import logsumexp

# As though each candidate alone had explained half a row more, which steadies small tables.
PRIOR_ROWS = 0.5
# A candidate this light is dropped, unless that costs more than LEAST_GAIN in summed log score.
LIGHT, LEAST_GAIN = 0.1, 1.0
BEYOND_CHANCE = 2.0  # the summed log score by which a further model must lead to be worth having
MOST_STEPS = 2000


def stacking_weights(log_scores: np.ndarray, row_weights: np.ndarray) -> np.ndarray:
    """`log_scores` is (rows, candidates)."""
    log_scores = np.nan_to_num(log_scores, nan=-1e300, posinf=1e300, neginf=-1e300)
    densities = np.exp(log_scores - log_scores.max(axis=1, keepdims=True)).clip(1e-300)

    def score(weights: np.ndarray) -> float:
        return float(row_weights @ np.log(densities @ weights))

    weights = _maximised(densities, row_weights, np.ones(densities.shape[1], dtype=bool))
    for candidate in np.argsort(weights, kind="stable")[:-1]:
        if weights[candidate] < LIGHT:
            others = (weights > 0) & (np.arange(len(weights)) != candidate)
            without = _maximised(densities, row_weights, others)
            weights = without if score(without) > score(weights) - LEAST_GAIN else weights
    return weights


def stacked_score(log_scores: np.ndarray, row_weights: np.ndarray) -> float:
    """The summed log score of the mixture under its `stacking_weights`."""
    weights = stacking_weights(log_scores, row_weights)
    return float(row_weights @ logsumexp(log_scores, axis=1, b=weights))


def _maximised(densities: np.ndarray, row_weights: np.ndarray, used: np.ndarray) -> np.ndarray:
    """By expectation-maximisation. The problem is concave, so there is one maximum."""
    weights = used / used.sum()
    for _ in range(MOST_STEPS):
        explained = weights * (row_weights / (densities @ weights) @ densities) + PRIOR_ROWS * used
        before, weights = weights, explained / explained.sum()
        if np.abs(weights - before).max() < 1e-6:
            break
    return weights
