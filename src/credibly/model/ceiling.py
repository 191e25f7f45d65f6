"""On a log scale effects multiply, so a row that is extreme in several ways gets a huge mean that
no training row bears out. Auto's members then stop at about the highest that they gave those."""

import numpy as np

UNCAPPED = 8  # one draw in so many goes on, so that the interval still reaches that far


def capped(eta: np.ndarray, ceiling: float | None) -> np.ndarray:
    """Of (rows, draws). A row's draws are lowered together, and so keep their spread."""
    if ceiling is None:
        return eta
    excess = (eta.mean(axis=1, keepdims=True) - ceiling).clip(0)
    return eta - excess * (np.arange(1, eta.shape[1] + 1) % UNCAPPED > 0)
