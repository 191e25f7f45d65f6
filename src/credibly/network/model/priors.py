"""The public priors as a network's `Constants`, and draws from them."""

import math
from collections.abc import Sequence

import numpy as np

from credibly.model.by_name import named, per_column
from credibly.model.priors import ARD, Hierarchical, Horseshoe, Normal
from credibly.model.priors.scale import scale_quantile
from credibly.network.model.density import (
    RAW_NOISE_MEAN,
    RAW_NOISE_SD,
    SHAPE_START,
    Constants,
    Output,
    Structure,
    hyperparameters_of,
)
from credibly.network.model.function import STRAIGHT_AT_ZERO
from credibly.network.model.inputs import NO_RAMPS

NetworkPrior = Normal | Hierarchical | ARD | Horseshoe

# The sd of a log scale. Separated classes put no bound on the weights, so their prior must.
LAYER_LOG_SD, CLASS_LAYER_LOG_SD = 1.5, 1.0
INPUT_LOG_SD = 1.0
RAMP_SCALE, RAMP_LOG_SD = 0.5, 1.0  # of ramps' weights beside their columns', a priori
# Fewer rows than this, for each column and in all, can't rule out the prior's curves. So it then
# starts nearer to a plane.
CURVED_ROWS_A_COLUMN, CURVED_ROWS, LEAST_LOG_SD = 80, 250, 0.3
_AUTO_SLAB, _MOST_EXPECTED = 2.0, 10.0  # a horseshoe's slab scale and inputs that matter, left out


def prior_constants(
    prior: NetworkPrior,
    structure: Structure,
    output: Output,
    *,
    names: Sequence[str],
    sources: Sequence[str],
    used: np.ndarray,
    bias: bool,
    rows: float,
    ramps: np.ndarray = NO_RAMPS.column,
) -> Constants:
    """`names` and `sources` describe the encoded columns; those not `used` get no weights.
    `ramps` holds the column of each ramp.

    Unless a `Normal` says otherwise, a weight's scale is 1/√(inputs of its layer), times any learnt
    scales, and a bias's is 1.
    """
    count, active = len(names), max(1, int(used.sum()))
    means = [np.zeros(shape) for shape in structure.shapes]
    scales = [np.full(shape, (shape[1] - 1) ** -0.5) for shape in structure.shapes]
    scales[0][:] = active**-0.5
    for scale in scales:
        scale[:, -1] = 1.0
    log_sd = CLASS_LAYER_LOG_SD if structure.classifies else LAYER_LOG_SD
    layer_log_sd = np.full(len(scales), 0.0 if isinstance(prior, Normal) else log_sd)
    input_log_sd = np.full(structure.widths[0], INPUT_LOG_SD if isinstance(prior, ARD) else 0.0)
    global_scale = slab_scale = 1.0

    if isinstance(prior, Normal):
        for layers, numbers, what in ((means, prior.mean, "mean"), (scales, prior.scale, "scale")):
            if isinstance(numbers, float):
                for layer in layers:
                    layer[:] = numbers
            else:
                first = layers[0][:, :count]
                first[:] = per_column(numbers, names, sources, first[0], f"Normal's {what}")
    elif isinstance(prior, Horseshoe):
        shrunk = np.ones(count, dtype=bool)
        if prior.columns is not None:
            shrunk = named(prior.columns, names, sources, "Horseshoe's columns", whole_sources=True)
        input_log_sd[:count], scales[0][:, :count], layer_log_sd[0] = shrunk, 1.0, 0.0
        global_scale = prior._global_scale(max(int(shrunk.sum()), 1), rows, _MOST_EXPECTED)
        slab = _AUTO_SLAB if prior.slab_scale == "auto" else prior.slab_scale
        slab_scale = math.inf if slab is None else float(slab)
    elif not structure.classifies and structure.activation in STRAIGHT_AT_ZERO and len(scales) > 1:
        enough = min(CURVED_ROWS, CURVED_ROWS_A_COLUMN * active)
        _straighten(scales, layer_log_sd, structure, min(1.0, max(rows, 15) / enough) ** 1.5)

    for layers in (means, scales):
        layers[0][:, :-1] *= np.pad(used, (0, structure.widths[0] - count))
        for layer in layers:
            layer[:, -1] *= bias
        if structure.varying_noise:
            layers[-1][-1, -1] = 0.0  # the raw noise is that row's bias
    added = slice(count, count + len(ramps))
    scales[0][:, added], input_log_sd[added] = RAMP_SCALE * scales[0][:, ramps], input_log_sd[ramps]
    ramp_log_sd = np.zeros_like(input_log_sd)
    ramp_log_sd[added] = 0.0 if isinstance(prior, Normal) else RAMP_LOG_SD
    learnt = layer_log_sd, input_log_sd, global_scale, slab_scale
    return Constants(tuple(means), tuple(scales), *learnt, output, ramp_log_sd)


def _straighten(
    scales: list[np.ndarray], layer_log_sd: np.ndarray, structure: Structure, bend: float
) -> None:
    """Turn the activation f(a) into f(bend·a)/bend. The first layer's scale can still undo that."""
    scales[0] *= bend
    for scale in scales[1:-1]:
        scale[:, -1] *= bend
    scales[-1][: structure.means, :-1] /= bend
    layer_log_sd[1:] = LEAST_LOG_SD + bend * (layer_log_sd[1:] - LEAST_LOG_SD)


def prior_positions(
    structure: Structure, constants: Constants, size: int, rng: np.random.Generator
) -> np.ndarray:
    """(size, dimension) draws from the density of `log_prior`."""
    positions = rng.standard_normal((size, structure.dimension))
    at = hyperparameters_of(structure, np.arange(structure.dimension))
    for shape, place in zip(structure.family.shapes, at.shapes, strict=True):
        positions[:, place] = shape.draw(size, rng) - SHAPE_START
    if structure.horseshoe:
        columns = np.append(at.inputs, at.global_scale)
        positions[:, columns] = np.log(np.abs(rng.standard_cauchy((size, len(columns)))))
    if structure.noise_prior is not None:
        unit = constants.output.target_unit * constants.output.noise_unit
        sigma = scale_quantile(structure.noise_prior, rng.random(size)) / unit
        raw = sigma + np.log(-np.expm1(-sigma))  # the inverse of softplus
        positions[:, at.raw_noise] = (raw - RAW_NOISE_MEAN) / RAW_NOISE_SD
    return positions


def describe(prior: NetworkPrior, constants: Constants) -> str:
    """What `prior` means in a network."""
    if isinstance(prior, Normal):
        return f"{prior!r}, with no learnt scale"
    layers = f"a LogNormal(0, {constants.layer_log_sd.max():g}) scale for each layer"
    if isinstance(prior, Horseshoe):
        scales = f"τ ~ HalfCauchy({constants.global_scale:.3g}), slab {constants.slab_scale:g}"
        later = layers.replace("each", "each later")
        return f"{prior!r}: a horseshoe scale for each input ({scales}), and {later}"
    text = f"{prior!r}: Gaussian, with {layers}"
    if isinstance(prior, ARD):
        text += f", and a LogNormal(0, {INPUT_LOG_SD:g}) one for each input"
    if np.any(constants.ramp_log_sd):
        text += f", and a LogNormal(0, {RAMP_LOG_SD:g}) one for all ramps"
    if np.ptp(constants.layer_log_sd):
        text += "; for so few rows, nearer to a plane"
    return text
