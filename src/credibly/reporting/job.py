"""What the command line adds to a model: how it read the file, and what it found."""

from dataclasses import dataclass

from credibly.assess.held_out import HeldOut
from credibly.reporting.findings import Findings
from credibly.storage.state import stored
from credibly.tables.reading.formats import TableFormat


@stored("job")
@dataclass(frozen=True)
class Job:
    format: TableFormat
    weight: str | None = None  # the column of row weights
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    held_out: HeldOut | None = None
    update_notes: tuple[str, ...] = ()  # of the latest update
    findings: Findings | None = None  # over the training rows, which a saved model lacks
