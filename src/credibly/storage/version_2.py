"""Convert the records of a model file of version 2. Nothing else knows of it."""

from dataclasses import replace
from typing import Any

from credibly.storage.state import Record, built

VERSION = 2


def converted(record: Record) -> Any:
    """The value of a record whose own values are converted already."""
    if record.kind != "model/linear":
        return built(record)
    values = dict(record.values)
    if values.pop("formula", None) is None:  # its groups are those of `group_by`
        values["terms"] = tuple(
            replace(term, listed=True) if term.kind == "group" else term for term in values["terms"]
        )
    return built(Record(record.kind, values))
