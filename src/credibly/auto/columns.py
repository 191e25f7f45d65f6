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
    def _id_roles(self) -> dict[str, tuple[str, str]]:
        """For any column that only names the units: its role in the linear candidates, and in the
        others. Each is "category", "group", "hashed group" or, if it is left out, "identifier"."""
        units, inputs = self.units, self.labelled.inputs
        if not (units and units.column and units.is_id):
            return {}
        if (position := inputs.names.index(units.column)) in self.asked.encoder.roles(inputs):
            return {}  # an argument names it
        can_be_learnt = units.are_long and units.count <= MAX_LEVELS / 2
        # As a category it would take the effects of the units' attributes.
        if can_be_learnt and not units.have_attributes(inputs):
            return {units.column: ("category", "category")}
        if units.count == len(inputs) or inputs.column(position).hasnans:
            return {units.column: ("identifier", "identifier")}
        # With dates the next rows are of the same units, so every candidate needs it. It is then
        # read as if `group_by` named it, and the effects are those of a model with the groups.
        if can_be_learnt and leading_date(self.labelled):
            return {units.column: ("group", "category")}
        return {units.column: ("hashed group", "identifier")}  # nobody asked for ids to be kept

    def ids_as(self, role: str) -> list[str]:
        """Those that have this `role` in the linear candidates."""
        return [name for name, roles in self._id_roles.items() if roles[0] == role]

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
        groups = self.ids_as("group") + self.ids_as("hashed group")
        categories = self.ids_as("category") + self._other_codes
        return [
            *(f"{name!r} holds codes, so it is a group." for name in groups),
            *(f"{name!r} holds codes, so it is a category." for name in categories),
        ]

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
        for name in self.ids_as("hashed group"):
            if name in spec.groupings:
                roles[inputs.names.index(name)] = "hashed group"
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
        return roles | {name: role for name, (_, role) in self._id_roles.items()}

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
