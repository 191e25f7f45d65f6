"""Run the checks, in an order in which one fault does not pass for another."""

from credibly.assess.cautions import censoring
from credibly.assess.cautions.case import Case
from credibly.assess.cautions.curvature import curved
from credibly.assess.cautions.hazards import not_proportional
from credibly.assess.cautions.outliers import deciding_rows
from credibly.assess.cautions.time import lacking_a_term
from credibly.posterior.diagnostics import Message

IN_BATCHES = "Only a sample of the rows was checked for cells that decide an effect."


def cautions_on(case: Case, share: float) -> tuple[list[Message], list[str]]:
    """And the columns in which the effects should allow for a curve. The case's rows are this
    `share` of the table."""
    on_time, curves = lacking_a_term(case), list[str]()
    caution = (
        censoring.on_the_wrong_side(case.data)
        or censoring.negative_times(case.data, case.fit.posterior)
        or deciding_rows(case)
    )
    if not caution:
        curves, on_curves = curved(case, but=on_time.columns if on_time else ())
        caution = not_proportional(case) or on_curves
    messages = [message for message in (caution, on_time) if message]
    if share < 1:
        messages.append(Message("unchecked", "sample", IN_BATCHES))
    return messages, curves
