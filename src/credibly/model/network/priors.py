"""The public priors as a network's `Constants`, and draws from them."""

import math
from collections.abc import Sequence

import numpy as np

from credibly.model.by_name import named, per_column
from credibly.model.network.density import (
    LEVEL_MEAN,
    LEVEL_SD,
    SHAPE_START,
    Constants,
    Output,
    Structure,
    extras_of,
)
from credibly.model.priors import ARD, Flat, Hierarchical, Horseshoe, Normal, noise_quantile

NetworkPrior = Normal | Hierarchical | ARD | Horseshoe

# The sd of a log scale. Separated classes put no bound on the weights, so their prior must.
LAYER_SPREAD, CLASS_LAYER_SPREAD = 1.5, 1.0
INPUT_SPREAD = 1.0
_AUTO_SLAB = 2.0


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
) -> Constants:
    """`names` and `sources` describe the encoded columns; those not `used` get no weights.

    Unless a `Normal` says otherwise, a weight's scale is 1/√(inputs of its layer), times any learnt
    scales, and a bias's is 1.
    """
    count, active = len(names), max(1, int(used.sum()))
    means = [np.zeros(shape) for shape in structure.shapes]
    scales = [np.full(shape, (shape[1] - 1) ** -0.5) for shape in structure.shapes]
    scales[0][:] = active**-0.5
    for scale in scales:
        scale[:, -1] = 1.0
    spread = CLASS_LAYER_SPREAD if structure.family is None else LAYER_SPREAD
    layer_spread = np.full(len(scales), 0.0 if isinstance(prior, Normal) else spread)
    input_spread = np.full(structure.widths[0], INPUT_SPREAD if isinstance(prior, ARD) else 0.0)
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
        input_spread[:count], scales[0][:, :count], layer_spread[0] = shrunk, 1.0, 0.0
        global_scale = _global_scale(prior, int(shrunk.sum()), rows)
        slab = _AUTO_SLAB if prior.slab_scale == "auto" else prior.slab_scale
        slab_scale = math.inf if slab is None else float(slab)

    for layers in (means, scales):
        layers[0][:, :-1] *= np.pad(used, (0, structure.widths[0] - count))
        for layer in layers:
            layer[:, -1] *= bias
        if structure.varying_noise:
            layers[-1][-1, -1] = 0.0  # the noise level is that row's bias
    return Constants(
        tuple(means), tuple(scales), layer_spread, input_spread, global_scale, slab_scale, output
    )


def _global_scale(prior: Horseshoe, columns: int, rows: float) -> float:
    """p₀/(p − p₀)/√n (Piironen & Vehtari 2017)."""
    if prior.global_scale is not None:
        return float(prior.global_scale)
    if prior.expected_nonzero is not None and prior.expected_nonzero >= columns:
        raise ValueError(
            f"Horseshoe's expected_nonzero must be below the {columns} columns that it covers; "
            f"got {prior.expected_nonzero!r}."
        )
    nonzero = prior.expected_nonzero or min(columns / 2, 10.0)
    return nonzero / (columns - nonzero) / math.sqrt(rows) if columns else 1.0


def prior_positions(
    structure: Structure, constants: Constants, size: int, rng: np.random.Generator
) -> np.ndarray:
    """(size, dimension) draws from the density of `log_prior`."""
    positions = rng.standard_normal((size, structure.dimension))
    at, family = extras_of(structure, np.arange(structure.dimension)), structure.family
    if family is not None and family.shape_name:
        grid = np.linspace(-12, 24, 3601)
        cdf = np.cumsum(np.exp(family.shape_log_prior(grid)))
        positions[:, at.shape] = np.interp(rng.random(size), cdf / cdf[-1], grid) - SHAPE_START
    if structure.horseshoe:
        columns = np.append(at.inputs, at.global_scale)
        positions[:, columns] = np.log(np.abs(rng.standard_cauchy((size, len(columns)))))
    if isinstance(structure.noise_prior, Flat):
        raise ValueError("noise=Flat() is improper, so it can't be drawn from. Use HalfCauchy.")
    if structure.noise_prior is not None:
        unit = constants.output.target_unit * constants.output.noise_unit
        sigma = noise_quantile(structure.noise_prior, rng.random(size)) / unit
        positions[:, at.noise_level] = (sigma + np.log(-np.expm1(-sigma)) - LEVEL_MEAN) / LEVEL_SD
    return positions
