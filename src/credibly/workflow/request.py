"""What `fit` and `compare` are asked for, and so which columns of the file matter."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from credibly.errors import DataError
from credibly.model import terms  # noqa: F401  (which lets a formula write s() and the like)
from credibly.model.formula.algebra import Formula, require_column, target_of
from credibly.model.formula.syntax import parse
from credibly.model.response import COLUMN_ARGUMENTS
from credibly.tables.reading import ReadOptions, find_column
from credibly.words import listed


@dataclass(frozen=True)
class Request:
    """The flags, under their own names. Columns are named as they were typed, until `resolved`."""

    target: str = ""  # left out, that of the formulas
    formula: Sequence[str] = ()
    task: str | None = None
    family: str | None = None
    link: str | None = None
    group: Sequence[str] = ()
    exposure: str | None = None
    zeros: str | None = None
    trials: str | None = None
    se: str | None = None
    censored: str | None = None
    event: str | None = None
    event_value: str | None = None  # from --event COL=VALUE
    upper: str | None = None
    entry: str | None = None
    ordered: Sequence[str] | bool | None = None
    weight: str | None = None
    weighting: str = "auto"
    cluster: str | None = None
    prior: Sequence[str] = ()
    missing: str = "auto"
    split_by: str | None = None
    drop: Sequence[str] = ()
    seed: int = 0
    device: str = "auto"
    time_limit: float | None = None
    scheduler: str | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)

    def __post_init__(self) -> None:
        named = {name.value for text in self.formula if (name := target_of(text))}
        targets = sorted((named | {self.target}) - {""})
        if not targets:
            raise DataError('Name the target, with --target COL or with --formula "y ~ x".')
        if len(targets) > 1:
            raise DataError(f"There can be one target, and {listed(targets)} are named.")
        object.__setattr__(self, "target", targets[0])

    @property
    def roles(self) -> dict[str, str]:
        """Of the columns that the formulas name. One is an input if any of them takes it so."""
        pairs = [pair for text in self.formula for pair in Formula.of(text, None).roles.items()]
        return dict(sorted(pairs, key=lambda pair: pair[1] == "input"))

    @property
    def response(self) -> dict[str, str]:
        """The columns that say how the target came about, by their flags."""
        return {flag: name for flag in COLUMN_ARGUMENTS if (name := getattr(self, flag))}

    @property
    def labels(self) -> list[str]:
        """The columns whose values only name groups, so that 1.1 and 1.10 are two."""
        labels = [*self.group, *(name for name, role in self.roles.items() if role != "input")]
        if self.cluster and self.cluster not in self.roles:
            labels.append(self.cluster)
        return labels

    @property
    def read_options(self) -> ReadOptions:
        """With the columns that matter, since a doubt about any other should stop nothing."""
        flags = self.target, self.weight, self.split_by, self.cluster, *self.response.values()
        flagged = [*filter(None, flags), *self.group]
        nodes = (node for text in self.formula for node in parse(text).right.walk())
        named = sorted({node.value for node in nodes if node.kind == "name"})
        subtracted = set(named) - {*flagged, *self.in_formulas(named)}  # as in y ~ . - z
        any_may_be_used = not self.formula or self.in_formulas(["."])
        return replace(
            self.reading,
            groups=self.labels,
            used=None if any_may_be_used else [*flagged, *self.roles],
            dropped=[*self.drop, *sorted(subtracted)],
        )

    def in_formulas(self, names: Sequence[str]) -> list[str]:
        """Those of the columns `names` that a formula uses, also through a dot."""
        used = {name for text in self.formula for name in Formula.of(text, None, names).roles}
        return [name for name in names if name in used]

    def resolved(self, names: Sequence[str]) -> "Request":
        """With every column named as the table names it."""
        if both := [name for name in self.drop if name in self.roles]:
            raise DataError(f"The formula uses {listed(both)}, which --drop leaves out.")
        for text in self.formula:
            Formula.of(text, names)
            if target := target_of(text):
                require_column(target, names)
        exact: dict[str, Any] = {
            flag: find_column(name, names)
            for flag in ("target", "weight", "split_by", "cluster", *COLUMN_ARGUMENTS)
            if (name := getattr(self, flag)) is not None
        }
        group = [find_column(name, names) for name in self.group]
        drop = [find_column(name, names) for name in self.drop]
        request = replace(self, group=group, drop=drop, **exact)
        taken = [request.target, request.weight, *request.response.values()]
        taken += [*{*group, request.cluster}, *set(drop)]
        for name in filter(None, taken):
            if taken.count(name) > 1:
                raise DataError(
                    f"The column {name!r} is given to more than one of --target, --group, "
                    "--exposure, --weight, --drop and the like. It can have one role."
                )
        return request
