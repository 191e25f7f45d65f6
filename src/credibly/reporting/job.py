"""What the command line adds to a model: how it read the file, and what it found."""

from dataclasses import dataclass, replace

from credibly.assess.held_out import HeldOut
from credibly.posterior.fit import Fit
from credibly.reporting.findings import Findings
from credibly.storage.state import stored
from credibly.tables.cells import level_text
from credibly.tables.columns import CategoryColumn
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


def with_job(fit: Fit, job: Job) -> Fit:
    """The reader noted the texts of every column. Only levels and classes of the model may stay."""
    used = {c.name: set(c.levels) for c in fit.encoding.columns if isinstance(c, CategoryColumn)}
    if fit.target.classes is not None:
        used[fit.target.name] = set(map(level_text, fit.target.classes.tolist()))
    columns = tuple(
        replace(c, spellings=tuple(filter(used.get(c.name, set()).__contains__, c.spellings)))
        for c in job.format.columns
    )
    return replace(fit, job=replace(job, format=replace(job.format, columns=columns)))
