"""Save a fit, unless the file would give its training rows away."""

import os
from dataclasses import replace

from credibly.errors import DataError
from credibly.model.terms.design import QUANTITIES
from credibly.model.terms.markov import Markov
from credibly.model.timeline import ROWS_A_COARSE_STEP
from credibly.posterior.base import Sampled
from credibly.posterior.fit import Fit
from credibly.posterior.linear.approximate import LinearLaplace
from credibly.posterior.linear.base import LinearPosterior
from credibly.posterior.linear.draws import LinearDraws
from credibly.posterior.linear.exact import ExactLinear
from credibly.posterior.linear.many_groups import ManyGroups
from credibly.storage.model_file import write_model
from credibly.words import counted, listed

DRAWS = (4, 250)  # chains, and draws of each
MOST_DRAWN_COEFFICIENTS = 20_000  # which make a file of 160 MB
ALLOW = "To save it all the same, pass allow_rows=True (--allow-rows), and guard it like the table."


def save_fit(fit: Fit, path: str | os.PathLike[str], allow_rows: bool = False) -> None:
    fit = fit if allow_rows else _without_rows(fit.with_parts(_without_rows))
    fit = fit.with_parts(_with_few_draws_of_groups)
    if amended := fit.amended:
        fit = replace(fit, amended=replace(amended, spec=amended.spec.storable()))
    write_model(path, replace(fit, spec=fit.spec.storable()))


def _with_few_draws_of_groups(fit: Fit) -> Fit:
    posterior = fit.posterior
    if not (isinstance(posterior, LinearDraws) and posterior.has_many_groups):
        return fit
    if isinstance(posterior, LinearLaplace):  # which takes fewer draws for more groups
        return fit
    return fit.with_posterior(ManyGroups.of(posterior))


def as_draws_if_wide(fit: Fit) -> Fit:
    """Auto's members only predict, for which draws of an exact posterior do as well."""
    posterior = fit.posterior
    if not (isinstance(posterior, ExactLinear) and _spans_its_rows(fit)):
        return fit
    if len(posterior.design.names) > MOST_DRAWN_COEFFICIENTS:
        return fit
    drawn = posterior.centred_draws(*DRAWS)
    return replace(fit, outcome=replace(fit.outcome, posterior=drawn, method="mcmc"))


def _spans_its_rows(fit: Fit, with_latent: bool = False) -> bool:
    """Whether the rows' sums of squares and products are short of full rank for want of rows.

    They then give the flat that the rows lie in, so some cells of a row tell all its others.
    """
    if fit.rows is None or not isinstance(fit.posterior, LinearPosterior):
        return False
    model = fit.posterior.model
    terms = (model.fixed, *model.others) if with_latent else (model.fixed,)
    # With few rows at each time, many have a state to themselves.
    times = (ROWS_A_COARSE_STEP * len(t.timeline.gaps) for t in terms if isinstance(t, Markov))
    return fit.rows <= max(sum(len(term.labels) for term in terms) + 1, max(times, default=0))


def _correction_spans_its_rows(fit: Fit) -> bool:
    """Sums over levels alone are a table of counts, however few the rows."""
    correction = fit.outcome.correction
    if correction is None or (fit.rows or 0) > correction.sandwich.inverse.rank + 1:
        return False
    return any(feature.role in QUANTITIES for feature in fit.encoding.features)


def _without_rows(fit: Fit) -> Fit:
    # A fit leaves identifiers out. An update can't tell them while more rows are to come.
    if fit.rows is not None and (names := [c.name for c in fit.encoding.identifiers(fit.rows)]):
        raise DataError(
            f"The model file would hold the cells of {listed(names)}, where rows hardly ever share "
            f"a value. Fit without that column. {ALLOW}"
        )
    terms = fit.posterior.model.others if isinstance(fit.posterior, LinearPosterior) else ()
    for line in (t.timeline for t in terms if isinstance(t, Markov) and t.timeline.is_personal):
        raise DataError(
            f"For ({line.name}), the model file would hold the dates of each series' rows. Give "
            f"the time as a number instead, such as the days since its first row. {ALLOW}"
        )
    if _correction_spans_its_rows(fit):
        fit = replace(fit, outcome=replace(fit.outcome, correction=None))
    if not _spans_its_rows(fit, with_latent=True):
        return fit
    is_draws = isinstance(fit.posterior, Sampled) and not isinstance(fit.posterior, LinearLaplace)
    if is_draws or not _spans_its_rows(fit):
        return replace(fit, outcome=replace(fit.outcome, row_summary=None))  # only updates need it
    raise DataError(
        f"With {counted(fit.rows or 0, 'row')} for so many columns, this posterior is made of the "
        f'rows, which could be read from its file. Draws are not: fit with method="mcmc" or a '
        f"Horseshoe (--model sparse). {ALLOW}"
    )
