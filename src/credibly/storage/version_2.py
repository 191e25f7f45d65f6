"""Convert the records of a model file of version 2. Nothing else knows of it."""

from dataclasses import asdict, replace
from typing import Any

from credibly.storage.state import Record, built

VERSION = 2


def converted(record: Record) -> Any:
    """The value of a record whose own values are converted already."""
    values = dict(record.values)
    if record.kind == "spec/linear" and getattr(values.get("prior"), "_only_for", None):
        # A Normal was wide for the coefficients that it did not name, and an update must be too.
        values["prior"] = built(Record("prior/normal_for_all", asdict(values["prior"])))
    if record.kind == "model/linear" and values.pop("formula", None) is None:
        # Its groups are those of `group_by`.
        values["terms"] = tuple(
            replace(term, listed=True) if term.kind == "group" else term for term in values["terms"]
        )
    return built(Record(record.kind, values))
