"""Convert the records of a model file of version 2. Nothing else knows of it."""

from dataclasses import asdict, replace
from typing import Any

from credibly.storage.state import Record, built

VERSION = 2


def converted(record: Record) -> Any:
    """The value of a record whose own values are converted already."""
    values = dict(record.values)
    if record.kind == "diagnostics":
        cautions = zip(values.pop("cautions", ()), values.pop("concerns", ()), strict=True)
        values["messages"] = (
            *(_message("problem", text) for text in values.pop("problems", ())),
            *(_message("caution", text, *concern) for text, concern in cautions),
            *(_message("unchecked", text) for text in values.pop("unchecked", ())),
        )
    elif record.kind == "outcome":
        diagnostics, notes = values["diagnostics"], values.pop("notes", ())
        messages = (*diagnostics.messages, *(_message("note", text) for text in notes))
        values["diagnostics"] = replace(diagnostics, messages=messages)
    elif record.kind == "finding":
        values.pop("in_general", None)  # figures that a note of its findings also has
    elif record.kind == "spec/linear" and getattr(values.get("prior"), "_only_for", None):
        # A Normal was wide for the coefficients that it did not name, and an update must be too.
        values["prior"] = built(Record("prior/normal_for_all", asdict(values["prior"])))
    elif record.kind == "model/linear" and values.pop("formula", None) is None:
        # Its groups are those of `group_by`.
        values["terms"] = tuple(
            replace(term, listed=True) if term.kind == "group" else term for term in values["terms"]
        )
    return built(Record(record.kind, values))


def _message(kind: str, text: str, code: str = "", *columns: str) -> Any:
    return built(Record("message", {"kind": kind, "code": code, "text": text, "columns": columns}))
