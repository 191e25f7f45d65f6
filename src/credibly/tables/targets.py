"""The target column: checked, and turned into numbers."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from credibly.errors import DataError
from credibly.storage.state import stored
from credibly.tables.cells import (
    as_quantities,
    declared_levels,
    kind_of,
    level_text,
    match_levels,
    sorted_places,
)
from credibly.tables.encode import refuse_huge
from credibly.tables.frames import as_series
from credibly.tables.marks import NO_ANSWER
from credibly.tables.weights import Weighting
from credibly.words import listed

MAX_CLASSES = 1000
_RECODED = (
    " scikit-learn's cross_val_predict turns the classes into such codes. For it, give y as "
    "numbers from the lowest class to the highest, with ordered=True."
)
# With three digits after a point, it may be one that groups thousands.
_AMOUNT = r"\d+(?:\.\d\d?)?"
_BAND = re.compile(rf"(?P<low>-?{_AMOUNT})(?:\s*[-–]\s*(?P<high>{_AMOUNT})|\+)?(?P<rest>.*)")
_AFTER_A_CODE = re.compile(r"\s*[-–:.)]\s|\s*[=_]")  # as in "1 - poor"


@stored("target")
@dataclass(frozen=True)
class Target:
    """What is known about the target without looking at the inputs."""

    name: str
    weight: float  # the number of rows, counting weights
    mean: float = 0.0
    variance: float = 0.0
    classes: np.ndarray | None = None
    class_weights: np.ndarray | None = None
    exposed: np.ndarray | None = None  # the means of the exposure e and of y²/e, if rows have one
    known: dict[str, float] = field(default_factory=dict)  # the means of `Encoded.known`
    # The family's parameters, through their links, that fit best without the inputs. It is empty
    # where the moments above give the baseline.
    baseline: dict[str, float] = field(default_factory=dict)
    weighted: bool = False  # whether its rows had weights
    # Whether `classes_` and what lines up with it are sorted, as scikit-learn takes them to be.
    # The model itself is always in the order of `classes`.
    listed_sorted: bool = False
    weighting: Weighting = field(default_factory=Weighting)

    @property
    def listed_order(self) -> np.ndarray:
        """The places among `classes` of an estimator's `classes_`."""
        assert self.classes is not None
        return np.argsort(self.classes) if self.listed_sorted else np.arange(len(self.classes))

    @classmethod
    def of(
        cls,
        name: str,
        y: np.ndarray,
        weights: np.ndarray | None,
        classes: np.ndarray | None,
        exposure: np.ndarray | None = None,
        known: Mapping[str, np.ndarray] | None = None,
    ) -> "Target":
        """`y` holds numbers, or indices into `classes`."""
        weight = float(len(y) if weights is None else weights.sum())
        weighted = weights is not None
        if classes is not None:
            shares = np.bincount(y, weights, minlength=len(classes)).astype(float)
            return cls(name, weight, classes=classes, class_weights=shares, weighted=weighted)
        mean = float(y[0] + np.average(y - y[0], weights=weights))
        variance = float(np.average((y - mean) ** 2, weights=weights))
        means = {key: float(np.average(x, weights=weights)) for key, x in (known or {}).items()}
        exposed = None if exposure is None else np.average([exposure, y * y / exposure], 1, weights)
        return cls(name, weight, mean, variance, exposed=exposed, known=means, weighted=weighted)

    def merged(self, other: "Target") -> "Target":
        weight, weighted = self.weight + other.weight, self.weighted or other.weighted
        if self.class_weights is not None and other.class_weights is not None:
            shares = self.class_weights + other.class_weights
            return replace(self, weight=weight, class_weights=shares, weighted=weighted)
        share, step = other.weight / weight, other.mean - self.mean
        variance = (1 - share) * (self.variance + share * step**2) + share * other.variance
        exposed = None
        if self.exposed is not None and other.exposed is not None:
            exposed = (1 - share) * self.exposed + share * other.exposed
        known, baseline = (
            {name: old + share * (later.get(name, old) - old) for name, old in earlier.items()}
            for earlier, later in ((self.known, other.known), (self.baseline, other.baseline))
        )
        mean = self.mean + share * step
        merged = replace(self, weight=weight, mean=mean, variance=variance, weighted=weighted)
        return replace(merged, exposed=exposed, known=known, baseline=baseline)


