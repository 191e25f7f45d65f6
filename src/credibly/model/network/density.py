"""The network's log posterior, which every method shares. For NumPy or JAX arrays alike.

A position is one vector: a matrix z for each layer, then the numbers of `Extras`. Weights are
non-centred, W = mean + scale · layer scale · input scale · z with z ~ N(0, 1), so that learnt
scales don't make a funnel.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from credibly.model.families import FAMILIES, Family
from credibly.model.families.classes import log_probabilities
from credibly.model.network.function import Array, forward, noise_scale
from credibly.model.priors import noise_log_density
from credibly.storage.state import stored

_SCALAR_EXTRAS = 4
# Without a noise prior, the noise level is N(-1, 2.5²): σ is 0.003 to 4 times the target's sd.
LEVEL_MEAN, LEVEL_SD = -1.0, 2.5
SHAPE_START = 2.5


@stored("network_structure")
@dataclass(frozen=True)
class Structure:
    """All that a compiled program depends on. Every other number is in `Constants`."""

    widths: tuple[int, ...]  # inputs, each hidden layer, outputs (any noise head is the last)
    activation: str
    family_name: str | None  # None for classes
    varying_noise: bool = False
    horseshoe: bool = False
    noise_prior: Any = None

    @property
    def family(self) -> Family | None:
        return None if self.family_name is None else FAMILIES[self.family_name]

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return [(out, into + 1) for into, out in zip(self.widths, self.widths[1:], strict=False)]

    @property
    def weight_count(self) -> int:
        return sum(rows * columns for rows, columns in self.shapes)

    @property
    def dimension(self) -> int:
        return self.weight_count + _SCALAR_EXTRAS + len(self.shapes) + self.widths[0]


class Extras(NamedTuple):
    """The parameters that are not weights, each about standard normal under its prior."""

    noise_level: Array
    shape: Array
    noise_head: Array
    global_scale: Array
    layers: Array
    inputs: Array


@stored("network_output")
@dataclass(frozen=True)
class Output:
    """How outputs become a likelihood's parameters; see `observe`. In the network's own units."""

    noise_unit: Array = 1.0  # 0 leaves only the floor, which is how a known noise scale is given
    noise_floor: Array = 0.0
    rounding: Array = 0.0  # sd of the target's rounding where the mean output is 0
    rounding_decay: Array = 0.0  # under a warp, its logarithm falls this fast with that output,
    low: Array = 0.0  # between these two values of it
    high: Array = 0.0  # for counts, the rate grows only linearly beyond exp(high)
    log_rate: Array = 0.0  # of counts, where the output is 0
    target_unit: Array = 1.0  # one of the network's units in the user's, for a noise prior


@stored("network_constants")
@dataclass(frozen=True)
class Constants:
    """The numbers of the prior and of the output."""

    means: tuple[Array, ...]  # like the layers
    scales: tuple[Array, ...]  # like the layers; 0 removes a weight
    layer_spread: Array  # (layers,) sd of the log of each learnt scale; 0 learns none
    input_spread: Array  # (inputs,) the same for each input; for a horseshoe, 1 where it applies
    global_scale: Array  # the horseshoe's
    slab_scale: Array
    output: Output


class Rows(NamedTuple):
    x: Array  # (inputs, rows)
    y: Array
    weight: Array
    offset: Array  # the log exposure of a count


class Parameters(NamedTuple):
    """What the likelihood needs."""

    layers: list[Array]
    noise_level: Array
    shape: Array


def matrices(structure: Structure, vector: Array) -> list[Array]:
    """The matrices, one a layer, at the head of `vector`."""
    found, start = [], 0
    for rows, columns in structure.shapes:
        found.append(vector[start : start + rows * columns].reshape(rows, columns))
        start += rows * columns
    return found


def extras_of(structure: Structure, position: Array) -> Extras:
    """The tail of `position`, by name."""
    tail, inputs = position[structure.weight_count :], structure.widths[0]
    scalars = [tail[index] for index in range(_SCALAR_EXTRAS)]
    return Extras._make([*scalars, tail[_SCALAR_EXTRAS:-inputs], tail[-inputs:]])


def parameters(structure: Structure, constants: Constants, position: Array, xp: Any) -> Parameters:
    """The weights, noise level and family shape at one position."""
    extras = extras_of(structure, position)
    layer_scales = xp.exp(constants.layer_spread * extras.layers)
    layers = []
    for index, z in enumerate(matrices(structure, position)):
        rows, columns = z.shape
        scale = layer_scales[index]
        if index == 0:
            inputs = _input_scales(structure, constants, extras, xp)
            scale = scale * xp.concatenate([inputs, xp.ones_like(inputs[:1])])
        if index == len(structure.shapes) - 1 and structure.varying_noise:
            head = xp.exp(constants.layer_spread[-1] * extras.noise_head)
            scale = xp.where((xp.arange(rows) == rows - 1)[:, None], head, scale)
        scale = xp.where(xp.arange(columns) == columns - 1, 1.0, scale)
        layers.append(constants.means[index] + constants.scales[index] * scale * z)
    family = structure.family
    shape = extras.shape if family is None else family.shape_from(SHAPE_START + extras.shape, xp)
    return Parameters(layers, LEVEL_MEAN + LEVEL_SD * extras.noise_level, shape)


def _input_scales(structure: Structure, constants: Constants, extras: Extras, xp: Any) -> Array:
    if not structure.horseshoe:
        return xp.exp(constants.input_spread * extras.inputs)
    # τλ/√(1 + τ²λ²/c²): the regularised horseshoe of Piironen & Vehtari (2017).
    scale = constants.global_scale * xp.exp(extras.global_scale + extras.inputs)
    scale = scale / xp.hypot(1.0, scale / constants.slab_scale)
    return xp.where(constants.input_spread > 0, scale, 1.0)


def log_prior(structure: Structure, constants: Constants, position: Array, xp: Any) -> Array:
    """The log prior density of one position, up to a constant.

    Everything starts as standard normal; a part with another prior takes its own term back.
    """
    total = -0.5 * (position @ position)
    extras, family = extras_of(structure, position), structure.family
    if family is not None and family.shape_name:
        total += 0.5 * extras.shape**2 + family.shape_log_prior(SHAPE_START + extras.shape, xp)
    if structure.horseshoe:
        # The logarithm of a half-Cauchy variable has the density 1/(π cosh v).
        for v in (extras.global_scale, extras.inputs):
            total += xp.sum(0.5 * v * v - xp.logaddexp(v, -v))
    if structure.noise_prior is not None:
        level = LEVEL_MEAN + LEVEL_SD * extras.noise_level
        unit = constants.output.target_unit * constants.output.noise_unit
        density = noise_log_density(structure.noise_prior, unit * xp.logaddexp(level, 0.0), xp)
        total += 0.5 * extras.noise_level**2 + density - xp.logaddexp(-level, 0.0)
    return total


def observe(
    structure: Structure, output: Output, outputs: Array, level: Array, offset: Array, xp: Any = np
) -> tuple[Array, Array]:
    """A numeric family's eta and scale, from `outputs`, (outputs, ...), and the noise `level`.

    The noise can't fall below the target's rounding: a density that spikes at the values on
    record would score without bound and mean nothing.
    """
    location = outputs[0]
    if structure.family is not None and structure.family.counts:
        excess = xp.maximum(location - output.high, 0.0)
        return location - excess + xp.log1p(excess) + output.log_rate + offset, 1.0
    if structure.varying_noise:
        level = level + outputs[-1]
    within = xp.clip(location, output.low, output.high)
    floor = output.noise_floor + output.rounding * xp.exp(-output.rounding_decay * within)
    return location, noise_scale(level, output.noise_unit, floor, xp)


def log_likelihood(
    structure: Structure, output: Output, values: Parameters, rows: Rows, xp: Any
) -> Array:
    """The weighted sum of the rows' log densities. For classes, `rows.y` holds their indices."""
    outputs = forward(values.layers, rows.x, structure.activation, xp)
    return rows.weight @ log_densities(structure, output, values, outputs, rows, xp)


def log_densities(
    structure: Structure, output: Output, values: Parameters, outputs: Array, rows: Rows, xp: Any
) -> Array:
    """Each row's log density, given the network's `outputs` for it."""
    if structure.family is not None:
        eta, scale = observe(structure, output, outputs, values.noise_level, rows.offset, xp)
        return structure.family.log_density(rows.y, eta, scale, values.shape, xp)
    if len(outputs) == 1:
        return -xp.logaddexp(0.0, (1 - 2 * rows.y) * outputs[0])
    observed = xp.arange(len(outputs))[:, None] == rows.y
    return xp.where(observed, log_probabilities(outputs, xp, axis=0), 0.0).sum(axis=0)
