"""From encoded rows and an estimator's arguments to a network model and its log posterior."""

import math
from dataclasses import replace
from numbers import Real
from typing import NamedTuple

import numpy as np

from credibly.errors import DataError
from credibly.model.families import Family, Gaussian
from credibly.model.priors import Horseshoe, Normal
from credibly.network.arguments import AT_MODE, NetworkArguments
from credibly.network.copies import copy_discount, distinct_rows, near_copy_discount
from credibly.network.inference.problem import LogPosterior
from credibly.network.model.density import Output, RowArrays, Structure, size_of
from credibly.network.model.inputs import InputScaling
from credibly.network.model.model import NetworkModel
from credibly.network.model.priors import prior_constants
from credibly.network.model.warp import Warp
from credibly.network.targets import choose_warp, resolution, shows_a_curve, spike, standardising
from credibly.runtime import require_memory
from credibly.tables.encoded import TRIALS, Encoded
from credibly.tables.training import Training

_FEW_ROWS = 50  # below which hidden layers must first be shown to help
_LEAST_NOISE = 1e-4  # of the target's sd: float32 can't follow a sharper posterior
# Heavy tails or varying noise would fit a spike exactly, and call all other rows outliers.
_SPIKE = (
    "The target is exactly {0:g} in {1:.0%} of the rows, which no continuous noise describes. "
    "Constant Gaussian noise was used, which keeps the means right, but don't trust the intervals. "
    "Classify whether it is {0:g} and regress the other rows."
)


class Setup(NamedTuple):
    model: NetworkModel
    problem: LogPosterior
    data: Training  # the distinct rows, in the order and with the weights of `problem.rows`
    notes: list[str]
    problems: list[str]


def default_hidden(rows: int) -> tuple[int, ...]:
    """Two layers, wider for more distinct rows."""
    width = 16 if rows < 2_500 else 32 if rows < 25_000 else 48
    return width, width


def set_up(data: Training, spec: NetworkArguments, rng: np.random.Generator) -> Setup:
    if not (features := data.encoding.features):
        raise DataError(
            " ".join(["A network has no column to learn from.", *data.encoding.notes()])
        )
    require_memory(48 * len(data.y) * len(features), f"A network on {len(features):,} columns")
    given = np.ones(len(data.y)) if data.weights is None else data.weights
    table = np.column_stack([data.rows.dense(), size_of(data.rows)])
    distinct = distinct_rows(table, data.y, given)
    rows, y, weights = data.rows.take(distinct.rows), data.y[distinct.rows], distinct.weights
    values, notes, problems = rows.dense(), list[str](), list[str]()
    if len(y) < 3:
        problems.append("Fewer than three distinct rows can't show the noise. Add rows.")

    scaling = InputScaling.of(values, weights)
    standard = scaling.scaled(values)
    scaling = scaling if spec.standardize else scaling.as_given()
    scaling = scaling.with_ramps(values, weights, spec.knots)
    scaling = replace(scaling, least_width=spec.least_inputs)

    family, varying = spec.response.family_for(data.target.classes), spec.noise_varies
    known_noise = float(spec.noise) if isinstance(spec.noise, Real) else None
    warp, output = Warp(), Output()
    if family.in_target_units:
        if spiked := spike(y, weights):
            family, varying = Gaussian(), False
            problems.append(_SPIKE.format(*spiked))
        if spec.standardize:
            may_bend = spec.warp is not None and spec.noise is None and not spiked
            warp = choose_warp(standard, y, weights, rng) if may_bend else standardising(y, weights)
        if warp.knots and (top := warp.origin + warp.knots[1]) > y.min():
            notes.append(
                f"The target is skewed, so it is modelled on a log scale up to {top:.3g}. Results "
                "are in its own units."
            )
        output = _noise_output(y, weights, warp, known_noise)
    elif not spec.classify:
        output = _linked_output(family, y, rows, weights, known_noise, spec.standardize)

    # A mode under a fixed prior is to minimise the loss of the rows as they were given.
    if not (spec.method in AT_MODE and isinstance(spec.prior, Normal)):
        scaled_y = y * 1.0 if spec.classify else standardising(y, weights).latent(y)
        discount = copy_discount(distinct) * near_copy_discount(standard, scaled_y)
        weights = discount * weights
        if discount < 0.95:
            notes.append(
                f"Many rows are copies or near copies of others, so the {given.sum():,.0f} rows "
                f"count as {weights.sum():,.0f}. Keep copies together when you hold rows out."
            )

    hidden = default_hidden(len(y)) if spec.hidden is None else tuple(map(int, spec.layer_sizes))
    is_default = spec.hidden is None and spec.prior is None and spec.method == "auto"
    is_doubtful = is_default and family.in_target_units and 2 < len(y) < _FEW_ROWS
    if is_doubtful and not shows_a_curve(standard, warp.latent(y), rng):
        hidden, varying = (), varying and bool(spec.varying_noise)
        notes.append(
            f"The {len(y)} distinct rows show no clear curve, so the network has no hidden "
            "layer, which would predict worse. To have some all the same, give hidden."
        )
    structure = Structure(
        (scaling.width, *hidden, family.outputs + (spec.zeros is not None) + varying),
        spec.activation,
        family,
        varying,
        isinstance(spec.prior, Horseshoe),
        spec.noise if known_noise is None else None,
    )
    constants = prior_constants(
        spec.weight_prior,
        structure,
        output,
        names=[feature.name for feature in features],
        sources=[feature.source for feature in features],
        used=(scaling.sd > 0) | (not spec.standardize),
        bias=bool(spec.bias),
        rows=weights.sum(),
        ramps=scaling.ramps.column,
    )
    arrays = RowArrays(scaling.inputs(values), warp.latent(y), weights, size_of(rows))
    problem = LogPosterior(structure, constants, arrays, max(1, int((scaling.sd > 0).sum())))
    model = NetworkModel(structure, constants, scaling, warp)
    return Setup(model, problem, replace(data, rows=rows, y=y, weights=weights), notes, problems)


