"""Whether errors persist along a date, or drift, where the model has no term for that."""

import numpy as np

from credibly.assess.cautions.case import Case
from credibly.posterior.diagnostics import ON_PREDICTIONS, Message
from credibly.words import written

FEWEST_TIMES = 15
SAME = 0.8  # of the correlation of neighbours
# Of `wandering`, for independent errors about a line: what chance passes in 1 table of 200.
DRIFTS = 0.245


def wandering(errors: np.ndarray) -> float:
    """Nyblom's (1986) statistic, the most powerful against a faint random walk. `errors` are in
    the order of time."""
    centred = errors - errors.mean()
    return float((centred.cumsum() ** 2).sum() / len(errors) / max(centred @ centred, 1e-300))


def lacking_a_term(case: Case) -> Message | None:
    """Effects allow for such errors. Predictions do not."""
    posterior, sample = case.fit.posterior, case.regression.sample
    modelled = posterior.drifting() | posterior.ordering()
    for units in case.units:
        if units.order is None or units.column is None or units.column in modelled:
            continue
        if any(
            other.kind == "groups" and other.correlation > SAME * units.correlation
            for other in case.units
        ):
            continue  # neighbours are alike since they are of one group
        ranks = np.unique(units.order[sample.places], return_inverse=True)[1]
        errors = np.bincount(ranks, case.regression.residuals[:, 0]) / np.bincount(ranks)
        long_run = (1 + units.correlation) / (1 - units.correlation)
        # A walk is too slow for its own autocorrelation, or has one that can't be told from 1.
        drifts = wandering(errors) > DRIFTS * long_run or len(errors) < 10 * long_run
        term = f"{'trend' if drifts else 'ar1'}({written(units.column)})"
        text = (
            f"The errors {'drift' if drifts else 'persist'} along {units.column!r}. Effects allow "
            "for that, but the intervals of later predictions, and of their totals, are too "
            f"narrow. Add {term} to {'the' if case.fit.spec.formula else 'a'} formula."
        )
        return Message("caution", ON_PREDICTIONS, text, (units.column,))
    return None
