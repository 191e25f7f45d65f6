"""The family that a formula's target suggests, where none was named."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from credibly.errors import DataError
from credibly.estimators.response import ResponseArguments
from credibly.estimators.spellings import require_family
from credibly.model.families import FAMILIES
from credibly.model.families.support import family_from_zero
from credibly.tables.cells import kind_of
from credibly.tables.targets import is_ordered, target_numbers

CLASS_FAMILIES = ("bernoulli", "categorical", "ordinal")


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
        require_family(given, (*FAMILIES, *CLASS_FAMILIES))
        if given == "bernoulli" and count > 2:
            raise DataError(
                f'The family "bernoulli" is for two classes, and {name!r} has {count:,} values. '
                'For more, use "categorical".'
            )
        if given != "ordinal" and arguments.get("ordered") is not None:
            raise ValueError(f'ordered is for the family "ordinal", not {given!r}.')
        return Choice(given)
    kind = kind_of(y, name)
    for_numbers = any(arguments.get(key) is not None for key in ("se", "censored", "event"))
    if ResponseArguments(classify=True, ordered=arguments.get("ordered")).is_ordered:
        family, reason = "ordinal", "the classes are ordered"
    elif arguments.get("trials") is not None:
        family, reason = "binomial", "there are trials"
    elif arguments.get("exposure") is not None:
        family, reason = "negative_binomial", "there is an exposure"
    elif arguments.get("zeros") is not None:
        family = family_from_zero(target_numbers(y))
        held = "amounts" if family == "gamma" else "whole numbers"
        reason = f"{name!r} holds {held} with extra zeros"
    elif is_ordered(y):
        family, reason = "ordinal", f"{name!r} holds ordered categories"
    elif kind in ("category", "boolean"):
        if count > max(20, len(y) / 2):
            raise DataError(
                f"The target {name!r} holds {count:,} different texts, such as {y.iloc[0]!r}: too "
                'many for classes, and not numbers. If they are classes, use "categorical".'
            )
        family, reason = CLASS_FAMILIES[count > 2], f"{name!r} holds {count} classes"
    elif kind == "number" and count == 2 and y.isin([0, 1]).all() and not for_numbers:
        family, reason = "bernoulli", f"{name!r} holds 0 and 1"
    else:
        family, reason = "gaussian", f"{name!r} holds numbers"
    return Choice(family, (f"The family is {family}, since {reason}.",))
