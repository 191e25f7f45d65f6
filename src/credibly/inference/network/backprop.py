"""The network's derivatives in NumPy, for the work at a mode.

That work needs float64 and each row's own Jacobian. Written out, it is over before JAX would have
compiled it.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from credibly.inference.network.problem import Problem
from credibly.model.families.classes import log_probabilities
from credibly.model.network.density import Parameters, Rows, log_densities, observe
from credibly.model.network.function import ACTIVATIONS, SLOPES, affine

_BLOCK_ROWS = 2048
_NUDGE = 1e-6


class Pass(NamedTuple):
    """A forward pass over a block of rows. Arrays are (features, rows)."""

    rows: Rows
    inputs: list[np.ndarray]  # of each layer
    slopes: list[np.ndarray]  # of each hidden layer's activation
    outputs: np.ndarray


def passes(problem: Problem, values: Parameters, rounding: float = 0.0) -> Iterator[Pass]:
    """A pass for each block of rows. ReLU's corner is smoothed over a width of `rounding`."""
    name = problem.structure.activation
    for start in range(0, len(problem.rows.y), _BLOCK_ROWS):
        rows = Rows._make(part[..., start : start + _BLOCK_ROWS] for part in problem.rows)
        inputs, slopes = [rows.x], []
        for layer in values.layers[:-1]:
            a = affine(layer, inputs[-1])
            if name == "relu" and rounding:
                size = np.sqrt(a * a + rounding**2)
                inputs.append(0.5 * (a + size))
                slopes.append(inputs[-1] / size)
            else:
                inputs.append(ACTIVATIONS[name](a, np))
                slopes.append(SLOPES[name](a))
        yield Pass(rows, inputs, slopes, affine(values.layers[-1], inputs[-1]))


def backward(values: Parameters, done: Pass, by_outputs: np.ndarray) -> list[np.ndarray]:
    """From a derivative by the outputs, (..., outputs, rows), those by each layer's sums."""
    found = [by_outputs]
    for layer, slope in zip(values.layers[:0:-1], done.slopes[::-1], strict=True):
        found.append(layer[:, :-1].T @ found[-1] * slope)
    return found[::-1]


def likelihood_and_gradient(
    problem: Problem, values: Parameters, rounding: float = 0.0
) -> tuple[float, np.ndarray]:
    """The log likelihood, and its gradient by the weights, one layer after another."""
    structure, output = problem.structure, problem.constants.output
    total, gradients = 0.0, [np.zeros_like(layer) for layer in values.layers]
    for done in passes(problem, values, rounding):
        rows = done.rows
        total += rows.weight @ log_densities(structure, output, values, done.outputs, rows, np)
        by_sums = backward(values, done, rows.weight * _by_outputs(problem, values, done))
        for gradient, by_sum, inputs in zip(gradients, by_sums, done.inputs, strict=True):
            gradient[:, :-1] += by_sum @ inputs.T
            gradient[:, -1] += by_sum.sum(axis=1)
    return float(total), np.concatenate([gradient.ravel() for gradient in gradients])


def information_roots(problem: Problem, values: Parameters, done: Pass) -> np.ndarray:
    """R, (roots, outputs, rows), such that RᵀR is what a row tells of its outputs."""
    family, rows, count = problem.structure.family, done.rows, len(done.outputs)
    if family is None:
        p = np.exp(log_probabilities(done.outputs, axis=0))
        if count == 1:
            return np.sqrt(rows.weight * p[0] * p[1])[None, None]
        return np.sqrt(rows.weight * p)[:, None] * (np.eye(count)[:, :, None] - p)
    eta, scale, by_location, by_level = _observed(problem, values, done)
    roots = np.zeros((count, count, len(eta)))
    roots[0, 0] = np.sqrt(family.curvature(rows.y, eta, scale, values.shape)) * by_location[0]
    if problem.structure.varying_noise:
        roots[1, 1] = np.sqrt(2) * by_level  # a Gaussian's information on its log scale is 2
    return np.sqrt(rows.weight) * roots


def _by_outputs(problem: Problem, values: Parameters, done: Pass) -> np.ndarray:
    """The derivative of each row's log density."""
    family, y, count = problem.structure.family, done.rows.y, len(done.outputs)
    if family is None:
        p = np.exp(log_probabilities(done.outputs, axis=0))
        return ((np.arange(len(p))[:, None] == y) - p)[-count:]
    eta, scale, by_location, by_level = _observed(problem, values, done)
    by_eta, by_log_scale, _ = family.slopes(y, eta, scale, values.shape)
    first = by_eta * by_location[0] + by_log_scale * by_location[1]
    return np.stack([first, by_log_scale * by_level] if count == 2 else [first])


def _observed(problem: Problem, values: Parameters, done: Pass) -> tuple[np.ndarray, ...]:
    """Eta and scale; how eta and log scale move with the first output; log scale with the last."""
    structure, output = problem.structure, problem.constants.output

    def at(location: float, level: float) -> np.ndarray:
        outputs = done.outputs.copy()
        outputs[0] += location
        eta, scale = observe(
            structure, output, outputs, values.noise_level + level, done.rows.offset
        )
        return np.stack(np.broadcast_arrays(eta, np.log(scale)))

    eta, log_scale = at(0, 0)
    by_location, by_level = np.array([1.0, 0.0]), np.zeros(1)
    if output.rounding_decay or (structure.family is not None and structure.family.counts):
        by_location = (at(_NUDGE, 0) - at(-_NUDGE, 0)) / (2 * _NUDGE)
    if structure.varying_noise:
        by_level = (at(0, _NUDGE) - at(0, -_NUDGE))[1] / (2 * _NUDGE)
    return eta, np.exp(log_scale), by_location, by_level
