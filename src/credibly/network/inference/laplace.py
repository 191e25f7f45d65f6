"""Draws from Laplace's Gaussian around a mode: of all weights, or of the last layer's."""

import numpy as np

from credibly.network.inference.mode import Mode


def draws_around(mode: Mode, draws: int | None, rng: np.random.Generator) -> np.ndarray:
    """(draws, dimension) positions, in mirrored pairs.

    Their mean is the mode. With as many pairs as weights, their covariance is exact too.
    """
    block = mode.hessian.blocks[-1]
    size = len(block.index)
    pairs = -(-draws // 2) if draws else int(np.clip(2e6 // len(mode.position), 50, 500))
    z = rng.standard_normal((pairs, size))
    tall, signs = np.linalg.qr(z if pairs >= size else z.T)
    tall *= np.sign(np.diag(signs)) * np.sqrt(max(pairs, size))
    moves = block.inverse_root(tall if pairs >= size else tall.T)
    positions = np.tile(mode.position, (2 * pairs, 1))
    positions[::2, block.index] += moves
    positions[1::2, block.index] -= moves
    return positions
