"""The map from a numeric target to the scale on which a network models it."""

import math
from dataclasses import dataclass

import numpy as np

from credibly.storage.state import stored


@stored("warp")
@dataclass(frozen=True)
class Warp:
    """z = (g(y − origin) − centre)/scale, where g is the identity or a bent logarithm.

    With `knots` = (low, high), g(u) = log(u/high) between them, and goes on in a straight line
    beyond each. The upper line keeps the mean and variance of Student-t noise finite, which
    exp would not; the lower one leaves no value impossible.
    """

    origin: float = 0.0
    centre: float = 0.0
    scale: float = 1.0
    knots: tuple[float, ...] = ()

    def latent(self, y: np.ndarray) -> np.ndarray:
        """z of y."""
        u = y - self.origin
        if self.knots:
            inside = np.clip(u, self.knots[0], self.knots[1])
            u = np.log(inside / self.knots[1]) + (u - inside) / inside
        return (u - self.centre) / self.scale

    def target(self, z: np.ndarray) -> np.ndarray:
        """y of z."""
        g = self.centre + self.scale * z
        if self.knots:
            low, high = self.knots
            if g.size and g.min() >= 0:
                return high * (1 + g) + self.origin
            inside = np.clip(g, float(np.log(low / high)), 0.0)
            g = high * np.exp(inside) * (1 + (g - inside))
        return g + self.origin

    def averaged(
        self, z: np.ndarray, sd: np.ndarray, nodes: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Σ weight·`target`(z + sd·node), given knots. In place, as predictions wait on it."""
        (low, high), middle, spread = self.knots, self.centre + self.scale * z, self.scale * sd
        total, g, inside = np.zeros((3, *middle.shape))
        for node, weight in zip(nodes, weights.tolist(), strict=True):
            np.add(np.multiply(spread, node, out=g), middle, out=g)
            g -= g.clip(math.log(low / high), 0.0, out=inside)
            g += 1
            inside += math.log(weight)
            total += np.multiply(g, np.exp(inside, out=inside), out=g)
        return high * total + self.origin

    def log_jacobian(self, y: np.ndarray) -> np.ndarray:
        """log dz/dy, the Jacobian of a density."""
        low, high = self.knots or (1.0, 1.0)
        return -np.log(np.clip(y - self.origin, low, high) * self.scale)
