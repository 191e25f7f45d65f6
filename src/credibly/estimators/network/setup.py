"""From encoded rows and an estimator's arguments to a network model and its log posterior."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from credibly.inference.network.copies import copy_discount, distinct_rows, near_copy_discount
from credibly.inference.network.problem import Problem
from credibly.inference.network.targets import choose_warp, resolution, spike, standardising
from credibly.model.families import FAMILIES
from credibly.model.families.classes import logit_count
from credibly.model.network.density import Output, Rows, Structure
from credibly.model.network.inputs import InputScaling
from credibly.model.network.priors import NetworkPrior, prior_constants
from credibly.model.priors import Horseshoe
from credibly.model.warp import Warp
from credibly.posterior.gap_scores import MOST_CORRELATED, correlation_of
from credibly.posterior.network.draws import NetworkModel
from credibly.runtime import require_memory, single_threaded_blas
from credibly.tables.encoded import Encoded
from credibly.tables.training import Training

_FEW_ROWS = 50
_LEAST_NOISE = 1e-4  # of the target's sd: float32 can't follow a sharper posterior


@dataclass(frozen=True)
class Choices:
    """The estimator's arguments that describe the model. `family` is None for classes."""

    hidden: tuple[int, ...] | None
    activation: str
    bias: bool
    standardize: bool
    prior: NetworkPrior
    family: str | None = None
    noise: Any = None
    varying_noise: bool = False
    warp: bool = False
    discount_copies: bool = True


class Setup(NamedTuple):
    model: NetworkModel
    problem: Problem
    rows: Encoded  # the distinct training rows, in the order of `problem.rows`
    y: np.ndarray
    notes: list[str]
    problems: list[str]


def default_hidden(rows: int) -> tuple[int, ...]:
    """Two layers, wider for more distinct rows."""
    width = 16 if rows < 2_500 else 32 if rows < 25_000 else 48
    return width, width


def set_up(data: Training, choices: Choices, rng: np.random.Generator) -> Setup:
    features = data.encoding.features
    require_memory(48 * len(data.y) * len(features), f"A network on {len(features):,} columns")
    given = np.ones(len(data.y)) if data.weights is None else data.weights
    distinct = distinct_rows(np.column_stack([data.rows.dense(), data.rows.offset]), data.y, given)
    rows, y, weights = data.rows.take(distinct.rows), data.y[distinct.rows], distinct.weights
    notes: list[str] = []
    problems: list[str] = []
    if len(y) < 3:
        problems.append("Fewer than three distinct rows can't show the noise. Add rows.")

    values = rows.dense()
    scaling = InputScaling.of(values, weights, choices.standardize)
    standard = InputScaling.of(values, weights, True).scaled(values)
    if len(features) <= MOST_CORRELATED:
        centred = standard - standard.mean(axis=0)
        scaling = replace(scaling, correlation=correlation_of(centred.T @ centred))
    warp, output = Warp(), Output()
    if choices.family is not None and FAMILIES[choices.family].counts:
        output = _count_output(y, np.exp(rows.offset), weights, choices.standardize)
    elif choices.family is not None:
        choices = _allow_for_spike(choices, y, weights, problems)
        if choices.standardize and choices.warp:
            with single_threaded_blas:
                warp = choose_warp(standard, y, weights, rng)
        elif choices.standardize:
            warp = standardising(y, weights)
        output = _noise_output(y, weights, warp, choices.noise)
        notes += _warp_notes(y, warp)

    apart = y * 1.0 if choices.family is None else standardising(y, weights).latent(y)
    discount = 1.0
    if choices.discount_copies:
        discount = copy_discount(distinct) * near_copy_discount(standard, apart)
    if discount < 0.95:
        notes.append(
            f"Many rows are copies or near copies of others, so the {given.sum():,.0f} rows "
            f"count as {discount * given.sum():,.0f}. Keep copies together when you hold rows out."
        )

    classes = data.target.classes
    outputs = 1 + choices.varying_noise if classes is None else logit_count(len(classes))
    hidden = default_hidden(len(y)) if choices.hidden is None else choices.hidden
    if hidden and choices.family is not None and len(y) < _FEW_ROWS:
        notes.append(
            f"On only {len(y)} distinct rows, a linear model predicts better than a network "
            "unless the relation is clearly curved. Compare the two."
        )
    structure = Structure(
        (scaling.width, *hidden, outputs),
        choices.activation,
        choices.family,
        choices.varying_noise,
        isinstance(choices.prior, Horseshoe),
        None if isinstance(choices.noise, float) else choices.noise,
    )
    constants = prior_constants(
        choices.prior,
        structure,
        output,
        names=[feature.name for feature in features],
        sources=[feature.source for feature in features],
        used=(scaling.spread > 0) | (not choices.standardize),
        bias=choices.bias,
        rows=discount * weights.sum(),
    )
    arrays = Rows(scaling.inputs(values), warp.latent(y), discount * weights, rows.offset)
    model = NetworkModel(structure, constants, scaling, warp)
    return Setup(model, Problem(structure, constants, arrays), rows, y, notes, problems)


def _allow_for_spike(
    choices: Choices, y: np.ndarray, weights: np.ndarray, problems: list[str]
) -> Choices:
    """Heavy tails or varying noise would fit a spike exactly, and call all other rows outliers."""
    found = spike(y, weights)
    if found is None:
        return choices
    problems.append(
        f"The target is exactly {found[0]:g} in {found[1]:.0%} of the rows, which no continuous "
        "noise describes. Constant Gaussian noise was used, which keeps the means right, but don't "
        f"trust the intervals. Classify whether it is {found[0]:g} and regress the other rows; "
        'for counts, use family="negative_binomial".'
    )
    return replace(choices, family="gaussian", varying_noise=False, warp=False)


def _count_output(
    y: np.ndarray, exposure: np.ndarray, weights: np.ndarray, standardize: bool
) -> Output:
    log_rate = math.log((weights @ y + 0.5) / (weights @ exposure)) if standardize else 0.0
    return Output(high=math.log(np.max((y + 1) / exposure)) - log_rate + 1, log_rate=log_rate)


def _noise_output(y: np.ndarray, weights: np.ndarray, warp: Warp, noise: Any) -> Output:
    unit = standardising(y, weights).scale / warp.scale if not warp.knots else 1.0
    least = _LEAST_NOISE * unit
    if isinstance(noise, float):
        return Output(noise_unit=0.0, noise_floor=max(noise / warp.scale, least))
    rounding = resolution(y) / math.sqrt(12) / warp.scale
    if not warp.knots:
        return Output(unit, least, rounding, target_unit=warp.scale)
    # Between the knots, dz/dy = exp(−centre − scale·z)/(high·scale).
    top = warp.origin + warp.knots[1]
    ends = warp.latent(np.array([min(y.min(), top), top]))
    rounding *= math.exp(-warp.centre) / warp.knots[1]
    return Output(unit, least, rounding, warp.scale, float(ends[0]), float(ends[1]))


def _warp_notes(y: np.ndarray, warp: Warp) -> list[str]:
    if not warp.knots or warp.origin + warp.knots[1] <= y.min():
        return []
    return [
        f"The target is skewed, so it is modelled on a log scale up to "
        f"{warp.origin + warp.knots[1]:.3g}. Results are in its own units."
    ]
