"""`credibly.fit`: a formula and a table in, and the linear estimator that suits them out."""

from dataclasses import replace
from typing import Any

import numpy as np

from credibly.estimators.base import estimator_of
from credibly.estimators.linear import LinearClassifier, LinearRegressor
from credibly.estimators.spellings import require_arguments
from credibly.estimators.targets import chosen_family
from credibly.fitting.linear import LinearSpec
from credibly.model.response import COLUMN_ARGUMENTS, ResponseSpec
from credibly.model.spec import require_formula
from credibly.posterior.fit import fit_of
from credibly.tables.frames import as_inputs, as_series
from credibly.tables.pairing import collected, is_lazy


def fit(formula: str, data: Any, *, sample_weight: Any = None, **arguments: Any) -> Any:
    """Fit a formula, such as `"y ~ x + (x | g)"`, to a table.

    Args:
        formula: The target, a `~`, and the terms.
        data: A pandas, Polars, Arrow or Dask table, or a dict of columns.
        sample_weight: Numbers, or the name of a column. `weighting` says what they mean.
        **arguments: Those of `LinearRegressor` or `LinearClassifier`. `family` may also be
            "bernoulli", "categorical" or "ordinal". Left out, it follows from the target and the
            other arguments, and a note says so.

    Returns:
        A fitted `LinearRegressor`, or for classes a `LinearClassifier`.
    """
    require_formula(formula)
    spec = LinearSpec(classify=True, formula=formula)
    _ = spec.model.written  # a mistake in the formula is found before any work is done
    if spec.target is None:
        raise ValueError(f'The formula needs a target on its left side, as in "y {formula}".')
    if is_lazy(data):
        import dask

        target = spec.encoder.lazy_target(data, None)
        y, rows = dask.compute(target.dropna().drop_duplicates(), target.count())
        choice = chosen_family(as_series(y), arguments, rows)
    else:
        data, _, sample_weight = collected(data, None, sample_weight)
        data = as_inputs(data)  # a lazy query then runs once
        choice = chosen_family(spec.labelled(data, None, sample_weight).y, arguments)
    arguments = {key: value for key, value in arguments.items() if key != "family"}
    given: Any = arguments.get("ordered")
    if choice.family == "ordinal" and not (np.ndim(given) or isinstance(given, str)):
        arguments["ordered"] = True
    kinds = {key: arguments[key] for key in ("zeros", *COLUMN_ARGUMENTS) if key in arguments}
    ResponseSpec(classify=choice.classify, family=choice.family, **kinds).check()
    model: Any = LinearClassifier() if choice.classify else LinearRegressor(family=choice.family)
    require_arguments(arguments, model.get_params(deep=False))
    model.set_params(formula=formula, **arguments)
    fitted = fit_of(model.fit(data, None, sample_weight))
    outcome = fitted.outcome.with_notes(*choice.notes)
    return estimator_of(fitted.spec, replace(fitted, outcome=outcome))
