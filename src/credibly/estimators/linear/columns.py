"""Which columns and rows a linear estimator takes, by its formula and its `missing`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from credibly.estimators.spec import SingleSpec, require_choice
from credibly.model.formula.algebra import Formula, require_column, target_of
from credibly.model.formula.syntax import parse
from credibly.tables.columns import NumberColumn, UnusedColumn, is_empty
from credibly.tables.encode import MISSING, encode
from credibly.tables.encoding import Encoding
from credibly.tables.frames import Inputs, as_inputs
from credibly.tables.identifiers import row_number_columns
from credibly.tables.pairing import collected
from credibly.tables.response import SIDES, require_limits
from credibly.tables.targets import row_weights
from credibly.tables.training import Labelled
from credibly.words import counted


@dataclass(frozen=True, kw_only=True)
class LinearColumns(SingleSpec):
    formula: Any = None  # type: ignore[misc]
    missing: Any = "auto"

    @property
    def target(self) -> str | None:
        name = self.formula and target_of(self.formula)
        return name.value if name else None

    @property
    def missing_rule(self) -> str:
        if self.missing == "auto":
            return "indicator" if self.formula is None else "impute"
        return self.missing

    @property
    def derives_cycles(self) -> bool:
        """A formula says so itself, and the imputer knows a number as one column."""
        return super().derives_cycles and self.formula is None and self.missing_rule != "impute"

    @cached_property
    def written(self) -> Formula | None:
        """The formula before there is a table, and so without what a dot stands for."""
        return None if self.formula is None else Formula.of(self.formula, None)

    def formula_on(self, encoding: Encoding) -> Formula:
        """With (1 | g) for each column of `group_by`."""
        roles = super().roles(Inputs(None, encoding.column_names, True, pd.Index([])))
        # The dot keeps the unused columns, since it may be what took them away: a:x - .:x.
        used = [
            column.name
            for column in encoding.columns
            if not (column == UnusedColumn(column.name, "identifier") or is_empty(column))
        ]
        return self._expanded(encoding.column_names, roles, used)

    def check(self) -> None:
        super().check()
        require_choice("missing", self.missing, ("auto", "indicator", "drop", "impute"))
        self.check_formula()

    def check_formula(self) -> None:
        if not isinstance(self.formula, str | None):
            raise ValueError(f'formula must be text, such as "y ~ x"; got {self.formula!r}.')
        _ = self.written  # a mistake in it is found before any work is done

    def labelled(self, X: Any, y: Any, sample_weight: Any = None) -> Labelled:
        """Rows for which the table has no target are left out, as R leaves them."""
        name = self.formula and target_of(self.formula)
        if y is not None or not name:
            return Labelled.of(X, y, sample_weight)
        X, _, sample_weight = collected(X, None, sample_weight)
        inputs = as_inputs(X)
        require_column(name, inputs.names)
        y = inputs.column(inputs.names.index(name.value)).rename(name.value)
        known, weights = y.notna().to_numpy(), row_weights(sample_weight, inputs.labels)
        if known.all() or not known.any():
            return Labelled.of(inputs, y, weights)
        for at, role in super().roles(inputs).items():
            if role in SIDES:
                require_limits(y, inputs.column(at), role)
        note = f"Left out {counted(np.sum(~known), 'row')} without a value for {name.value!r}."
        rows = Labelled(inputs, y, weights).only(known, note)
        return rows if rows.weights is None else rows.only(rows.weights > 0)

    def lazy_target(self, X: Any, y: Any) -> Any:
        name = self.formula and target_of(self.formula)
        if y is not None or not name:
            return y
        require_column(name, [str(column) for column in getattr(X, "columns", ())])
        return X[name.value]

    def roles(self, inputs: Inputs) -> dict[int, str]:
        given = super().roles(inputs)
        if self.formula is None:
            return given
        used = self._expanded(inputs.names, given, inputs.names).roles
        roles = {at: role for at, role in given.items() if role != "group"}
        assert self.written is not None
        by_dot = used.keys() - self.written.roles.keys()
        identifiers = by_dot.intersection(row_number_columns(inputs))
        for at, name in enumerate(inputs.names):
            if at in roles and name in used:
                raise ValueError(
                    f"The column {name!r} is the {roles[at]}, so it can't also stand in the "
                    "formula. Give the formula a copy of it."
                )
            if name in identifiers:
                roles[at] = "identifier"
            elif at not in roles and used.get(name) != "input":
                roles[at] = used.get(name, "unused")
        return roles

    def without_identifiers(self, encoding: Encoding) -> Encoding:
        """A column that the formula names is kept."""
        return encoding.without_identifiers(but=self.written.roles if self.written else ())

    def settled(self, encoding: Encoding, earlier: Encoding | None = None) -> Encoding:
        """A formula pools no levels. Its columns, like a basis's, were learnt on earlier fills."""
        learnt = self.formula is not None or getattr(self, "basis", None) is not None
        encoding = encoding.settled(earlier, keep_fills=learnt, pool=self.formula is None)
        if self.written and not earlier:
            dates = {own.inner.value for own in self.written.variables if own.unit}
            columns = (
                replace(c, own_clock=True)
                if isinstance(c, NumberColumn) and c.zone and c.name in dates
                else c
                for c in encoding.columns
            )
            encoding = replace(encoding, columns=tuple(columns))
        return encoding if self.missing_rule == "indicator" else encoding.without_indicators()

    def complete(self, encoding: Encoding, labelled: Labelled) -> np.ndarray | None:
        if self.missing_rule != "drop":
            return None
        incomplete = encode(encoding, labelled.inputs, n_jobs=self.n_jobs).flags[:, MISSING]
        return ~incomplete if incomplete.any() else None

    def _expanded(self, names: Any, roles: dict[int, str], usable: Any) -> Formula:
        groups = "".join(f" + (1 | `{names[at]}`)" for at, role in roles.items() if role == "group")
        taken = {names[at] for at in roles}
        end = parse(self.formula).right.end
        text = self.formula[:end] + groups + self.formula[end:]
        return Formula.of(text, names, [n for n in usable if n not in taken])
