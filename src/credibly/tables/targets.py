"""The target column and the row weights: checked, and turned into numbers."""

import warnings
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from credibly.errors import DataError
from credibly.storage.state import stored
from credibly.tables.cells import (
    as_numbers,
    as_quantities,
    declared_levels,
    kind_of,
    level_text,
    match_levels,
)
from credibly.tables.encode import refuse_huge
from credibly.tables.frames import as_series
from credibly.words import listed

MAX_CLASSES = 1000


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

    @classmethod
    def of(
        cls,
        name: str,
        y: np.ndarray,
        weights: Any,
        classes: Any,
        exposure: Any = None,
        known: Any = None,
    ) -> "Target":
        """`y` holds numbers, or indices into `classes`."""
        weight = float(len(y) if weights is None else weights.sum())
        if classes is not None:
            shares = np.bincount(y, weights, minlength=len(classes)).astype(float)
            return cls(name, weight, classes=classes, class_weights=shares)
        mean = float(y[0] + np.average(y - y[0], weights=weights))
        target = cls(name, weight, mean, float(np.average((y - mean) ** 2, weights=weights)))
        if known:
            means = {name: float(np.average(own, weights=weights)) for name, own in known.items()}
            target = replace(target, known=means)
        if exposure is None:
            return target
        return replace(target, exposed=np.average([exposure, y * y / exposure], 1, weights))

    def merged(self, other: "Target") -> "Target":
        weight = self.weight + other.weight
        if self.class_weights is not None and other.class_weights is not None:
            shares = self.class_weights + other.class_weights
            return replace(self, weight=weight, class_weights=shares)
        share, step = other.weight / weight, other.mean - self.mean
        variance = (1 - share) * (self.variance + share * step**2) + share * other.variance
        exposed = None
        if self.exposed is not None and other.exposed is not None:
            exposed = (1 - share) * self.exposed + share * other.exposed
        known, baseline = (
            {name: own + share * (later.get(name, own) - own) for name, own in earlier.items()}
            for earlier, later in ((self.known, other.known), (self.baseline, other.baseline))
        )
        mean = self.mean + share * step
        return Target(self.name, weight, mean, variance, None, None, exposed, known, baseline)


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


def target_classes(column: pd.Series) -> np.ndarray:
    """The sorted classes of a target."""
    name = str(column.name)
    values = np.asarray(column.drop_duplicates().to_numpy())
    if values.dtype.kind == "O":
        values = pd.Series(values, dtype=object).infer_objects().to_numpy()
    if values.dtype.kind == "f":
        refuse_huge(column.to_numpy(dtype=float), name, column.index)
        if (values != np.floor(values)).any():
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
        return np.sort(values)
    except TypeError:
        raise DataError(
            f"Unknown label type: the target {name!r} mixes text and numbers. Make them all text."
        ) from None


def ordered_classes(column: pd.Series, ordered: Any) -> np.ndarray:
    """From the lowest to the highest: as listed, or if `ordered` is True as the column has them."""
    found, name = target_classes(column), str(column.name)
    texts = tuple(map(level_text, found.tolist()))
    if ordered is True:
        ordered = (
            declared_levels(column) if is_ordered(column) else _evident_order(found, texts, name)
        )
    levels = list(ordered)
    places = match_levels(list(texts), tuple(map(level_text, levels)))
    for row in np.flatnonzero(places[known_class_indices(column, found)] < 0)[:1]:
        raise DataError(
            f"Row {column.index[row]} has the class {level_text(column.iloc[row])!r}, which is not "
            f"among the ordered ones: {listed([level_text(level) for level in levels], 12)}."
        )
    if len(levels) == len(found):
        return found[np.argsort(places)]  # in the column's own type
    classes = pd.Series(levels, dtype=object)
    return (pd.to_numeric(classes) if found.dtype.kind in "iuf" else classes).to_numpy()


def is_ordered(column: pd.Series) -> bool:
    """Whether it is an ordered category, of pandas or of Arrow."""
    return bool(getattr(getattr(column.dtype, "pyarrow_dtype", column.dtype), "ordered", False))


def _evident_order(found: np.ndarray, texts: tuple[str, ...], name: str) -> list[Any]:
    """That of numbers, of labels that start with one, and of single letters."""
    if found.dtype.kind != "O" or all(len(text) == 1 for text in texts):
        return found.tolist()
    ranks = pd.Series(texts).str.extract(r"^(-?\d+(?:\.\d+)?)")[0].astype(float)
    if ranks.isna().any() or not ranks.is_unique:
        raise DataError(
            f"The classes of {name!r} have no evident order: {listed(texts, 12)}. List them from "
            "the lowest to the highest, as ordered=[…] (--ordered A,B,C)."
        )
    return found[ranks.argsort().to_numpy()].tolist()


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


def row_weights(sample_weight: Any, labels: pd.Index) -> np.ndarray | None:
    """Checked weights. Weight k means k copies of the row."""
    if sample_weight is None:
        return None
    column = as_series(sample_weight)
    name = "sample_weight" if column is None or not column.name else str(column.name)
    given = np.asarray(sample_weight) if column is None else column
    if np.ndim(given) == 0:
        given = np.full(len(labels), given)
    if np.shape(given) != (len(labels),):
        raise DataError(
            f"sample_weight must hold one number for each of the {len(labels):,} rows; "
            f"got the shape {np.shape(given)}."
        )
    weights = as_numbers(pd.Series(given).set_axis(labels), name, "number")
    for row in np.flatnonzero(~((weights >= 0) & np.isfinite(weights)))[:1]:
        raise DataError(
            f"A weight must be finite and not negative, but {name!r} holds {weights[row]:g} "
            f"in row {labels[row]}."
        )
    if not weights.any():
        raise DataError("Every weight is zero, so there are no rows to learn from.")
    return weights
