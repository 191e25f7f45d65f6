"""From a file's rows and a request to inputs, a target and a task."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from credibly.assess.folds import FEWEST_ROWS, Folds, folds_by, usual_folds
from credibly.assess.leaks import leak_warnings
from credibly.batches.census import Census
from credibly.errors import DataError
from credibly.estimators.targets import chosen_family
from credibly.tables.cells import level_text
from credibly.tables.frames import as_inputs
from credibly.tables.identifiers import row_number_columns
from credibly.tables.reading import Table, TableFormat
from credibly.tables.response import require_limits
from credibly.tables.training import Labelled
from credibly.words import listed
from credibly.workflow.reading import with_target
from credibly.workflow.remarks import Remarks
from credibly.workflow.request import Request


@dataclass(frozen=True)
class Prepared:
    request: Request  # resolved, and with the family that the target suggests
    labelled: Labelled
    split_by: pd.Series | None
    classify: bool
    format: TableFormat  # how the file was read
    remarks: Remarks

    def only(self, complete: np.ndarray | None) -> "Prepared":
        if complete is None:
            return self
        split_by = None if self.split_by is None else self.split_by[complete]
        return replace(self, labelled=self.labelled.only_complete(complete), split_by=split_by)

    def folds(self, count: int) -> Folds | None:
        """None if the rows are too few."""
        rng, name = np.random.default_rng(self.request.seed), self.request.split_by
        if len(self.labelled) < FEWEST_ROWS:
            return None
        if name is None:
            return usual_folds(self.labelled, self.classify, count, rng)
        return folds_by(self.split_by, name, count, rng, self.request.roles.get(name) == "group")


def prepare(table: Table, request: Request, remarks: Remarks) -> Prepared:
    frame, request = table.frame, request.resolved(list(table.frame.columns))
    rows = with_target(frame, request.target)
    if rows.empty:
        raise DataError(f"The target {request.target!r} has no value in any row.")
    for role, name in request.response.items():
        require_limits(frame[request.target], frame[name], role, request.event_value)
    remarks.left_out(len(frame) - len(rows), request.target)
    X = rows[input_columns(rows, request, remarks)].copy(deep=False)
    for name in request.group:  # a network has no groups, and takes their codes as a category
        X[name] = X[name].map(level_text, na_action="ignore")
    labelled = Labelled.of(X, rows[request.target], rows.get(request.weight))
    split_by = request.split_by and rows.loc[labelled.inputs.labels, request.split_by]
    return with_task(request, labelled, split_by, table.format, remarks)


def input_columns(frame: pd.DataFrame, request: Request, remarks: Remarks) -> list[str]:
    """All but the target, the weights, those that are dropped, and any identifiers."""
    unused = {request.target, request.weight, *request.drop}
    named = {*unused, request.cluster, *request.group, *request.response.values(), *request.roles}
    others = [name for name in frame.columns if name not in named]
    if request.formula:
        others = request.in_formulas(others)
    if identifiers := [name for name in row_number_columns(as_inputs(frame)) if name in others]:
        remarks.notes.append(f"Left out as row numbers or identifiers: {listed(identifiers)}.")
    inputs = [name for name in frame.columns if name not in unused and name not in identifiers]
    if not inputs and not request.formula:
        raise DataError(f"There is no column to predict {request.target!r} from.")
    return inputs or [request.target]  # y ~ 1 needs none, but a table has a column


def with_task(
    request: Request,
    labelled: Labelled,
    split_by: pd.Series | None,
    read_as: TableFormat,
    remarks: Remarks,
    census: Census | None = None,
) -> Prepared:
    """Decide the task, and warn of any column that gives the target away.

    With a `census`, `labelled` is only its sample, which may lack a rare value of the target.
    """
    y, rows = (census.targets, census.rows) if census else (labelled.y, None)
    choice = chosen_family(y, vars(request), rows)
    if request.formula or request.family or request.zeros or request.ordered or request.response:
        ordered = request.ordered or choice.family == "ordinal" or None
        family = None if choice.classify else choice.family
        request = replace(request, family=family, ordered=ordered)
        remarks.notes += choice.notes
    else:  # the family is left to the model, since Auto tries several
        remarks.notes.append(f"{choice.task.capitalize()}, since {choice.reason}.")
    no_inputs = [request.target, *request.response.values(), *request.labels]
    inputs = labelled.inputs.data.drop(columns=no_inputs, errors="ignore")
    if request.formula:  # the others are there only to be examined for groups and times
        inputs = inputs[request.in_formulas(list(inputs))]
    remarks.warnings += leak_warnings(inputs, labelled.y, choice.classify)
    labelled = replace(labelled, weight_column=request.weight)
    return Prepared(request, labelled, split_by, choice.classify, read_as, remarks)
