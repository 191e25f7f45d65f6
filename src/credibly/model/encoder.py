"""Which columns and rows of a table a model takes, and how they become numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from credibly.errors import DataError
from credibly.model.formula.algebra import require_column
from credibly.model.gaps import beyond_imputing
from credibly.model.response import within_support
from credibly.model.spec import ModelSpec, RightSide
from credibly.tables.cells import as_levels
from credibly.tables.columns import NumberColumn, UnusedColumn, is_empty
from credibly.tables.encode import MISSING, encode
from credibly.tables.encoding import Encoding
from credibly.tables.events import column_and_value, event_codes
from credibly.tables.frames import Inputs, as_inputs
from credibly.tables.identifiers import row_number_columns
from credibly.tables.pairing import collected
from credibly.tables.response import require_limits
from credibly.tables.survey import position_of, survey
from credibly.tables.training import Labelled, Training
from credibly.tables.weights import Weighting, row_weights, weight_column
from credibly.words import counted


@dataclass(frozen=True)
class Encoder:
    spec: ModelSpec
    owner: str  # the estimator, as messages call it
    n_jobs: int | None

    def labelled(self, X: Any, y: Any, sample_weight: Any = None) -> Labelled:
        """A column that is named as the weights is no input, unless a formula names it too."""
        rows = self._with_targets(X, y, sample_weight)
        if isinstance(sample_weight, str) and sample_weight not in self.spec.written.roles:
            if len(rows.inputs.names) == 1:
                raise DataError(f"X has no column but the weights, {sample_weight!r}.")
            return replace(rows, inputs=rows.inputs.without(sample_weight))
        return rows

    def weighted(self, rows: Labelled) -> Labelled:
        """With the meaning of the weights settled."""
        if rows.weights is None or rows.weighting:
            return rows
        given = self.spec.weighting, rows.inputs, rows.y, rows.weights, rows.weight_column
        return rows.weighted_as(Weighting.of(*given))

    def _with_targets(self, X: Any, y: Any, sample_weight: Any) -> Labelled:
        """Where the table itself holds the target, rows without one are left out, as in R."""
        if y is not None or (name := self.spec.target) is None:
            return Labelled.of(X, y, sample_weight)
        X, _, sample_weight = collected(X, None, sample_weight)
        inputs = as_inputs(X)
        inputs.refuse_repeated([name.value])
        require_column(name, inputs.names)
        y = inputs.column(inputs.names.index(name.value)).rename(name.value)
        if (known := y.notna().to_numpy()).all() or not known.any():
            return Labelled.of(inputs, y, sample_weight)
        for at, role in self._given_roles(inputs).items():
            require_limits(y, inputs.column(at), role, self._event(inputs.names)[1])
        note = f"Left out {counted(np.sum(~known), 'row')} without a value for {name.value!r}."
        weights, column = row_weights(sample_weight, inputs), weight_column(sample_weight, inputs)
        rows = Labelled(inputs, y, weights, weight_column=column).only(known, note)
        return rows if rows.weights is None else rows.only(rows.weights > 0)

    def lazy_columns(self, X: Any, y: Any, sample_weight: Any) -> tuple[Any, Any, Any]:
        """`labelled`, for a Dask collection X."""
        y = self.lazy_target(X, y)
        if not isinstance(name := sample_weight, str):
            return X, y, sample_weight
        if name not in getattr(X, "columns", ()):
            raise DataError(f"sample_weight names {name!r}, which is no column of X.")
        return X if name in self.spec.written.roles else X.drop(columns=name), y, X[name]

    def lazy_target(self, X: Any, y: Any) -> Any:
        """y, for a Dask collection X."""
        if y is not None or (name := self.spec.target) is None:
            return y
        require_column(name, [str(column) for column in getattr(X, "columns", ())])
        return X[name.value]

    def survey(self, labelled: Labelled, like: Encoding | None = None) -> Encoding:
        """With `like`, the columns are found and read as they were there."""
        if like is not None:
            like.locate(labelled.inputs, self.owner)
        roles = None if like else self.roles(labelled.inputs)
        encoding = survey(
            labelled.inputs, labelled.weights, roles=roles, like=like, n_jobs=self.n_jobs
        )
        if like is not None or self.spec.response.event is None:
            return encoding
        key, value = self._event(encoding.column_names)
        columns, at = list(encoding.columns), position_of(key, labelled.inputs, "event")
        codes = event_codes(labelled.inputs.column(at), columns[at].name, value)
        columns[at] = UnusedColumn(columns[at].name, "event", codes)
        return replace(encoding, columns=tuple(columns))

    def roles(self, inputs: Inputs) -> dict[int, str]:
        """Of the columns that are not plain inputs, by position."""
        inputs.refuse_repeated(self.spec.written.roles)
        given = self._given_roles(inputs)
        used = self._right_side(inputs.names, given, inputs.names).roles
        roles = {at: role for at, role in given.items() if role != "group"}
        identifiers = set(row_number_columns(inputs) if self.spec.preset.drops_row_numbers else ())
        identifiers &= used.keys() - self.spec.written.roles.keys()
        for at, name in enumerate(inputs.names):
            if at in roles and name in used:
                raise ValueError(
                    f"The column {name!r} is the {roles[at]}, so it can't also stand in the "
                    "formula. Give the formula a copy of it."
                )
            if name in identifiers and at not in given:
                roles[at] = "identifier"
            elif at not in roles and used.get(name) != "input":
                roles[at] = used.get(name, "unused")
        return roles

    def without_identifiers(self, encoding: Encoding, rows: int | None) -> Encoding:
        """A column that was named is kept."""
        return encoding.without_identifiers(rows, but=self.spec.written.roles)

    def settled(self, encoding: Encoding, earlier: Encoding | None = None) -> Encoding:
        """Ready for use, in a way that agrees with `earlier`."""
        spec = self.spec
        keep_fills = not spec.written.predictors[""].fixed.follows_encoding
        encoding = encoding.settled(earlier, keep_fills, pool=spec.preset.pools_levels)
        if dates := {variable.inner.value for variable in spec.written.variables if variable.unit}:
            encoding = encoding if earlier else _on_their_own_clocks(encoding, dates)
        return encoding if spec.missing_rule == "indicator" else encoding.without_indicators()

    def complete(self, encoding: Encoding, labelled: Labelled) -> np.ndarray | None:
        """A mask of the rows that a fit keeps, if it leaves some out for their missing cells."""
        return self.kept(encoding, replace(self.weighted(labelled), kept=None), to_fit=False).kept

    def kept(
        self, encoding: Encoding, labelled: Labelled, may_impute: bool = True, to_fit: bool = True
    ) -> Labelled:
        """Those rows, with a note on the others."""
        right, rule = self.right_side(encoding), self.spec.missing_rule
        for name, at in zip(encoding.column_names, encoding.locate(labelled.inputs), strict=True):
            # Such a row shares its effect with others, and nothing says with which. In a group of
            # its own, or in an average one, it would pass for an independent unit.
            if name in right.groupings:
                remedy = "If such rows belong to no group, give each a level of its own."
                ungrouped = as_levels(labelled.inputs.column(at), name)[0] < 0
                labelled = _without(labelled, ungrouped, f"without a value for {name!r}. {remedy}")
        imputes = may_impute and rule == "impute"
        if not (right.times or imputes or rule == "drop"):
            return labelled
        rows = encode(encoding, labelled.inputs, n_jobs=self.n_jobs)
        for column in encoding.columns:
            if (name := column.name) in right.times and column.features:
                undated = np.isnan(rows.numbers(encoding.places[name].start, name))
                reason = f"without a value for {name!r}, which gives their place in time."
                labelled, rows = _without(labelled, undated, reason), rows.take(~undated)
        is_survey = labelled.weighting and labelled.weighting.survey
        while imputes:
            copies = None if is_survey else labelled.weights
            ranks = pd.factorize(labelled.y, sort=True)[0] if to_fit else None
            if not (unusable := beyond_imputing(encoding, rows, copies, ranks)):
                break
            labelled, rows = _without(labelled, *unusable), rows.take(~unusable[0])
        incomplete = rows.flags[:, MISSING]
        if rule == "drop" and incomplete.any():
            return labelled.only_complete(~incomplete)
        return labelled

    def training(
        self, labelled: Labelled, encoding: Encoding, classes: np.ndarray | None
    ) -> Training:
        """Rows that went into `encoding`, as numbers."""
        data = Training.of(labelled, encoding, classes, surveyed=True, n_jobs=self.n_jobs)
        return within_support(data, labelled, self.spec.response.family_for(classes))

    def right_side(self, encoding: Encoding) -> RightSide:
        names = encoding.column_names
        # The dot keeps the unused columns, since it may be what took them away: a:x - .:x.
        usable = [
            column.name
            for column in encoding.columns
            if not (column == UnusedColumn(column.name, "identifier") or is_empty(column))
        ]
        given = self._given_roles(_header(names))
        right = self._right_side(names, given, usable)
        return right.drifting_along(encoding.drifting) if encoding.drifting else right

    def cluster_in(self, names: tuple[str, ...]) -> str | None:
        """The name of the column of clusters."""
        key = self.spec.cluster
        return None if key is None else names[position_of(key, _header(names), "cluster")]

    def _right_side(
        self, names: tuple[str, ...], given: dict[int, str], usable: Sequence[str]
    ) -> RightSide:
        taken = {names[at] for at in given} | {self.cluster_in(names)}
        groups = [names[at] for at, role in given.items() if role == "group"]
        return self.spec.right_side(names, [name for name in usable if name not in taken], groups)

    def _event(self, names: Sequence[str]) -> tuple[Any, str | None]:
        return column_and_value(self.spec.response.event, names)

    def _given_roles(self, inputs: Inputs) -> dict[int, str]:
        """Of the columns that arguments name, by position."""
        roles = {position_of(key, inputs, "group_by"): "group" for key in self.spec.group_by}
        roles = dict(sorted(roles.items()))
        for role, key in self.spec.response.columns.items():
            key = self._event(inputs.names)[0] if role == "event" else key
            if (at := position_of(key, inputs, role)) in roles:
                raise ValueError(
                    f"The column {inputs.names[at]!r} can't be both {roles[at]} and {role}."
                )
            roles[at] = role
        return roles


def _without(labelled: Labelled, mask: np.ndarray, reason: str) -> Labelled:
    if not mask.any():
        return labelled
    if mask.all():
        raise DataError(f"No row is left to fit, without those {reason}")
    note = f"Left out {mask.sum():,} of {counted(len(labelled), 'row')} {reason}"
    return labelled.only(~mask, note)


def _header(names: tuple[str, ...]) -> Inputs:
    """A table with these columns and no rows."""
    return Inputs(None, names, True, pd.Index([]))


def _on_their_own_clocks(encoding: Encoding, dates: set[str]) -> Encoding:
    columns = (
        replace(c, own_clock=True)
        if isinstance(c, NumberColumn) and c.zone and c.name in dates
        else c
        for c in encoding.columns
    )
    return replace(encoding, columns=tuple(columns))
