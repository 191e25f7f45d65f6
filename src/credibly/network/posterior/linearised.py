"""Laplace's posterior of a network, which predicts through the network's tangent at the mode."""

from dataclasses import dataclass

import numpy as np

from credibly.network.model.function import ACTIVATIONS, affine
from credibly.network.posterior.draws import NetworkPosterior
from credibly.storage.state import stored


@stored("posterior/linearised_network", joint_seed=None)
@dataclass(frozen=True)
class LinearisedPosterior(NetworkPosterior):
    """A draw w predicts f(x, mode) + J(x)·(w − mode) (Immer, Korzepa & Bauer 2021).

    The Gaussian is wide in directions that leave f unchanged to first order only, so the network
    itself would predict nonsense at these draws.
    """

    def layers_of(self, draws: slice | np.ndarray) -> list[np.ndarray]:
        """The mode, then those draws."""
        pairs = zip(self.mode, self.layers, strict=True)
        return [np.concatenate([mode[None], layer[draws]]) for mode, layer in pairs]

    def onward(self, summed: np.ndarray, later_layers: list[np.ndarray]) -> np.ndarray:
        activation = ACTIVATIONS[self.model.structure.activation]
        centre, drawn = summed[0], summed[1:]
        for layer in later_layers:
            hidden = activation.value(centre, np)
            change = activation.derivative(centre) * (drawn - centre)
            centre = affine(layer[0], hidden)
            drawn = affine(layer[1:], hidden) + layer[0, :, :-1] @ change
        return drawn

    def _first_weights(self, columns: np.ndarray) -> np.ndarray:
        return self.model.scaling.straightened(self.mode[0], columns)
