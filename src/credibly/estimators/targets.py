"""The family that a formula's target suggests, where none was named."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from credibly.errors import DataError
from credibly.estimators.spec import require_choice
from credibly.model.families import FAMILIES
from credibly.tables.cells import kind_of

CLASS_FAMILIES = ("bernoulli", "categorical")


class Choice(NamedTuple):
    family: str
    notes: tuple[str, ...] = ()

    @property
    def classify(self) -> bool:
        return self.family in CLASS_FAMILIES


def chosen_family(y: pd.Series, arguments: Mapping[str, Any]) -> Choice:
    """`arguments` are the estimator's. `y` holds at least each of the target's values."""
    name, count = str(y.name), y.nunique()
    if (given := arguments.get("family")) is not None:
        require_choice("family", given, (*FAMILIES, *CLASS_FAMILIES))
        if given == "bernoulli" and count > 2:
            raise DataError(
                f'The family "bernoulli" is for two classes, and {name!r} has {count:,} values. '
                'For more, use "categorical".'
            )
        return Choice(given)
    kind = kind_of(y, name)
    if arguments.get("exposure") is not None:
        family, reason = "negative_binomial", "there is an exposure"
    elif kind in ("category", "boolean"):
        if count > max(20, len(y) / 2):
            raise DataError(
                f"The target {name!r} holds {count:,} different texts, such as {y.iloc[0]!r}: too "
                'many for classes, and not numbers. If they are classes, use "categorical".'
            )
        family, reason = CLASS_FAMILIES[count > 2], f"{name!r} holds {count} classes"
    elif kind == "number" and count == 2 and y.isin([0, 1]).all():
        family, reason = "bernoulli", f"{name!r} holds 0 and 1"
    else:
        family, reason = "gaussian", f"{name!r} holds numbers"
    return Choice(family, (f"The family is {family}, since {reason}.",))
