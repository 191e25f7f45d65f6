"""Run the checks, in an order in which one fault does not pass for another."""

from credibly.assess.cautions import censoring
from credibly.assess.cautions.case import Case
from credibly.assess.cautions.curvature import curved
from credibly.assess.cautions.hazards import not_proportional
from credibly.assess.cautions.outliers import deciding_rows
from credibly.assess.cautions.time import lacking_a_term
from credibly.posterior.diagnostics import Message

IN_BATCHES = "Only a sample of the rows was checked for cells that decide an effect."


def cautions_on(case: Case, share: float) -> list[Message]:
    """The case's rows are this `share` of the table."""
    on_time = lacking_a_term(case)
    found = (
        censoring.on_the_wrong_side(case.data)
        or censoring.negative_times(case.data, case.fit.posterior)
        or deciding_rows(case)
        or not_proportional(case)
        or curved(case, but=on_time.columns if on_time else ())
    )
    messages = [own for own in (found, on_time) if own]
    return [*messages, Message("unchecked", "sample", IN_BATCHES)] if share < 1 else messages
