"""Whether predictions fail for some kind of row, or for some values of the target."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.special import betainc, ndtr, ndtri

from credibly.assess.scores import Scored
from credibly.model.families.support import family_from_zero
from credibly.words import written

FALSE_ALARM = 0.005  # of each check, over all the segments that it looks at
FEWEST = 20  # rows in a segment
RANGES = 4
LOW_COVERAGE, BIAS, CLASS_BIAS = 0.78, 0.35, 0.1  # the bias is in sds, or in probability
STRAYING, MANY_ROWS = 0.05, 0.2  # the chance beyond a bound that shows in a 90% interval
ZEROS_OFF = 0.07  # in the share of the rows
TOO_FEW = "There were too few rows to tell whether predictions fail for some kinds of row."


def segment_problems(scored: Scored) -> list[str]:
    """The worst segment for coverage, and the worst for bias."""
    segments = [
        segment for segment in _segments(scored) if scored.weights[segment[2]].sum() >= FEWEST
    ]
    if not segments:
        return []
    weights = np.array([mask for *_, mask in segments]) * scored.weights
    rows, rare = weights.sum(axis=1), FALSE_ALARM / len(segments)
    shares = weights / rows[:, None]
    rows = np.minimum(rows, 1 / np.vecdot(shares, shares)) if (scored.weights % 1).any() else rows
    problems = []
    if scored.mean.ndim == 2:
        stated, came = scored.mean, np.eye(scored.mean.shape[1])[scored.y]
        errors, variances = shares @ (came - stated), shares @ (stated * (1 - stated))
        z = np.abs(errors) / np.sqrt(variances / rows[:, None] + 1 / rows[:, None] ** 2)
        z = (z * (np.abs(errors) > CLASS_BIAS)).max(axis=1)
        if ndtr(-z.max()) * 2 * (stated.shape[1] - 1) < rare:
            name, words, _ = segments[z.argmax()]
            off = 100 * np.abs(errors[z.argmax()]).max()
            problems.append(
                f"Where {words}, probabilities are off by {off:.0f} points. {_cause(name)}"
            )
        return problems
    residuals = ndtri(scored.pit.clip(1e-3, 1 - 1e-3))
    bias = shares @ residuals
    errors = np.sqrt(np.maximum(shares @ residuals**2 - bias**2, 1) / rows)
    z = np.abs(bias) / errors * (np.abs(bias) > BIAS)
    if biased := 2 * ndtr(-z.max()) < rare:
        name, words, mask = segments[z.argmax()]
        where, cause = f"Where {words}, predictions", _cause(name)
        if abs(overall := scored.average(residuals)) > BIAS:  # which no curve would cause
            where, cause = "Predictions", "These rows differ from the training rows, as by a drift."
            bias[z.argmax()], mask = overall, np.ones(len(residuals), bool)
        off = np.average(scored.errors[mask], weights=scored.weights[mask])
        direction = "low" if bias[z.argmax()] > 0 else "high"
        size = f" by {abs(off):.3g} on average" if off * bias[z.argmax()] > 0 else ""
        problems.append(f"{where} are too {direction}{size}. {cause}")
    covered = shares @ (np.abs(scored.pit - 0.5) <= 0.45)
    chances = np.where(
        covered < LOW_COVERAGE, betainc(rows * (1 - covered), rows * covered + 1, 0.1), 1
    )
    if chances.min() < rare and not (biased and chances.argmin() == z.argmax()):
        name, words, _ = segments[chances.argmin()]
        problems.append(
            f"Where {words}, the 90% intervals hold only {covered[chances.argmin()]:.0%} of the "
            f'rows. Let the noise vary: add "; noise ~ {written(name) if name else "."}" to a '
            "formula, or fit a network."
        )
    return problems


def support_problems(scored: Scored) -> list[str]:
    """Whether the model misses the share of zeros, or strays where no target does."""
    below, zero, above = scored.edges.T
    rows, zeros = scored.weights.sum(), scored.average(scored.y == 0)
    expected, error = scored.average(zero), (scored.average(zero * (1 - zero)) / rows) ** 0.5
    family = family_from_zero(scored.y)
    if abs(zeros - expected) > max(ZEROS_OFF, 3.3 * error, 5 / rows):
        remedy = 'Add zeros="hurdle" (--zeros hurdle).'
        if not expected:
            remedy = (
                f'Use family="{family}" with zeros="hurdle".'
                if scored.y.max() > 1 or family == "gamma"
                else "Use a classifier."
            )
        return [
            f"{zeros:.0%} of these targets are 0, and the model expects {expected:.0%}. {remedy}"
        ]
    beyond = below + np.nan_to_num(above)
    straying = scored.average(beyond > STRAYING)
    if not (straying > MANY_ROWS and scored.average(beyond) * rows > 7):
        return []
    is_share = not np.isnan(above).any()
    family = "beta" if is_share else family
    return [
        f"No target is {'outside 0 to 1' if is_share else 'below 0'}, but the 90% intervals of "
        f'{straying:.0%} of these rows reach there. Use family="{family}".'
    ]


def _cause(name: str | None) -> str:
    of_it = f" of {name!r}" if name else ""
    return f"Such rows have changed, or else the model lacks a curve or an interaction{of_it}."


def _segments(scored: Scored) -> Iterator[tuple[str | None, str, np.ndarray]]:
    """A column's name, words that complete "Where …", and a mask of the rows."""
    predicted = scored.mean if scored.mean.ndim == 1 else scored.mean[:, -1]
    for name, values in ((None, predicted), *scored.columns.items()):
        subject = "the prediction" if name is None else repr(name)
        if values.dtype == object or len(pd.unique(values)) <= RANGES:
            counts = pd.Series(values).value_counts().sort_index().nlargest(20)
            for level in counts.index if len(counts) > 1 else ():
                text = repr(level) if values.dtype == object else f"{level:g}"
                yield name, f"{subject} is {text}", values == level
        elif len(known := values[np.isfinite(values)]):
            ranges = int(np.clip(len(known) // (2 * FEWEST), 2, RANGES))
            cuts = np.unique(np.quantile(known, np.linspace(0, 1, ranges + 1)[1:-1]))
            ends = [-np.inf, *cuts, np.inf]
            for low, high in pairwise(ends):
                words = f"above {low:.3g}" if high == np.inf else f"from {low:.3g} to {high:.3g}"
                words = f"at most {high:.3g}" if low == -np.inf else words
                yield name, f"{subject} is {words}", (values > low) & (values <= high)
