"""How the default candidates read the columns that are no plain inputs: ids and free text."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from credibly.assess.repeats import RepeatedUnits, leading_date
from credibly.auto.text import may_be_text, text_columns
from credibly.posterior.fit import Spec
from credibly.tables.columns import MAX_LEVELS, TextColumn, UnusedColumn
from credibly.tables.encoding import Encoding
from credibly.tables.identifiers import names_a_code, row_number_columns
from credibly.tables.survey import position_of, survey
from credibly.tables.training import Labelled


@dataclass(frozen=True)
class ColumnKinds:
    """The kinds are those of the whole table, whatever a fold happens to hold."""

    asked: Spec
    labelled: Labelled
    classes: np.ndarray | None
    units: RepeatedUnits | None
    _surveys: dict[tuple[tuple[int, str], ...], Encoding] = field(default_factory=dict)
    _texts: dict[int, dict[str, TextColumn | None]] = field(default_factory=dict)  # by fold

    @cached_property
    def id_role(self) -> tuple[str, str] | None:
        """The units' column, and whether it is a "category", a "group" or only an "identifier"."""
        units, inputs = self.units, self.labelled.inputs
        if not (units and units.column and units.is_id):
            return None
        if (position := inputs.names.index(units.column)) in self.asked.encoder.roles(inputs):
            return None  # an argument names it
        # As a category it would take the effects of the units' attributes. With dates the next
        # rows are of the same units, so that every candidate needs it.
        is_learnt = leading_date(self.labelled) or not units.have_attributes(inputs)
        if units.are_long and units.count <= MAX_LEVELS / 2 and is_learnt:
            return units.column, "category"
        is_whole = units.count < len(inputs) and not inputs.column(position).hasnans
        return units.column, "group" if is_whole else "identifier"

    @cached_property
    def _other_codes(self) -> list[str]:
        """Whole numbers whose name says that they are codes."""
        inputs, taken = self.labelled.inputs, self.asked.encoder.roles(self.labelled.inputs)
        apart = {*row_number_columns(inputs), self.units and self.units.column}
        named = (
            (name, inputs.column(position))
            for position, name in enumerate(inputs.names)
            if names_a_code(name) and position not in taken and name not in apart
        )
        return [
            name
            for name, cells in named
            if cells.dtype.kind in "iuf" and not (cells.dropna() % 1).any()
        ]

    @property
    def notes(self) -> list[str]:
        roles = [*filter(None, [self.id_role]), *((name, "category") for name in self._other_codes)]
        return [
            f"{name!r} holds codes, so it is a {role}."
            for name, role in roles
            if role != "identifier"
        ]

    @property
    def found_groups(self) -> list[str]:
        return [self.id_role[0]] if self.id_role and self.id_role[1] == "group" else []

    def like(self, spec: Spec, fold: int, rows: Labelled) -> Encoding:
        """For a fit of `spec` to those `rows`, from which alone text is learnt."""
        encoding = self._of_the_table(spec)
        if fold not in self._texts:
            self._texts[fold] = text_columns(self._text_names, rows, self._others, self.classes)
        columns = (self._texts[fold].get(column.name) or column for column in encoding.columns)
        return replace(encoding, columns=tuple(columns))

    def _of_the_table(self, spec: Spec) -> Encoding:
        inputs = self.labelled.inputs
        roles = spec.encoder.roles(inputs)
        for position in (inputs.names.index(n) for n in self.found_groups if n in spec.groupings):
            roles[position] = "hashed group"  # nobody asked for the ids to be kept
        for name, role in self._roles.items():
            roles.setdefault(inputs.names.index(name), role)
        if (key := tuple(sorted(roles.items()))) not in self._surveys:
            self._surveys[key] = survey(inputs, self.labelled.weights, roles=roles)
        return self._surveys[key].without_identifiers(len(inputs))

    @cached_property
    def _roles(self) -> dict[str, str]:
        """Where a model has no role of its own for them. Codes are never taken as numbers."""
        inputs = self.labelled.inputs
        groups = [
            inputs.names[position_of(key, inputs, "group_by")] for key in self.asked.groupings
        ]
        roles = dict.fromkeys(row_number_columns(inputs), "identifier")
        roles |= dict.fromkeys([*groups, *self._other_codes], "category")
        if self.id_role:
            roles[self.id_role[0]] = "category" if self.id_role[1] == "category" else "identifier"
        return roles

    @cached_property
    def _text_names(self) -> list[str]:
        self._of_the_table(self.asked)
        columns = next(iter(self._surveys.values())).columns
        return [c.name for c in columns if c.name not in self._roles and may_be_text(c)]

    @cached_property
    def _others(self) -> Encoding:
        encoding = self._of_the_table(self.asked).settled()
        columns = (
            UnusedColumn(c.name, "unused") if c.name in self._text_names else c
            for c in encoding.columns
        )
        return replace(encoding, columns=tuple(columns))
