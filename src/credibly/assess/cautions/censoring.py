"""Whether censored rows are taken in a way that their values belie."""

import numpy as np

from credibly.posterior.base import Posterior
from credibly.posterior.diagnostics import Message
from credibly.tables.encoded import WIDTH
from credibly.tables.training import Training

FEWEST, MOST_LIMITS = 5, 3
BELOW_ZERO = 0.02  # the chance, on average over the rows
SAMPLED = 200


def on_the_wrong_side(data: Training) -> Message | None:
    """A few limits, all at the low end, are limits of detection. "At least" those says nothing."""
    y, sides, name = data.y, data.rows.censoring, data.target.name
    if WIDTH in data.rows.known:
        return None
    for side, taken, end, other, word in (
        (1, "at least", "low", "at most", "left"),
        (-1, "at most", "high", "at least", "right"),
    ):
        limits, seen = side * y[sides == side], side * y[sides == 0]
        is_few = len(limits) >= FEWEST and len(np.unique(limits)) <= MOST_LIMITS
        if is_few and len(seen) and limits.max() <= np.quantile(seen, 0.25):
            text = (
                f"In the censored rows {name!r} is taken to be {taken} as given, but they all lie "
                f"at its {end} end, as at a limit of detection. If it is {other} as given, mark "
                f'them "{word}" in a column for censored (--censored).'
            )
            return Message("caution", "censoring", text)
    return None


def negative_times(data: Training, posterior: Posterior) -> Message | None:
    """With the upper tail unseen, the effects rest on the family's shape."""
    if not (data.rows.censoring > 0).any() or (data.rows.censoring < 0).any() or data.y.min() < 0:
        return None
    rows = data.rows.take(np.arange(0, len(data.y), 1 + len(data.y) // SAMPLED))
    below = posterior.predictive(rows).cdf(np.full(len(rows), -1e-300)).mean()
    if not below > BELOW_ZERO:
        return None
    text = (
        f"No {data.target.name!r} is below 0, but the model puts {below:.0%} there, so what it "
        'guesses for the censored rows is doubtful too. Use family="cox" or "lognormal".'
    )
    return Message("caution", "censoring", text)