def target_column(y: Any, labels: pd.Index) -> pd.Series:
    """`y` as a named column with no missing cell, one for each of the rows `labels`."""
    if y is None:
        raise DataError("This estimator requires y to be passed, but the target y is None.")
    column = as_series(y)
    if column is None:
        array = np.asarray(y)
        if array.ndim == 2 and array.shape[1] == 1:
            from sklearn.exceptions import DataConversionWarning

            message = "A column-vector y was passed when a 1d array was expected."
            warnings.warn(message, DataConversionWarning, stacklevel=4)
            array = array[:, 0]
        if array.ndim != 1:
            raise DataError(
                f"y must be one column; got the shape {array.shape}. Fit one model a target."
            )
        if isinstance(y, np.ma.MaskedArray):
            array = pd.Series(y.ravel()).to_numpy()  # a masked cell is missing
        if array.dtype.kind == "U" and not isinstance(y, np.ndarray):
            array = np.asarray(y, dtype=object).ravel()  # so that a NaN among words stays missing
        column = pd.Series(array, copy=False)
    if len(column) != len(labels):
        raise DataError(f"X has {len(labels):,} rows, but y has {len(column):,}. They must match.")
    column = column.set_axis(labels).rename("y" if column.name in (None, "") else str(column.name))
    missing = np.flatnonzero(column.isna().to_numpy())
    if len(missing):
        more = f" and {len(missing) - 1:,} more" if len(missing) > 1 else ""
        raise DataError(
            f"The target {column.name!r} is missing (NaN) in row {labels[missing[0]]}{more}. "
            "Leave out the rows that have no target."
        )
    return column


def target_numbers(column: pd.Series) -> np.ndarray:
    name = str(column.name)
    if kind_of(column, name) == "date":
        raise DataError(f"The target {name!r} holds dates. Give it as days since some date.")
    try:
        y = as_quantities(column, name)
    except DataError as error:
        raise DataError(f"{error} If the target is a class, use a classifier.") from None
    refuse_huge(y, name, column.index)
    for row in np.flatnonzero(np.isnan(y))[:1]:
        raise DataError(f"The target {name!r} is missing (blank) in row {column.index[row]}.")
    return y


def distinct_values(column: pd.Series) -> np.ndarray:
    """In the column's own type. Fractions that only rounding tells apart are one value."""
    values = np.asarray(column.drop_duplicates().to_numpy())
    if values.dtype.kind == "O":
        values = pd.Series(values, dtype=object).infer_objects().to_numpy()
    if values.dtype.kind != "f" or len(values) > MAX_CLASSES:
        return values
    values = np.sort(values)
    return values[~pd.Index(map(level_text, values)).duplicated()]


def target_classes(column: pd.Series, ordered: bool = False) -> np.ndarray:
    """The classes that rows have: in a category's own order, and otherwise sorted."""
    name, values, declared = str(column.name), distinct_values(column), declared_levels(column)
    if values.dtype.kind == "f":
        refuse_huge(column.to_numpy(dtype=float), name, column.index)
        if (values != np.floor(values)).any() and not (len(values) == 2 or declared or ordered):
            raise DataError(
                f"Unknown label type: continuous. The target {name!r} holds fractions, not "
                "classes. Use a regressor, or give the classes as text."
            )
    if len(values) < 2:
        raise DataError(
            f"The target {name!r} has only one class, {values.tolist()[0]!r}; "
            "a classifier needs two or more."
        )
    if len(values) > MAX_CLASSES:
        raise DataError(
            f"The target {name!r} has {len(values):,} classes, and the limit is {MAX_CLASSES:,}. "
            "Merge the rare ones, or use regression if it is a quantity."
        )
    try:
        values = np.sort(values)
    except TypeError:
        raise DataError(
            f"Unknown label type: the target {name!r} mixes text and numbers. Make them all text."
        ) from None
    return values[sorted_places(list(map(level_text, values)), declared)] if declared else values


