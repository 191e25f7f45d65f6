"""Whether the way that missing cells were filled biases an effect."""

import numpy as np

from credibly.assess.cautions.case import HARMFUL_SHIFT, INTERVAL, Case, Caution
from credibly.tables.training import Training
from credibly.words import listed

MOST_COLUMNS = 12
MUCH_IMPUTED = 0.05  # of the rows


def filled_with_means(case: Case, sources: list[frozenset[str]]) -> Caution | None:
    """A mean hides what other columns say of the cell, so they take up some of its effect.

    That bias is found as for any omitted variable. `sources` are those of the regression's columns.
    """
    own, values, features = case.reference, case.data.rows.dense(), case.data.encoding.features
    gaps = {f.source: values[:, j] > 0 for j, f in enumerate(features) if f.role == "missing"}
    columns, weights = own.regression.columns, own.weights * own.information
    biases, causes = np.zeros(len(case.sd)), list[str]()
    for name in sorted(gaps, key=lambda name: -gaps[name].sum())[:MOST_COLUMNS]:
        missing, is_own = gaps[name], np.array([name in these for these in sources])
        others, seen = columns[:, ~is_own], weights * ~missing
        if (~missing).sum() < others.shape[1] + 5:
            continue
        # What the column adds to eta, regressed on the others where it is known.
        added = columns[:, is_own] @ own.regression.coef[is_own]
        inverse = np.linalg.inv(others.T * seen @ others + np.diag(own.prior[~is_own]))
        slopes = inverse @ (seen * added @ others)
        left = seen * (added - others @ slopes)
        spread = others.T * (left**2 / own.copies) @ others
        hidden = (weights * missing * (others @ slopes - added)) @ own.columns
        bias = case.effects.matrix @ own.covariance @ hidden
        on_others = case.effects.matrix[:, ~is_own]
        error = np.sqrt(np.vecdot(on_others @ inverse @ spread, on_others @ inverse))
        related = np.abs(on_others @ slopes) > case.threshold(2 * len(gaps) * len(bias)) * error
        related &= np.array([name not in these for these in case.effects.sources])
        # The bias flattens the column's own effect too, so this one is an underestimate.
        if (found := related * np.abs(bias) / case.sd).max() > HARMFUL_SHIFT / 2:
            biases, causes = np.maximum(biases, found), [*causes, name]
    if not (effects := case.worst(biases, HARMFUL_SHIFT / 2)):
        return None
    text = (
        f"Missing cells in {listed(causes, 4)} bias the effect{'s' * (len(effects) > 1)} of the "
        f'correlated {case.named(effects)}. Impute them, with missing="impute" (--missing impute).'
    )
    found = case.caution("gaps", text, effects, 1 + biases.max() / INTERVAL)
    return found._replace(columns=(*found.columns, *causes))


def imputed_in_a_curve(case: Case, data: Training) -> Caution | None:
    """`data` holds all the rows. The imputer is linear, so it flattens any other shape."""
    products = case.model.fixed.design.products
    bent = {name for term in case.model.others for name in term.curved}
    if products:
        for labels, sources in zip(products.labels, products.sources, strict=True):
            if len(sources) > 1 or products.sources.count(sources) > 1 or "poly(" in labels[0]:
                bent |= sources
    names = [
        own.source
        for own in data.rows.unknowns
        if own.source in bent and own.rows.mean() > MUCH_IMPUTED
    ]
    if not names:
        return None
    text = (
        f"Imputing flattens the interactions and curves of {listed(names, 4)}. If gaps do not "
        'depend on the target, missing="drop" (--missing drop) leaves them unbiased.'
    )
    return Caution("gaps", text, tuple(names), 1.3)
