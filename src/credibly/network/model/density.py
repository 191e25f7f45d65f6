"""The network's log posterior, which every method shares. For NumPy or JAX arrays alike.

A position is one vector: a matrix z for each layer, then its `Hyperparameters`. Weights are
non-centred, W = mean + scale · layer scale · input scale · z with z ~ N(0, 1), so that learnt
scales don't make a funnel.
"""

from dataclasses import dataclass
from types import ModuleType
from typing import NamedTuple

from credibly.model.families import Family
from credibly.model.families.base import NOISE, Params
from credibly.model.families.classes import Classes
from credibly.model.families.zeros import ZERO
from credibly.model.parameters import Array
from credibly.model.priors.scale import ScalePrior, scale_log_density
from credibly.network.model.function import forward, noise_scale
from credibly.storage.state import stored
from credibly.tables.encoded import TRIALS, Encoded

# σ is the softplus of the raw noise. Without a prior of the user's, that is N(-1, 2.5²): σ is 0.003
# to 4 times the target's sd.
RAW_NOISE_MEAN, RAW_NOISE_SD = -1.0, 2.5
SHAPE_START = 2.5  # through its link


@stored("network_structure")
@dataclass(frozen=True)
class Structure:
    """All that a compiled program depends on. Every other number is in `Constants`."""

    widths: tuple[int, ...]  # inputs, each hidden layer, outputs (eta, any zeros' logit, any noise)
    activation: str
    family: Family
    varying_noise: bool = False
    horseshoe: bool = False
    noise_prior: ScalePrior | None = None

    @property
    def classifies(self) -> bool:
        return isinstance(self.family, Classes)

    @property
    def has_hurdle(self) -> bool:
        return ZERO in self.family.links

    @property
    def means(self) -> int:
        """The outputs that the mean depends on: all but that of the noise."""
        return self.widths[-1] - self.varying_noise

    @property
    def shapes(self) -> list[tuple[int, int]]:
        return [(out, into + 1) for into, out in zip(self.widths, self.widths[1:], strict=False)]

    @property
    def weight_count(self) -> int:
        return sum(rows * columns for rows, columns in self.shapes)

    @property
    def dimension(self) -> int:
        return self.weight_count + 3 + len(self.family.shapes) + len(self.shapes) + self.widths[0]


class Hyperparameters(NamedTuple):
    """The parameters that are not weights, each about standard normal under its prior."""

    raw_noise: Array
    noise_head: Array
    global_scale: Array
    shapes: Array  # the family's
    layers: Array
    inputs: Array


@stored("network_output")
@dataclass(frozen=True)
class Output:
    """How outputs become a family's parameters, in the network's units; see `family_params`."""

    noise_unit: Array = 1.0  # 0 leaves only the floor, which is how a known noise scale is given
    noise_floor: Array = 0.0
    rounding: Array = 0.0  # sd of the target's rounding where the mean output is 0
    rounding_decay: Array = 0.0  # under a warp, its logarithm falls this fast with that output,
    low: Array = 0.0  # between these two values of it
    high: Array = 0.0  # under a link, eta grows only as a logarithm beyond it
    typical_eta: Array = 0.0  # under a link, eta where the output is 0
    target_unit: Array = 1.0  # one of the network's units in the user's, for a noise prior


@stored("network_constants")
@dataclass(frozen=True)
class Constants:
    """The numbers of the prior and of the output."""

    means: tuple[Array, ...]  # like the layers
    scales: tuple[Array, ...]  # like the layers; 0 removes a weight
    layer_log_sd: Array  # (layers,) sd of the log of each learnt scale; 0 learns none
    input_log_sd: Array  # (inputs,) the same for each input; for a horseshoe, 1 where it applies
    global_scale: Array  # the horseshoe's
    slab_scale: Array
    output: Output
    ramp_log_sd: Array = 0.0  # (inputs,) for each ramp, the sd of the log of a scale that all share


class RowArrays(NamedTuple):
    x: Array  # (inputs, rows)
    y: Array
    weight: Array
    size: Array  # see `size_of`


def size_of(rows: Encoded) -> Array:
    """Each row's trials, or else its log exposure."""
    return rows.known.get(TRIALS, rows.offset)


class Parameters(NamedTuple):
    """What the likelihood needs."""

    layers: list[Array]
    raw_noise: Array
    shapes: Array  # the family's, through their links


def matrices(structure: Structure, vector: Array) -> list[Array]:
    """The matrices, one a layer, at the head of `vector`."""
    layers, start = [], 0
    for rows, columns in structure.shapes:
        layers.append(vector[start : start + rows * columns].reshape(rows, columns))
        start += rows * columns
    return layers


def hyperparameters_of(structure: Structure, position: Array) -> Hyperparameters:
    """The tail of `position`, by name."""
    tail, inputs = position[structure.weight_count :], structure.widths[0]
    shapes = 3 + len(structure.family.shapes)
    parts = (tail[3:shapes], tail[shapes:-inputs], tail[-inputs:])
    return Hyperparameters(tail[0], tail[1], tail[2], *parts)


