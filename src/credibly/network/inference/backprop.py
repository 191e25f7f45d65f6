"""The network's derivatives in NumPy, for the work at a mode.

That work needs float64 and each row's own Jacobian. Written out, it is over before JAX would have
compiled it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from credibly.matrices import row_roots
from credibly.model.families.base import NOISE, Params
from credibly.model.families.zeros import ZERO
from credibly.model.parameters import Array
from credibly.network.inference.problem import LogPosterior
from credibly.network.model.density import Parameters, RowArrays, family_params
from credibly.network.model.function import ACTIVATIONS, affine

_BLOCK_ROWS = 2048
_NUDGE = 1e-6


class Pass(NamedTuple):
    """A forward pass over a block of rows. Arrays are (features, rows)."""

    rows: RowArrays
    inputs: list[np.ndarray]  # of each layer
    derivatives: list[np.ndarray]  # of each hidden layer's activation
    outputs: np.ndarray


def passes(problem: LogPosterior, values: Parameters, rounding: float = 0.0) -> Iterator[Pass]:
    """A pass for each block of rows. ReLU's corner is smoothed over a width of `rounding`."""
    name = problem.structure.activation
    for start in range(0, len(problem.rows.y), _BLOCK_ROWS):
        rows = problem.take(slice(start, start + _BLOCK_ROWS)).rows
        inputs, derivatives = [rows.x], []
        for layer in values.layers[:-1]:
            a = affine(layer, inputs[-1])
            if name == "relu" and rounding:
                size = np.sqrt(a * a + rounding**2)
                inputs.append(0.5 * (a + size))
                derivatives.append(inputs[-1] / size)
            else:
                inputs.append(ACTIVATIONS[name].value(a, np))
                derivatives.append(ACTIVATIONS[name].derivative(a))
        yield Pass(rows, inputs, derivatives, affine(values.layers[-1], inputs[-1]))


def backward(values: Parameters, done: Pass, by_outputs: np.ndarray) -> list[np.ndarray]:
    """From a derivative by the outputs, (..., outputs, rows), those by each layer's sums."""
    by_sums = [by_outputs]
    for layer, derivative in zip(values.layers[:0:-1], done.derivatives[::-1], strict=True):
        by_sums.append(layer[:, :-1].T @ by_sums[-1] * derivative)
    return by_sums[::-1]


def likelihood_and_gradient(
    problem: LogPosterior, values: Parameters, rounding: float = 0.0
) -> tuple[float, np.ndarray]:
    """The log likelihood, and its gradient by the weights, one layer after another."""
    structure = problem.structure
    total, gradients = 0.0, [np.zeros_like(layer) for layer in values.layers]
    for done in passes(problem, values, rounding):
        rows, (p, by_first, by_raw_noise) = done.rows, _linearised(problem, values, done)
        total += rows.weight @ structure.family.log_prob(rows.y, p)[0]
        by_params = structure.family.gradient(rows.y, p)
        by_outputs = [by_params["eta"] * by_first[0] + by_params.get(NOISE, 0.0) * by_first[1]]
        if structure.has_hurdle:
            by_outputs.append(by_params[ZERO])
        if structure.varying_noise:
            by_outputs.append(by_params[NOISE] * by_raw_noise)
        by_sums = backward(values, done, rows.weight * np.vstack(by_outputs))
        for gradient, by_sum, inputs in zip(gradients, by_sums, done.inputs, strict=True):
            gradient[:, :-1] += by_sum @ inputs.T
            gradient[:, -1] += by_sum.sum(axis=1)
    return float(total), np.concatenate([gradient.ravel() for gradient in gradients])


def information_roots(problem: LogPosterior, values: Parameters, done: Pass) -> np.ndarray:
    """R, (roots, outputs, rows), such that RᵀR is a row's Fisher information on its outputs."""
    family, rows, count = problem.structure.family, done.rows, len(done.outputs)
    p, by_first, by_raw_noise = _linearised(problem, values, done)
    if family.outputs > 1:
        return row_roots(rows.weight * family.information(rows.y, p)).transpose(2, 1, 0)
    roots = np.zeros((count, count, len(rows.y)))
    roots[0, 0] = np.sqrt(family.information(rows.y, p)) * by_first[0]
    if problem.structure.has_hurdle:
        roots[1, 1] = 0.5 / np.cosh(p[ZERO].clip(-700, 700) / 2)  # √(π(1 − π))
    if problem.structure.varying_noise:
        roots[-1, -1] = np.sqrt(2) * by_raw_noise  # a Gaussian's information on its log scale is 2
    return np.sqrt(rows.weight) * roots


def _linearised(
    problem: LogPosterior, values: Parameters, done: Pass
) -> tuple[Params, Array, Array]:
    """The parameters; how eta and log σ move with the first output, and log σ with the last."""
    structure, output = problem.structure, problem.constants.output

    def at(first: float, raw_noise: float) -> Params:
        outputs = done.outputs.copy()
        moved = values._replace(raw_noise=values.raw_noise + raw_noise)
        outputs[0] += first
        return family_params(structure, output, moved, outputs, done.rows.size, np)

    def derivatives(first: float, raw_noise: float) -> list[Array]:
        above, below = at(first, raw_noise), at(-first, -raw_noise)
        by_log_sigma = np.log(above.get(NOISE, 1.0) / below.get(NOISE, 1.0))
        return [(above["eta"] - below["eta"]) / (2 * _NUDGE), by_log_sigma / (2 * _NUDGE)]

    curved = not structure.classifies and (
        output.rounding_decay or not structure.family.in_target_units
    )
    by_first = derivatives(_NUDGE, 0) if curved else [1.0, 0.0]
    return at(0, 0), by_first, derivatives(0, _NUDGE)[1] if structure.varying_noise else 0.0
