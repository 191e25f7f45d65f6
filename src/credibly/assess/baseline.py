"""A family's best fit without the inputs, against which a model's predictions are scored."""

from dataclasses import replace

import numpy as np
import scipy

from credibly.model.families import FAMILIES, Family, Numeric
from credibly.model.families.base import NOISE, Params
from credibly.model.parameters import Array
from credibly.tables.encoded import SE, TRIALS, Encoded
from credibly.tables.training import Training

MOST_ROWS, MOST_CELLS = 5000, 15_000  # the second is rows × parameters
REACH = 12.0  # from where each parameter starts


def with_baseline(data: Training, family: Family) -> Training:
    """Plain numbers, counts and classes need none, as the target's moments give theirs."""
    is_plain = family in FAMILIES.values() and not data.rows.known
    if not isinstance(family, Numeric) or (is_plain and (family.counts or family.in_target_units)):
        return data
    sample = data
    if len(data.y) > (most := min(MOST_ROWS, MOST_CELLS // min(len(family.links), 10))):
        sample = data.take(np.random.default_rng(0).permutation(len(data.y))[:most])
    target, weights = (
        sample.target,
        np.ones(len(sample.y)) if sample.weights is None else sample.weights,
    )
    unit = (target.variance**0.5 or 1.0) if family.in_target_units else 1.0
    size = target.known.get(TRIALS, 1.0 if target.exposed is None else target.exposed[0])
    start = {
        "eta": family.typical_eta(family.support.inside(target.mean), target.weight, size),
        NOISE: np.log((target.variance**0.5 or 1.0) if family.usual.in_target_units else 1.0),
    }
    start |= {shape.name: shape.start for shape in family.shapes}

    def linked(steps: np.ndarray) -> dict[str, float]:
        moves = zip(family.links, steps * [unit, *[1] * (len(steps) - 1)], strict=True)
        return {name: float(start[name] + move) for name, move in moves}

    @np.errstate(all="ignore")
    def loss(steps: np.ndarray) -> float:
        at = linked(steps)
        total = (
            weights
            @ family.log_prob(sample.y[:, None], baseline_params(family, at, sample.rows))[:, 0]
        )
        total += sum(shape.log_prior(at[shape.name], np) for shape in family.shapes)
        return float(np.arcsinh(np.nan_to_num(-total / target.weight, nan=1e300)))

    count = len(family.links)
    optimum = scipy.optimize.minimize(loss, np.zeros(count), bounds=[(-REACH, REACH)] * count)
    return replace(data, target=replace(data.target, baseline=linked(optimum.x)))


def baseline_params(family: Family, linked: dict[str, float], rows: Encoded) -> Params:
    """Each (rows, 1) or a number. Known errors add to σ, which stands for all that inputs would.
    Strata have no bends of their own."""
    p: dict[str, Array] = {
        name: link.inverse(linked.get(name, 0.0), np) for name, link in family.links.items()
    }
    p |= {name: values[:, None] for name, values in rows.known.items()}
    if SE in p:
        p[NOISE] = np.hypot(p[NOISE], p[SE])
    return p | {"eta": p["eta"] + rows.offset[:, None]}
