"""The family that a formula's target suggests, where none was named."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from credibly.errors import DataError
from credibly.estimators.response import ResponseArguments
from credibly.estimators.spellings import require_family
from credibly.model.families import FAMILIES
from credibly.model.families.support import family_from_zero
from credibly.tables.cells import A_LIMIT, LIMIT_SIGNS, kind_of
from credibly.tables.targets import is_ordered, target_numbers
from credibly.words import shown

CLASS_FAMILIES = ("bernoulli", "categorical", "ordinal")
MOST_RATINGS = 11  # from 0 to 10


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
        if given == "binomial" and arguments.get("trials") is None and _is_binary(y):  # as in R
            return Choice("bernoulli", ("The family is bernoulli, since there are no trials.",))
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
        require_few_classes(y, 'use family="categorical"')
        family, reason = CLASS_FAMILIES[count > 2], f"{name!r} holds {count} classes"
    elif _is_binary(y) and not for_numbers:
        family, reason = "bernoulli", f"{name!r} holds 0 and 1"
    else:
        family, reason = "gaussian", f"{name!r} holds numbers"
        reason += _other_families(y, arguments) if kind == "number" else ""
    return Choice(family, (f"The family is {family}, since {reason}.",))


def require_few_classes(y: pd.Series, anyway: str) -> None:
    """Text that hardly repeats is most likely numbers, with some words among them."""
    if (count := y.nunique()) <= max(20, len(y) / 2):
        return
    texts = y.astype(str)
    word = texts.iloc[pd.to_numeric(texts, errors="coerce").isna().argmax()]
    remedy = f"If some words mean missing, name them with na (--na). For classes, {anyway}."
    raise DataError(
        f"The target {y.name!r} holds {count:,} different texts, such as {shown(word)}: too many "
        f"for classes, and not numbers. {A_LIMIT if word.startswith(LIMIT_SIGNS) else remedy}"
    )


def _is_binary(y: pd.Series) -> bool:
    return y.nunique() == 2 and (kind_of(y, str(y.name)) != "number" or y.isin([0, 1]).all())


def _other_families(y: pd.Series, arguments: Mapping[str, Any]) -> str:
    if arguments.get("event") is not None:
        return '. For times until an event, family="weibull" is usual'
    if (count := y.nunique()) == 2:
        return '. It has only two: if they are classes, use family="bernoulli"'
    if count <= MOST_RATINGS and (target_numbers(y) % 1 == 0).all():
        return f'. It has only {count}: if they are ratings, use family="ordinal"'
    return ""
