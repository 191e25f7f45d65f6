"""Set a network's learnt scales by the evidence, with MacKay's (1992) updates.

Maximised with the weights, a scale would run to 0 or without bound. The evidence charges for each
direction that the data determine: γ is their count.
"""

import numpy as np
import scipy

from credibly.model.families import Numeric
from credibly.network.inference.backprop import passes
from credibly.network.inference.problem import LogPosterior
from credibly.network.model.density import family_params, hyperparameters_of, log_prior, matrices

_LONGEST_MOVE = 0.7  # of a log scale in one round
_NOISE_ROWS = 20_000  # that are enough to set the noise by


def weight_scales(problem: LogPosterior, position: np.ndarray) -> np.ndarray:
    """The prior sd of each weight under the learnt scales in `position`."""
    unit = position.copy()
    unit[: problem.structure.weight_count] = 1.0
    pairs = zip(problem.parameters(unit).layers, problem.constants.means, strict=True)
    return np.concatenate([(layer - mean).ravel() for layer, mean in pairs])


def rescaled(
    problem: LogPosterior,
    position: np.ndarray,
    determined: np.ndarray,
    layer_move: float | None = None,
) -> np.ndarray:
    """The same weights, after one update of each scale of their prior.

    With `layer_move`, the log of each layer's scale moves by that instead.
    """
    position = position.copy()
    layers = hyperparameters_of(problem.structure, np.arange(len(position))).layers
    for index, log_sd, weights in _groups(problem):
        if not log_sd:
            continue
        # The log scale h moves by d, where Σz²·exp(−2d) = γ + (h + d)/log_sd².
        square, count = position[weights] @ position[weights], determined[weights].sum()
        move = 0.0
        for _ in range(8):  # Newton's method
            shrunk = square * np.exp(-2 * move)
            excess = shrunk - count - (log_sd * position[index] + move) / log_sd**2
            move = np.clip(move + excess / (2 * shrunk + log_sd**-2), -_LONGEST_MOVE, _LONGEST_MOVE)
        if layer_move is not None and index in layers:
            move = layer_move
        position[weights] *= np.exp(-move)
        position[index] += move / log_sd
    return position


def _groups(problem: LogPosterior) -> list[tuple[int, float, np.ndarray]]:
    """For each scale: its place in a position, its prior's log_sd, and the weights it scales."""
    structure, constants = problem.structure, problem.constants
    places = np.arange(structure.dimension)
    at = hyperparameters_of(structure, places)
    layers = [m[:, :-1] for m in matrices(structure, places)]
    groups = []
    if structure.varying_noise:
        groups.append((at.noise_head, constants.layer_log_sd[-1], layers[-1][-1]))
        layers[-1] = layers[-1][:-1]
    groups += zip(at.layers, constants.layer_log_sd, (m.ravel() for m in layers), strict=True)
    return groups + list(zip(at.inputs, constants.input_log_sd, layers[0].T, strict=True))


def with_noise(problem: LogPosterior, position: np.ndarray, determined: float) -> np.ndarray:
    """The position with the best noise and shapes. For a Gaussian, σ² = Σr²/(n − γ)."""
    structure, constants, rows, _ = problem
    family, at = structure.family, hyperparameters_of(structure, np.arange(structure.dimension))
    free = list(at.shapes)
    if family.has_noise and constants.output.noise_unit > 0:
        free.insert(0, at.raw_noise)
    if not free:
        return position
    assert isinstance(family, Numeric)
    total, thinned = rows.weight.sum(), problem.take(np.s_[:: 1 + len(rows.y) // _NOISE_ROWS])
    outputs = np.hstack([done.outputs for done in passes(thinned, problem.parameters(position))])
    rows = thinned.rows
    shares, trial = rows.weight / rows.weight.sum(), position.copy()

    def loss(numbers: np.ndarray) -> float:
        trial[free] = numbers
        values = problem.parameters(trial)
        p = family_params(structure, constants.output, values, outputs, rows.size, np)
        # log|I + H| grows by γ times the log of the information in a row.
        fit, information = family.log_prob(rows.y, p)[0], family.information(family.mean(p), p)[0]
        charge = 0.5 * min(determined / total, 0.95) * np.log(information + 1e-300)
        return -float(shares @ (fit - charge) + log_prior(structure, constants, trial, np) / total)

    bounds = [(value - _LONGEST_MOVE, value + _LONGEST_MOVE) for value in position[free]]
    trial[free] = scipy.optimize.minimize(loss, position[free], method="L-BFGS-B", bounds=bounds).x
    return trial
