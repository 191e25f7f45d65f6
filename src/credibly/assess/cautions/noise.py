"""Whether the noise is larger than the model has it, or differs between rows."""

import numpy as np
from scipy.special import ndtr

from credibly.assess.cautions.case import FALSE_ALARM, Case, Caution
from credibly.assess.cautions.reference import Reference
from credibly.assess.cautions.residuals import quantile_residuals
from credibly.model.predictors import predictable
from credibly.tables.encoded import SE
from credibly.words import listed, written

SCORES = np.linspace(-2.3, 2.3, 9)
LEVELS = ndtr(SCORES)
MOST_DRIVERS = 3
BEND = 3.0  # in log likelihood, which a smooth must earn over a line


def overdispersed(case: Case) -> Caution | None:
    """Where the family leaves the noise nothing to learn."""
    own, family = case.reference, case.model.family
    has_errors = SE in case.data.rows.known
    if not has_errors and (not family.counts or family.precision):
        return None
    expected = own.information * (1 - own.leverage)
    # A count's squared score has the variance 2w² + w, where w is its information.
    error = np.sqrt(own.copies @ (2 * expected**2 + expected * family.counts))
    if own.copies @ (own.score**2 - expected) < case.threshold(1, 3 * FALSE_ALARM) * error:
        return None
    ratios = np.maximum(sandwich(case, own.residuals**2), sandwich(case, own.dispersion))
    remedy = 'Use family="negative_binomial".'
    if has_errors or family.has_trials:
        remedy = f'Number the rows in a column "row". {case.adding("(1 | row)")}'
    allowed = "their known errors allow" if has_errors else f"the {family.name} family allows"
    cause = (
        f"The rows of {case.data.target.name!r} are overdispersed: they vary more than {allowed}"
    )
    return case.too_narrow("noise", cause, ratios, remedy)


def unequal_noise(case: Case, doubt: float) -> Caution | None:
    """`doubt` multiplies the evidence that is needed."""
    drivers, terms, variance = noise_pattern(case, case.reference, doubt)
    if not drivers:
        return None
    # White's (1980) estimate rests on a few rows in a small table. That of a fitted curve does not.
    squares = case.reference.residuals**2 / case.reference.dispersion
    ratios = np.maximum(sandwich(case, squares), sandwich(case, variance))
    remedy = case.adding(f"; noise ~ {' + '.join(terms)}")
    if "noise" in case.model.predictors:
        remedy = f'Add "{" + ".join(terms)}" to the formula for the noise.'
    return case.too_narrow("noise", f"The noise varies with {listed(drivers)}", ratios, remedy)


def sandwich(case: Case, squares: np.ndarray | float) -> np.ndarray:
    """Each effect's variance, over that stated, if the residuals have these variances."""
    return 1 + (case.reference.copies * (squares - 1)) @ case.loadings**2


def noise_pattern(
    case: Case, reference: Reference, doubt: float = 1.0
) -> tuple[list[str], list[str], np.ndarray]:
    """The columns that the noise varies with, terms for them, and each row's relative variance.

    The test is Glejser's (1969), on the normal scores of numbers and with the largest residuals
    cut back, so that no skewed column or lone outlier sets it off.
    """
    counts = reference.copies * (reference.weights > 0)
    nothing: tuple[list[str], list[str], np.ndarray] = [], [], np.ones(len(counts))
    if "noise" not in predictable(case.model.family) or SE in case.data.rows.known:
        return nothing
    sizes = np.abs(np.where(counts > 0, quantile_residuals(reference), 0))
    sizes, shapes = sizes.clip(max=np.sort(sizes)[-2 - len(sizes) // 200]), _shapes(case)
    if not shapes:
        return nothing
    shares, every = counts / counts.sum(), np.vstack([own.T for own in shapes.values()]).T
    every -= shares @ every
    variances = (shares @ every**2).clip(1e-12) * np.cov(sizes, aweights=shares)
    z = np.abs(shares * sizes @ every) * np.sqrt(counts.sum() / variances)
    ends = np.cumsum([own.shape[1] for own in shapes.values()])
    best = dict(zip(shapes, map(np.max, np.split(z, ends[:-1])), strict=True))
    least = doubt * case.threshold(2 * len(z), 2 * FALSE_ALARM)
    terms, chosen, variance = dict[str, str](), np.ones((len(counts), 1)), nothing[2]
    fit = _log_variance_fit(chosen, sizes**2, counts)[0]
    for name in sorted((n for n in best if best[n] > least), key=lambda n: -best[n])[:MOST_DRIVERS]:
        options = _terms(name, case.numbers.get(name), shapes[name])
        fits = {
            t: _log_variance_fit(np.hstack([chosen, c]), sizes**2, counts)
            for t, c in options.items()
        }
        term = max(fits, key=lambda term: fits[term][0] - BEND * options[term].shape[1])
        if not terms or fits[term][0] > fit + least**2 / 2:  # or it only echoes an earlier one
            terms[name], chosen = term, np.hstack([chosen, options[term]])
            fit, variance = fits[term]
    return list(terms), list(terms.values()), variance / (shares @ variance)


def _shapes(case: Case) -> dict[str, np.ndarray]:
    """A category's indicators; a number's normal scores, and their squares."""
    shapes = {}
    for name, columns in case.features.items():
        if name in case.numbers:
            x = columns[:, 0]
            knots, which = np.unique(np.sort(x)[(LEVELS * len(x)).astype(int)], return_inverse=True)
            if len(knots) > 2:
                scores = np.interp(x, knots, np.bincount(which, SCORES) / np.bincount(which))
                columns = np.array([scores, scores**2]).T
        shapes[name] = columns
    return shapes


def _terms(name: str, x: np.ndarray | None, shape: np.ndarray) -> dict[str, np.ndarray]:
    if x is None or shape.shape[1] == 1:
        return {written(name): shape}
    terms = {written(name): x[:, None], f"s({written(name)})": shape}
    return terms | ({f"log({written(name)})": np.log(x)[:, None]} if x.min() > 0 else {})


def _log_variance_fit(
    columns: np.ndarray, squares: np.ndarray, counts: np.ndarray
) -> tuple[float, np.ndarray]:
    """The Gaussian log likelihood, and the variances, by Fisher scoring."""
    columns = columns - columns[0] + (np.arange(columns.shape[1]) == 0)
    columns /= np.abs(columns).max(axis=0).clip(1e-300)
    projection = np.linalg.pinv(columns.T * counts @ columns) @ (columns.T * counts)
    logs = np.full(len(squares), np.log(np.average(squares, weights=counts)))
    for _ in range(10):
        step = columns @ (projection @ (squares * np.exp(-logs) - 1))
        logs += step / max(1, np.abs(step).max() / 2)
    return float(-counts @ (logs + squares * np.exp(-logs)) / 2), np.exp(logs)