def _linked_output(
    family: Family,
    y: np.ndarray,
    rows: Encoded,
    weights: np.ndarray,
    noise: float | None,
    standardize: bool,
) -> Output:
    """Under a link, eta is centred, and tamed a little beyond the largest target."""
    sizes = rows.known.get(TRIALS, np.exp(rows.offset))
    seen = y > 0 if family.support.zero else slice(None)
    mean, mean_size = (np.average(values[seen], weights=weights[seen]) for values in (y, sizes))
    typical = float(family.typical_eta(mean, weights.sum(), mean_size)) if standardize else 0.0
    if family.has_trials:
        return Output(typical_eta=typical)
    largest = float(family.link.of(np.max((y + family.counts) / sizes))) - typical
    high = round(largest, 1) + 1  # rounded, or it would give the largest target away
    if not family.has_noise:
        return Output(high=high, typical_eta=typical)
    of_logs = _noise_output(np.log(y[seen]), weights[seen], Warp(), noise)
    return replace(of_logs, high=high, typical_eta=typical)


def _noise_output(y: np.ndarray, weights: np.ndarray, warp: Warp, noise: float | None) -> Output:
    """Of the known scale `noise`, or else of a learnt one that can't fall below the rounding."""
    unit = standardising(y, weights).scale / warp.scale if not warp.knots else 1.0
    least = _LEAST_NOISE * unit
    if noise is not None:
        return Output(noise_unit=0.0, noise_floor=max(noise / warp.scale, least))
    rounding = resolution(y) / math.sqrt(12) / warp.scale
    if not warp.knots:
        return Output(unit, least, rounding, target_unit=warp.scale)
    # Between the knots, dz/dy = exp(−centre − scale·z)/(high·scale).
    top = warp.origin + warp.knots[1]
    ends = warp.latent(np.array([min(y.min(), top), top]))
    ends[0] = np.floor(10 * ends[0]) / 10  # or it would give the least target away
    rounding *= math.exp(-warp.centre) / warp.knots[1]
    return Output(unit, least, rounding, warp.scale, float(ends[0]), float(ends[1]))
