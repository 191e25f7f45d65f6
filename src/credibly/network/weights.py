"""A network's weights as scikit-learn's MLP holds them: out of a fit, and into one."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from credibly.network.model.density import Constants, Output, Structure
from credibly.network.model.inputs import InputScaling
from credibly.network.model.model import NetworkModel
from credibly.network.model.warp import Warp
from credibly.network.posterior.draws import NetworkPosterior
from credibly.network.spec import NetworkSpec
from credibly.posterior.diagnostics import Diagnostics
from credibly.posterior.fit import Fit
from credibly.posterior.outcome import Outcome
from credibly.tables.columns import NumberColumn
from credibly.tables.encoding import Encoding
from credibly.tables.targets import Target

_LEAST_NOISE = 1e-12  # a density needs some scale


def in_user_units(posterior: NetworkPosterior) -> list[np.ndarray]:
    """The layers at the mode, with the scaling at either end folded in, and no noise output."""
    model = posterior.model
    scaling, warp, layers = model.scaling, model.warp, [layer.copy() for layer in posterior.mode]
    weights = layers[0][:, : len(scaling.centre)] / scaling.scale
    layers[0] = np.column_stack([weights, layers[0][:, -1] - weights @ scaling.centre])
    if not model.structure.classifies:
        # Above its upper knot a warp is the line y = origin + high·(1 + centre + scale·z).
        high = warp.knots[1] if warp.knots else 1.0
        shift = warp.origin + high * (bool(warp.knots) + warp.centre)
        layers[-1] = high * warp.scale * layers[-1][:1]
        layers[-1][:, -1] += shift + model.constants.output.typical_eta
    return layers


def checked_layers(
    coefs: Sequence[ArrayLike], intercepts: Sequence[ArrayLike] | None
) -> list[np.ndarray]:
    """Layers (outputs, inputs + 1), from `coefs` of shape (inputs, outputs)."""
    if not len(coefs) or (intercepts is not None and len(intercepts) != len(coefs)):
        raise ValueError(
            "coefs and intercepts must be lists with an array for each layer; got "
            f"{len(coefs)} and {'no' if intercepts is None else len(intercepts)}."
        )
    layers: list[np.ndarray] = []
    for index, coef in enumerate(coefs):
        weights = np.asarray(coef, dtype=float)
        if weights.ndim == 1 and index == len(coefs) - 1:
            weights = weights[:, None]
        if weights.ndim != 2 or not weights.size or (layers and len(weights) != len(layers[-1])):
            inputs = len(layers[-1]) if layers else "inputs"
            raise ValueError(
                f"coefs[{index}] must have the shape ({inputs}, units); got {weights.shape}."
            )
        units = weights.shape[1]
        biases = np.zeros(units) if intercepts is None else np.ravel(intercepts[index])
        if len(biases) != units:
            raise ValueError(f"intercepts[{index}] must hold {units} numbers; got {len(biases)}.")
        layers.append(np.column_stack([weights.T, biases.astype(float)]))
        if not np.isfinite(layers[-1]).all():
            raise ValueError(f"coefs[{index}] and intercepts[{index}] must be finite.")
    return layers


def fit_of_weights(spec: NetworkSpec, layers: list[np.ndarray], classes: np.ndarray | None) -> Fit:
    """A fit to no rows, whose prior is certain of `layers`."""
    spec.check()
    count = layers[0].shape[1] - 1
    zeros, ones = np.zeros(count), np.ones(count)
    scaling = InputScaling(zeros, ones, ones, -np.inf * ones, np.inf * ones, False)
    means = (np.insert(layers[0], [count] * (scaling.width - count), 0.0, axis=1), *layers[1:])
    family = spec.response.family_for(classes)
    structure = Structure((scaling.width, *map(len, layers)), spec.activation, family)
    output = Output(noise_unit=0.0, noise_floor=max(spec.noise or 0.0, _LEAST_NOISE))
    log_sds = np.zeros(len(layers)), np.zeros(scaling.width)
    constants = Constants(means, tuple(map(np.zeros_like, means)), *log_sds, 1.0, 1.0, output)
    model = NetworkModel(structure, constants, scaling, Warp())
    posterior = NetworkPosterior.of_positions(model, np.zeros((1, 1, structure.dimension)), float)
    columns = tuple(
        NumberColumn(f"x{index}", "number", 1.0, 0.0, -math.inf, math.inf, 0, 0.0)
        for index in range(count)
    )
    if classes is None:
        target = Target("y", 0.0, math.nan, math.nan)
    else:
        target = Target("y", 0.0, classes=classes, class_weights=np.ones(len(classes)))
    outcome = Outcome(replace(posterior, mode=means), "map", Diagnostics(chains=1))
    outcome = outcome.with_notes("The weights were given, not learnt.")
    return Fit(spec, Encoding(columns, False), target, np.zeros(count + 1), outcome)
