"""Set a network's learnt scales by the evidence, with MacKay's (1992) updates.

Maximised with the weights, a scale would run to 0 or without bound. The evidence charges for each
direction that the data determine: γ is their count.
"""

import numpy as np
from scipy.optimize import minimize

from credibly.inference.network.backprop import passes
from credibly.inference.network.problem import Problem
from credibly.model.network.density import (
    extras_of,
    log_densities,
    log_prior,
    matrices,
    observe,
    parameters,
)

_LONGEST_MOVE = 0.7  # of a log scale in one round
_NOISE_ROWS = 20_000


def weight_scales(problem: Problem, position: np.ndarray) -> np.ndarray:
    """The prior sd of each weight under the learnt scales in `position`."""
    structure, constants = problem.structure, problem.constants
    unit = np.concatenate([np.ones(structure.weight_count), position[structure.weight_count :]])
    layers = parameters(structure, constants, unit, np).layers
    return np.concatenate([(a - b).ravel() for a, b in zip(layers, constants.means, strict=True)])


def rescaled(
    problem: Problem, position: np.ndarray, determined: np.ndarray, layer_move: float | None = None
) -> np.ndarray:
    """The same weights, after one update of each scale of their prior.

    With `layer_move`, the log of each layer's scale moves by that instead.
    """
    position = position.copy()
    layers = extras_of(problem.structure, np.arange(len(position))).layers
    for index, spread, weights in _groups(problem):
        if not spread:
            continue
        # The log scale h moves by d, where Σz²·exp(−2d) = γ + (h + d)/spread².
        square, count = position[weights] @ position[weights], determined[weights].sum()
        move = 0.0
        for _ in range(8):
            pull = square * np.exp(-2 * move)
            excess = pull - count - (spread * position[index] + move) / spread**2
            move = min(max(move + excess / (2 * pull + spread**-2), -_LONGEST_MOVE), _LONGEST_MOVE)
        if layer_move is not None and index in layers:
            move = layer_move
        position[weights] *= np.exp(-move)
        position[index] += move / spread
    return position


def _groups(problem: Problem) -> list[tuple[int, float, np.ndarray]]:
    """For each scale: its place in a position, its prior's spread, and the weights it scales."""
    structure, constants = problem.structure, problem.constants
    places = np.arange(structure.dimension)
    at, layers = extras_of(structure, places), [m[:, :-1] for m in matrices(structure, places)]
    groups = []
    if structure.varying_noise:
        groups.append((at.noise_head, constants.layer_spread[-1], layers[-1][-1]))
        layers[-1] = layers[-1][:-1]
    groups += zip(at.layers, constants.layer_spread, (m.ravel() for m in layers), strict=True)
    return groups + list(zip(at.inputs, constants.input_spread, layers[0].T, strict=True))


def with_noise(problem: Problem, position: np.ndarray, determined: float) -> np.ndarray:
    """The position with the best noise level and shape. For a Gaussian, σ² = Σr²/(n − γ)."""
    structure, constants, rows = problem
    family, at = structure.family, extras_of(structure, np.arange(structure.dimension))
    if family is None:
        return position
    free = [at.noise_level] * (family.has_scale and constants.output.noise_unit > 0)
    free += [at.shape] * bool(family.shape_name)
    if not free:
        return position
    total = rows.weight.sum()
    rows = type(rows)._make(part[..., :: 1 + len(rows.y) // _NOISE_ROWS] for part in rows)
    values = parameters(structure, constants, position, np)
    outputs = np.hstack([done.outputs for done in passes(problem._replace(rows=rows), values)])
    shares, trial = rows.weight / rows.weight.sum(), position.copy()

    def loss(numbers: np.ndarray) -> float:
        trial[free] = numbers
        values = parameters(structure, constants, trial, np)
        fit = log_densities(structure, constants.output, values, outputs, rows, np)
        eta, scale = observe(structure, constants.output, outputs, values.noise_level, rows.offset)
        # log|I + H| grows by γ times the log of the information in a row.
        information = family.curvature(family.mean(eta), eta, scale, values.shape)
        charge = 0.5 * min(determined / total, 0.95) * np.log(information + 1e-300)
        return -float(shares @ (fit - charge) + log_prior(structure, constants, trial, np) / total)

    bounds = [(value - _LONGEST_MOVE, value + _LONGEST_MOVE) for value in position[free]]
    trial[free] = minimize(loss, position[free], method="L-BFGS-B", bounds=bounds).x
    return trial