def parameters(
    structure: Structure, constants: Constants, position: Array, xp: ModuleType
) -> Parameters:
    """The weights and the family's auxiliary parameters at one position."""
    hyper = hyperparameters_of(structure, position)
    layer_scales = xp.exp(constants.layer_log_sd * hyper.layers)
    layers = []
    for index, z in enumerate(matrices(structure, position)):
        rows, columns = z.shape
        scale = layer_scales[index]
        if index == 0:
            inputs = _input_scales(structure, constants, hyper, xp)
            scale = scale * xp.concatenate([inputs, xp.ones_like(inputs[:1])])
        if index == len(structure.shapes) - 1 and structure.varying_noise:
            head = xp.exp(constants.layer_log_sd[-1] * hyper.noise_head)
            scale = xp.where((xp.arange(rows) == rows - 1)[:, None], head, scale)
        scale = xp.where(xp.arange(columns) == columns - 1, 1.0, scale)
        layers.append(constants.means[index] + constants.scales[index] * scale * z)
    raw_noise = RAW_NOISE_MEAN + RAW_NOISE_SD * hyper.raw_noise
    return Parameters(layers, raw_noise, SHAPE_START + hyper.shapes)


def _input_scales(
    structure: Structure, constants: Constants, hyper: Hyperparameters, xp: ModuleType
) -> Array:
    if not structure.horseshoe:
        return xp.exp(
            constants.input_log_sd * hyper.inputs + constants.ramp_log_sd * hyper.global_scale
        )
    # τλ/√(1 + τ²λ²/c²): the regularised horseshoe of Piironen & Vehtari (2017).
    scale = constants.global_scale * xp.exp(hyper.global_scale + hyper.inputs)
    scale = scale / xp.hypot(1.0, scale / constants.slab_scale)
    return xp.where(constants.input_log_sd > 0, scale, 1.0)


def log_prior(structure: Structure, constants: Constants, position: Array, xp: ModuleType) -> Array:
    """The log prior density of one position, up to a constant.

    Everything starts as standard normal; a part with another prior takes its own term back.
    """
    total = -0.5 * (position @ position)
    hyper = hyperparameters_of(structure, position)
    for shape, value in zip(structure.family.shapes, hyper.shapes, strict=True):
        total += 0.5 * value**2 + shape.log_prior(SHAPE_START + value, xp)
    if structure.horseshoe:
        # The logarithm of a half-Cauchy variable has the density 1/(π cosh v).
        for v in (hyper.global_scale, hyper.inputs):
            total += xp.sum(0.5 * v * v - xp.logaddexp(v, -v))
    if structure.noise_prior is not None:
        raw = RAW_NOISE_MEAN + RAW_NOISE_SD * hyper.raw_noise
        unit = constants.output.target_unit * constants.output.noise_unit
        density = scale_log_density(structure.noise_prior, unit * xp.logaddexp(raw, 0.0), xp)
        total += 0.5 * hyper.raw_noise**2 + density - xp.logaddexp(-raw, 0.0)
    return total


def family_params(
    structure: Structure,
    output: Output,
    values: Parameters,
    outputs: Array,
    size: Array,
    xp: ModuleType,
) -> Params:
    """From the network's `outputs`, which lie along the last axis but one.

    The noise can't fall below the target's rounding: a density that spikes at the values on
    record would score without bound and mean nothing.
    """
    family, eta = structure.family, outputs[..., : structure.family.outputs, :]
    linked = zip(family.shapes, values.shapes, strict=True)
    shapes = {shape.name: shape.link.inverse(value, xp) for shape, value in linked}
    if structure.classifies:
        return {**shapes, "eta": eta}
    if structure.has_hurdle:
        shapes[ZERO] = shapes[ZERO] + outputs[..., 1:2, :]
    if family.has_trials:
        return {**shapes, "eta": eta + output.typical_eta, TRIALS: size}
    if not family.in_target_units:
        excess = xp.maximum(eta - output.high, 0.0)
        eta = eta - excess + xp.log1p(excess) + output.typical_eta + size
    if not family.has_noise:
        return {**shapes, "eta": eta}
    raw = values.raw_noise + outputs[..., -1:, :] if structure.varying_noise else values.raw_noise
    within = xp.clip(eta, output.low, output.high)
    floor = output.noise_floor + output.rounding * xp.exp(-output.rounding_decay * within)
    return {**shapes, "eta": eta, NOISE: noise_scale(raw, output.noise_unit, floor, xp)}


def log_likelihood(
    structure: Structure, output: Output, values: Parameters, rows: RowArrays, xp: ModuleType
) -> Array:
    """The weighted sum of the rows' log densities."""
    outputs = forward(values.layers, rows.x, structure.activation, xp)
    p = family_params(structure, output, values, outputs, rows.size, xp)
    return rows.weight @ structure.family.log_prob(rows.y, p, xp)[0]
