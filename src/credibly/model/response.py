"""What kind of target there is, the columns that say how it came about, and its family."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from credibly.errors import DataError
from credibly.model.families import Family, family_named
from credibly.model.families.censored import Censored
from credibly.model.families.classes import class_family
from credibly.model.families.links import with_link
from credibly.model.families.ordinal import Ordinal
from credibly.model.families.zeros import ZEROS
from credibly.model.parameters import LOG
from credibly.tables.cells import level_text
from credibly.tables.columns import UnusedColumn
from credibly.tables.encoded import WIDTH
from credibly.tables.response import ABOUT_THE_TARGET
from credibly.tables.targets import ordered_classes, target_classes
from credibly.tables.training import Labelled, Training
from credibly.words import counted

COLUMN_ARGUMENTS = ("exposure", "trials", "se", "censored", "event", "upper", "entry")
FEWEST_EVENTS = 3
FEWEST_FOR_A_TAIL = 10  # with fewer, a family's location and spread lie in a funnel


@dataclass(frozen=True, kw_only=True)
class ResponseSpec:
    classify: bool
    family: Any = None
    link: Any = None
    exposure: Any = None
    zeros: Any = None
    trials: Any = None
    se: Any = None
    censored: Any = None
    event: Any = None
    upper: Any = None
    entry: Any = None
    ordered: Any = None

    @property
    def columns(self) -> dict[str, str | int]:
        """Those that were named, by their roles."""
        return {role: key for role in COLUMN_ARGUMENTS if (key := getattr(self, role)) is not None}

    @property
    def is_ordered(self) -> bool:
        return np.ndim(self.ordered) > 0 or bool(self.ordered)

    @property
    def has_noise(self) -> bool:
        return not self.classify and family_named(self.family).has_noise

    @property
    def is_censored(self) -> bool:
        return self.family == "cox" or not self.columns.keys().isdisjoint(ABOUT_THE_TARGET)

    def classes_of(self, y: pd.Series) -> np.ndarray | None:
        if self.is_ordered:
            return ordered_classes(y, self.ordered if np.ndim(self.ordered) else True)
        return target_classes(y) if self.classify else None

    def family_for(self, classes: np.ndarray | None) -> Family:
        if classes is not None:
            labels = tuple(map(level_text, classes.tolist()))
            usual = Ordinal(labels) if self.is_ordered else class_family(labels)
            return with_link(usual, self.link)
        family = family_named(self.family)
        family = family if self.zeros is None else ZEROS[self.zeros](family)
        family = Censored(family) if self.is_censored else family
        return with_link(family, self.link)

    def check(self) -> None:
        if self.classify:
            return self._check_classes()
        if self.is_ordered:
            raise ValueError(f"ordered is for classes, not for the family {self.family!r}.")
        family = with_link(family_named(self.family), self.link)
        given, zeros = self.columns, self.zeros
        if zeros is not None and not (isinstance(zeros, str) and zeros in ZEROS):
            raise ValueError(f'zeros must be "inflated", "hurdle" or None; got {zeros!r}.')
        if "exposure" in given and (family.has_trials or not family.counts):
            raise ValueError('exposure is for counts: set family="poisson" or "negative_binomial".')
        if "exposure" in given and family.link is not LOG:
            raise ValueError('exposure needs link="log". For differences of rates, use effects.')
        if "trials" in given and not family.has_trials:
            raise ValueError('trials is for family="binomial".')
        if "trials" not in given and family.has_trials:
            raise ValueError('family="binomial" needs trials: the column that counts them.')
        if "se" in given and not family.has_noise:
            raise ValueError('se is for "gaussian", "student_t" and "lognormal".')
        if len(given.keys() & {"censored", "event", "upper"}) > 1:
            raise ValueError(
                "censored, event and upper each say which rows are censored. Give one."
            )
        if "entry" in given and family.support.discrete:
            raise ValueError("entry is for a time, and not for counts.")
        if zeros and self.family == "cox":
            raise ValueError('zeros is not for family="cox".')
        if zeros and family.support.low:
            raise ValueError('zeros is for counts and amounts, as under "gamma".')
        if zeros == "inflated" and not family.counts:
            raise ValueError('For zeros in amounts, use "hurdle".')

    def _check_classes(self) -> None:
        for name in ("zeros", *COLUMN_ARGUMENTS):
            if getattr(self, name) is not None:
                raise ValueError(f"{name} is for a target that is a number, not for classes.")
        if self.ordered is None or isinstance(self.ordered, bool | np.bool_):
            return
        texts = list(map(level_text, self.ordered)) if np.ndim(self.ordered) == 1 else []
        if not 1 < len(texts) == len(set(texts)):
            raise ValueError(
                "ordered must be True, or list each class once, from the lowest to the highest, as "
                f'in ["low", "high"]; got {self.ordered!r}.'
            )


def within_support(data: Training, labelled: Labelled, family: Family) -> Training:
    support = family.support
    no_bound = (data.rows.censoring > 0) & (data.y == support.low)  # such as a time of "0 or more"
    for row in np.flatnonzero(~(support.contains(data.y) | no_bound))[:1]:
        raise DataError(
            f"{support.rule}, but the target {data.target.name!r} holds {data.y[row]:g} in row "
            f"{labelled.y.index[row]}. {support.remedy}"
        )
    return data


def censoring_notes(data: Training) -> list[str]:
    """Codes for censoring are often the other way round, which a count makes plain."""
    name, rows = data.target.name, counted(len(data.y), "row")
    sides, is_open = data.rows.censoring, data.rows.is_open
    kinds = {
        "right": (is_open & (sides > 0), "at least as given"),
        "left": (sides < 0, "at most as given"),
        "interval": (~is_open & (sides > 0), "between its two ends"),
    }
    notes = [
        f"{count:,} of {rows} are {word}-censored: there {name!r} is {bound}."
        for word, (mask, bound) in kinds.items()
        if (count := mask.sum())
    ]
    for column in (c for c in data.encoding.columns if isinstance(c, UnusedColumn)):
        notes += [
            f"In {column.name!r}, {code!r} is the event."
            for code, side in column.codes.items()
            if not side
        ]
    return notes


def require_informative(data: Training, family: Family) -> None:
    """Refuse rows that leave the size of the target to the prior."""
    name = data.target.name
    if data.rows.is_open.all():
        raise DataError(
            f"Every row of {name!r} is censored, so none shows a value. Check the codes: under "
            "event 1 means seen, and under censored 0 does. If only the side of a bound is known, "
            'use that as a class, with family="bernoulli".'
        )
    if family.horizon:
        _require_events(data, family)
    if family.support.zero and not data.y.any():
        raise DataError(f'Every row of {name!r} is 0, so there are no amounts for "{family.name}".')
    if family.link is LOG and family.usual.in_target_units and data.target.mean <= 0:
        raise DataError(
            f'Under link="log" the mean is above 0, and that of {name!r} is '
            f"{data.target.mean:.3g}. Leave link out."
        )
    if data.target.weight < 1e-20:
        raise DataError("No row has any trials or exposure, so there is nothing to learn from.")


def _require_events(data: Training, family: Family) -> None:
    name, has_ended = data.target.name, ~data.rows.is_open | (data.rows.censoring < 0)
    events, times = data.copies[has_ended].sum(), data.y + data.rows.known.get(WIDTH, 0)
    if events < FEWEST_EVENTS or not np.ptp(times[has_ended]):
        raise DataError(
            f"The rows have {counted(events, 'event')}. To show how the risk runs along {name!r} "
            f"takes {FEWEST_EVENTS} or more, at different times. For a rate alone, fit the event "
            f'by family="poisson", with exposure={name!r}.'
        )
    if family.name != "cox" and events < min(FEWEST_FOR_A_TAIL, data.copies.sum() / 5):
        raise DataError(
            f"{counted(events, 'event')} among so many rows say too little of this family's tail. "
            'Use family="cox", which needs none.'
        )
