"""The family that a target suggests, where none was named: in Python and on the command line."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from credibly.errors import DataError
from credibly.estimators.spellings import require_family
from credibly.model.families import FAMILIES
from credibly.model.families.support import family_from_zero
from credibly.model.response import ResponseSpec
from credibly.tables.cells import A_LIMIT, is_limit, kind_of
from credibly.tables.targets import distinct_values, is_ordered, target_numbers
from credibly.words import shown

CLASS_FAMILIES = ("bernoulli", "categorical", "ordinal")
MOST_RATINGS = 11  # from 0 to 10
MOST_CODES = 20  # more whole numbers than these are hardly labels
_NAME_OF_CODES = re.compile(r"(?i)(^|[\W_])(class|type|label|category|species|variety|kind)$")
_AS_NUMBERS = '. To take them as numbers, use family="gaussian" (--task regression)'


class Choice(NamedTuple):
    family: str
    reason: str = ""  # completes "…, since", if the family was not simply given

    @property
    def notes(self) -> tuple[str, ...]:
        return (f"The family is {self.family}, since {self.reason}.",) if self.reason else ()

    @property
    def classify(self) -> bool:
        return self.family in CLASS_FAMILIES

    @property
    def task(self) -> str:
        return "classification" if self.classify else "regression"


def chosen_family(y: pd.Series, arguments: Mapping[str, Any], rows: int | None = None) -> Choice:
    """`y` is the target, or its values in so many `rows`. `arguments` are the estimator's, and
    may hold the command line's `task`."""
    choice, task = _suggested(y, arguments, rows), arguments.get("task")
    if task not in (None, choice.task):
        raise DataError(f"The family {choice.family} is not for --task {task}.")
    return choice


def _suggested(y: pd.Series, arguments: Mapping[str, Any], rows: int | None) -> Choice:
    def has(*keys: str) -> bool:
        return any(arguments.get(key) is not None for key in keys)

    name, count = str(y.name), len(distinct_values(y))
    if (given := arguments.get("family")) not in (None, "auto"):
        require_family(given, (*FAMILIES, *CLASS_FAMILIES))
        if given == "bernoulli" and count > 2:
            raise DataError(
                f'The family "bernoulli" is for two classes, and {name!r} has {count:,} values. '
                'For more, use "categorical".'
            )
        if given != "ordinal" and has("ordered"):
            raise ValueError(f'ordered is for the family "ordinal", not {given!r}.')
        if given == "binomial" and not has("trials") and count == 2:  # as in R
            return Choice("bernoulli", "there are no trials")
        return Choice(given)
    kind, as_numbers = kind_of(y, name), has("se", "censored", "upper", "noise")
    if ResponseSpec(classify=True, ordered=arguments.get("ordered")).is_ordered:
        family, reason = "ordinal", "the classes are ordered"
    elif has("trials"):
        family, reason = "binomial", "there are trials"
    elif has("exposure"):
        family, reason = "negative_binomial", "there is an exposure"
    elif has("zeros"):
        family = family_from_zero(target_numbers(y))
        held = "amounts" if family == "gamma" else "whole numbers"
        reason = f"{name!r} holds {held} with extra zeros"
    elif has("event", "entry"):
        family, reason = "cox", f"{name!r} is a time until an event"
    elif task := arguments.get("task"):
        family = "gaussian" if as_numbers or task == "regression" else CLASS_FAMILIES[count > 2]
        reason = f"--task is {task}"
    elif is_ordered(y):
        family, reason = "ordinal", f"{name!r} holds ordered categories"
    elif kind in ("category", "boolean"):
        _require_few_classes(y, count, rows or len(y))
        family, reason = CLASS_FAMILIES[count > 2], f"{name!r} holds {count} classes"
    elif count == 2 and not as_numbers:
        values = "0 and 1" if y.isin([0, 1]).all() else f"two values{_AS_NUMBERS}"
        family, reason = "bernoulli", f"{name!r} holds {values}"
    elif _NAME_OF_CODES.search(name) and _has_few_whole_numbers(y, MOST_CODES) and not as_numbers:
        family, reason = "categorical", f"{name!r} holds {count} codes{_AS_NUMBERS}"
    else:
        family, reason = "gaussian", f"{name!r} holds numbers{_other_families(y, arguments)}"
    return Choice(family, reason)


def _require_few_classes(y: pd.Series, count: int, rows: int) -> None:
    """Text that hardly repeats is most likely numbers, with some words among them."""
    if count <= MOST_CODES:
        return
    texts = y.astype(str)
    is_word = pd.to_numeric(texts, errors="coerce").isna()
    limits = [word for word in texts[is_word].unique() if is_limit(word)]
    if count <= rows / 2 and not (limits and texts[~is_word].nunique() > MOST_CODES):
        return
    remedy = (
        "If some words mean missing, name them with na (--na). For classes, use "
        'family="categorical" (--task classification).'
    )
    example = limits[0] if limits else texts.iloc[is_word.argmax()]
    raise DataError(
        f"The target {y.name!r} holds {count:,} different texts, such as {shown(example)}: too "
        f"many for classes, and not numbers. {A_LIMIT if limits else remedy}"
    )


def _has_few_whole_numbers(y: pd.Series, most: int) -> bool:
    is_few = kind_of(y, str(y.name)) == "number" and 2 < y.nunique() <= most
    return is_few and bool((target_numbers(y) % 1 == 0).all())


def _other_families(y: pd.Series, arguments: Mapping[str, Any]) -> str:
    if arguments.get("upper") is not None:
        return '. For times until an event, use family="cox"'
    if _has_few_whole_numbers(y, MOST_RATINGS):
        return (
            f'. It has only {y.nunique()}: if they are ratings, use family="ordinal" (--family '
            'ordinal), and if labels, family="categorical" (--task classification)'
        )
    return ""