def ordered_classes(column: pd.Series, ordered: Any) -> np.ndarray:
    """From the lowest to the highest: as listed, or if `ordered` is True as the column has them."""
    seen = target_classes(column, ordered=True)
    texts = tuple(map(level_text, seen.tolist()))
    if ordered is True:
        ordered = declared_levels(column) if is_ordered(column) else _evident_order(column, seen)
    levels = list(ordered)
    places = match_levels(list(texts), tuple(map(level_text, levels)))
    for row in np.flatnonzero(places[known_class_indices(column, seen)] < 0)[:1]:
        are_codes = seen.dtype.kind == "i" and 0 <= seen.min() <= seen.max() < len(levels)
        hint = _RECODED if are_codes else ""
        raise DataError(
            f"Row {column.index[row]} has the class {level_text(column.iloc[row])!r}, which is not "
            f"among the ordered ones: {listed([level_text(level) for level in levels], 12)}.{hint}"
        )
    if len(levels) == len(seen):
        return seen[np.argsort(places)]  # in the column's own type
    is_text = isinstance(seen[0], str)
    classes = pd.Series(list(map(level_text, levels)) if is_text else levels, dtype=object)
    return (pd.to_numeric(classes) if seen.dtype.kind in "iuf" else classes).to_numpy()


def is_ordered(column: pd.Series) -> bool:
    """Whether it is an ordered category."""
    return bool(getattr(column.dtype, "ordered", False))


def _evident_order(column: pd.Series, seen: np.ndarray) -> list[Any]:
    """That of a category which someone arranged, of quantities, or of labels that are numbered."""
    classes, texts = seen.tolist(), list(map(level_text, seen.tolist()))
    if unanswered := list(filter(NO_ANSWER.search, texts)):  # surveys list them after the scale
        raise DataError(
            f"{listed(unanswered)} may have no place in the order of {column.name!r}. If that "
            "means missing, leave out those rows (--na). Otherwise list all the classes from the "
            "lowest to the highest, as ordered=[…] (--ordered A,B,C)."
        )
    is_sorted = classes == sorted(classes)
    if not is_sorted and classes != distinct_values(column).tolist():  # nor just as rows came
        return classes
    places = _numbered_order(texts) if isinstance(classes[0], str | bytes) else np.argsort(seen)
    if places is None or not (is_sorted or (np.diff(places) > 0).all()):
        raise DataError(
            f"The classes of {column.name!r} have no evident order: {listed(texts, 12)}. List them "
            "from the lowest to the highest, as ordered=[…] (--ordered A,B,C)."
        )
    return [classes[place] for place in places]


def _numbered_order(labels: list[str]) -> np.ndarray | None:
    """Of codes, as in "1 - poor", or of amounts or bands in one unit, as in "10-19 years".

    A leading number alone says nothing: "3 days" is less than "1 year".
    """
    bands = [band for label in labels if (band := _BAND.fullmatch(label))]
    if len(bands) < len(labels):
        return None
    ends = np.array([(band["low"], band["high"] or band["low"]) for band in bands], dtype=float)
    places = np.argsort(ends[:, 0])
    are_apart = (np.diff(ends[places, 0]) > 0).all() and (np.diff(ends[places].ravel()) >= 0).all()
    units = {band["rest"].strip().removesuffix("s") for band in bands}
    plurals = len({band["rest"].strip() for band in bands}) > 1  # "ms" is not several "m"
    in_one_unit = len(units) == 1 and (not plurals or len(min(units)) > 2)
    are_codes = all(_AFTER_A_CODE.match(band["rest"]) for band in bands)
    return places if are_apart and (in_one_unit or are_codes) else None


def known_class_indices(column: pd.Series, classes: np.ndarray) -> np.ndarray:
    """Each row's index into `classes`, or −1."""
    codes, values = pd.factorize(column)
    index = pd.Index(classes).get_indexer(pd.Index(np.asarray(values)))
    if (index < 0).any():
        known = tuple(map(level_text, classes.tolist()))
        loose = match_levels([level_text(value) for value in values.tolist()], known)
        index = np.where(index < 0, loose, index)
    return np.append(index, -1)[codes]


def class_indices(column: pd.Series, classes: np.ndarray) -> np.ndarray:
    index = known_class_indices(column, classes)
    for row in np.flatnonzero(index < 0)[:1]:
        raise DataError(
            f"Row {column.index[row]} has the class {level_text(column.iloc[row])!r}, which is not "
            f"among the model's: {', '.join(map(repr, classes.tolist()[:12]))}."
        )
    return index
