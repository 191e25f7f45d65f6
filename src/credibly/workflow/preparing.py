"""From a file and the names of some of its columns to inputs, a target and a task."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from credibly.assess.folds import FEWEST_ROWS, Folds, default_folds, folds_by
from credibly.assess.leaks import leak_warnings
from credibly.assess.repeats import repeated_units
from credibly.batches.census import Census
from credibly.errors import DataError
from credibly.estimators.targets import chosen_family
from credibly.model import terms  # noqa: F401  (which lets a formula write s() and the like)
from credibly.model.formula.algebra import Formula, require_column, target_of
from credibly.model.formula.syntax import parse
from credibly.model.response import COLUMN_ARGUMENTS
from credibly.posterior.blocks import tails
from credibly.tables.cells import level_text
from credibly.tables.frames import as_inputs
from credibly.tables.identifiers import row_number_columns
from credibly.tables.reading import ReadOptions, Table, find_column
from credibly.tables.response import require_limits
from credibly.tables.training import Labelled
from credibly.words import counted, listed


@dataclass(frozen=True)
class Request:
    """What the user asked for. Column names are as they were typed."""

    target: str
    task: str | None = None
    family: str | None = None
    groups: Sequence[str] = ()
    exposure: str | None = None
    weight: str | None = None
    split_by: str | None = None
    drop: Sequence[str] = ()
    seed: int = 0
    device: str = "auto"
    scheduler: str | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    formulas: Sequence[str] = ()
    link: str | None = None
    prior: Sequence[str] = ()
    missing: str = "auto"
    zeros: str | None = None
    trials: str | None = None
    se: str | None = None
    censored: str | None = None
    event: str | None = None
    upper: str | None = None
    entry: str | None = None
    event_value: str | None = None  # from --event COL=VALUE
    ordered: Sequence[str] | bool | None = None
    time_limit: float | None = None
    cluster: str | None = None
    weighting: str = "auto"
    level: float = 0.9  # of the effects' intervals

    def __post_init__(self) -> None:
        tails(self.level)
        named = {name.value for text in self.formulas if (name := target_of(text))}
        if len(targets := sorted((named | {self.target}) - {""})) != 1:
            raise DataError(
                f"There can be one target, and {listed(targets)} are named."
                if targets
                else 'Name the target, with --target COL or with --formula "y ~ x".'
            )
        object.__setattr__(self, "target", targets[0])
        # The reader must know the groups before it turns codes such as 1.1 and 1.10 into numbers.
        groups = (*self.groups, *(name for name, role in self.roles.items() if role != "input"))
        if self.cluster and self.cluster not in self.roles:
            groups += (self.cluster,)
        dropped = (*self.drop, *self._subtracted())
        reading = replace(self.reading, groups=groups, used=self._used(), dropped=dropped)
        object.__setattr__(self, "reading", reading)

    def _used(self) -> list[str] | None:
        """None if any column may be."""
        each = [Formula.of(text, None, ["."]).roles for text in self.formulas]
        if not each or any("." in roles for roles in each):
            return None
        return [*self._flagged(), *self.roles]

    def _subtracted(self) -> list[str]:
        """The columns that formulas name only to take them out of a dot, as in y ~ . - z."""
        nodes = (node for text in self.formulas for node in parse(text).right.walk())
        named = sorted({node.value for node in nodes if node.kind == "name"})
        used = {*self._flagged(), *_in_formulas(self, named)}
        return [name for name in named if name not in used]

    def _flagged(self) -> list[str]:
        named = self.target, self.weight, self.split_by, self.cluster, *self.groups
        return [name for name in (*named, *self.response.values()) if name]

    @property
    def roles(self) -> dict[str, str]:
        """Of the columns that the formulas name. One is an input if any of them takes it so."""
        each = [item for text in self.formulas for item in Formula.of(text, None).roles.items()]
        return dict(sorted(each, key=lambda item: item[1] == "input"))

    @property
    def response(self) -> dict[str, str]:
        """The columns that say how the target came about, by their flags."""
        return {flag: name for flag in COLUMN_ARGUMENTS if (name := getattr(self, flag))}

    @property
    def arguments(self) -> dict[str, str]:
        """The same, as an estimator takes them."""
        named = {"event": f"{self.event}={self.event_value}"} if self.event_value else {}
        return self.response | named

    def resolved(self, names: Sequence[str]) -> "Request":
        """With every column named as the table names it."""
        if both := [name for name in self.drop if name in self.roles]:
            raise DataError(f"The formula uses {listed(both)}, which --drop leaves out.")
        for text in self.formulas:
            Formula.of(text, names)
            if target := target_of(text):
                require_column(target, names)

        def found(name: str | None) -> str | None:
            return None if name is None else find_column(name, names)

        request = replace(
            self,
            target=find_column(self.target, names),
            groups=[find_column(name, names) for name in self.groups],
            drop=[find_column(name, names) for name in self.drop],
            weight=found(self.weight),
            split_by=found(self.split_by),
            cluster=found(self.cluster),
        )
        request = replace(
            request,
            **{flag: found(name) for flag, name in self.response.items()},  # type: ignore[arg-type]
        )
        roles = [
            request.target,
            *request.response.values(),
            request.weight,
            *{*request.groups, request.cluster},
            *set(request.drop),
        ]
        for name in roles:
            if name is not None and roles.count(name) > 1:
                raise DataError(
                    f"The column {name!r} is given to more than one of --target, --group, "
                    "--exposure, --weight, --drop and the like. It can have one role."
                )
        return request


@dataclass(frozen=True)
class Rows:
    """A table's rows that have a target."""

    frame: pd.DataFrame
    y: pd.Series
    weights: pd.Series | None
    left_out: int


