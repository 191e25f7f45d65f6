"""From a model's outputs to its family's parameters, of which some may have a predictor too."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from credibly.model.families import Family
from credibly.model.families.base import NOISE, Params
from credibly.model.families.zeros import ZERO
from credibly.model.parameters import Array
from credibly.tables.encoded import SE

FARTHEST = 150.0  # of a linked parameter, so that the square of its exponential stays finite


class Predicted(NamedTuple):
    """A parameter that is `sign` times a predictor, through its link."""

    parameter: str
    sign: float = 1.0


def predictable(family: Family) -> dict[str, Predicted]:
    """By the name that a formula gives the predictor. A larger `noise` is always noisier."""
    noise = {"noise": Predicted(NOISE)} if family.has_noise else {}
    if family.precision:
        noise = {"noise": Predicted(family.precision, -1.0)}
    return noise | {"zero" if s.name == ZERO else s.name: Predicted(s.name) for s in family.shapes}


def params_of(
    family: Family, predictors: Sequence[str], outputs: Array, auxiliary: Params, known: Params
) -> Params:
    """Along the last axis but one, `outputs` holds eta and then the `predictors`."""
    p: dict[str, Any] = {**auxiliary, **known, "eta": outputs[..., : family.outputs, :]}
    if SE in known:
        p[NOISE] = known[SE]
    for index, name in enumerate(predictors, family.outputs):
        parameter, sign = predictable(family)[name]
        linked = sign * outputs[..., index : index + 1, :].clip(-FARTHEST, FARTHEST)
        p[parameter] = family.links[parameter].inverse(linked, np)
    return p