@dataclass(frozen=True)
class Prepared:
    request: Request
    labelled: Labelled
    split_by: pd.Series | None
    classify: bool
    notes: list[str]
    warnings: list[str]

    def only(self, complete: np.ndarray | None) -> "Prepared":
        if complete is None:
            return self
        split_by = None if self.split_by is None else self.split_by[complete]
        return replace(self, labelled=self.labelled.only_complete(complete), split_by=split_by)

    def folds(self, count: int) -> Folds | None:
        rng, name = np.random.default_rng(self.request.seed), self.request.split_by
        if len(self.labelled) < FEWEST_ROWS:
            return None
        if name is None:
            units = repeated_units(self.labelled, self.classify)
            return default_folds(self.labelled, units, count, self.classify, rng)
        return folds_by(self.split_by, name, count, rng, self.request.roles.get(name) == "group")


def labelled_rows(frame: pd.DataFrame, target: str, weight: str | None) -> Rows:
    known = frame[target].notna()
    kept = frame if known.all() else frame[known]
    return Rows(
        kept, kept[target], None if weight is None else kept[weight], len(frame) - len(kept)
    )


def left_out_note(count: int, target: str) -> list[str]:
    return [f"Left out {counted(count, 'row')} without a value for {target!r}."] if count else []


def prepare(table: Table, request: Request) -> Prepared:
    request = request.resolved(list(table.frame.columns))
    rows = labelled_rows(table.frame, request.target, request.weight)
    if rows.frame.empty:
        raise DataError(f"The target {request.target!r} has no value in any row.")
    for role, name in request.response.items():
        require_limits(table.frame[request.target], table.frame[name], role, request.event_value)
    inputs, notes = input_columns(rows.frame, request)
    notes = [*table.notes, *left_out_note(rows.left_out, request.target), *notes]
    X = rows.frame[inputs].copy(deep=False)
    for name in request.groups:  # a network has no groups, and takes their codes as a category
        X[name] = X[name].map(level_text, na_action="ignore")
    labelled = Labelled.of(X, rows.y, rows.weights)
    split_by = request.split_by and rows.frame.loc[labelled.inputs.labels, request.split_by]
    return judged(request, labelled, split_by, notes, list(table.warnings))


def input_columns(frame: pd.DataFrame, request: Request) -> tuple[list[str], list[str]]:
    """The columns to predict from, and a note of those that were left out."""
    special = {request.target, request.weight, request.cluster, *request.groups, *request.drop}
    special |= set(request.response.values())
    others = [name for name in frame.columns if name not in special | set(request.roles)]
    unused = {request.target, request.weight, *request.drop}
    if request.formulas:
        others = _in_formulas(request, others)
    identifiers = [name for name in row_number_columns(as_inputs(frame)) if name in others]
    inputs = [name for name in frame.columns if name not in unused and name not in identifiers]
    if not inputs and request.formulas:
        inputs = [request.target]  # y ~ 1 needs none, but a table has a column
    if not inputs:
        raise DataError(f"There is no column to predict {request.target!r} from.")
    note = f"Left out as row numbers or identifiers: {listed(identifiers)}."
    return inputs, [note] if identifiers else []


def _in_formulas(request: Request, names: list[str]) -> list[str]:
    used = {name for text in request.formulas for name in Formula.of(text, None, names).roles}
    return [name for name in names if name in used]


def judged(
    request: Request,
    labelled: Labelled,
    split_by: pd.Series | None,
    notes: list[str],
    warnings: list[str],
    census: Census | None = None,
) -> Prepared:
    """With the task decided, and a warning of any column that gives the target away.

    With a `census`, `labelled` is only its sample, which may lack a rare value of the target.
    """
    y, rows = (census.targets, census.rows) if census else (labelled.y, None)
    choice = chosen_family(y, vars(request), rows)
    classify = choice.classify
    if request.formulas or request.family or request.zeros or request.ordered or request.response:
        ordered = request.ordered or choice.family == "ordinal" or None
        request = replace(request, family=None if classify else choice.family, ordered=ordered)
        notes = [*notes, *choice.notes]
    else:  # the family is left to the model, since Auto tries several
        notes = [*notes, f"{choice.task.capitalize()}, since {choice.reason}."]
    apart = [request.target, *request.response.values(), *request.reading.groups]
    plain = labelled.inputs.data.drop(columns=apart, errors="ignore")
    if request.formulas:  # the others are there only to be examined for groups and times
        plain = plain[_in_formulas(request, list(plain))]
    warnings = [*warnings, *leak_warnings(plain, labelled.y, classify)]
    return Prepared(request, labelled, split_by, classify, notes, warnings)
