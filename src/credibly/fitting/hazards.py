"""Where hazards are not proportional, Cox's model misjudges restricted means and survival by many
standard errors, and no residual mends that. So the effects come from a second fit, without it."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from credibly.assess.cautions.hazards import SHAPE, STRATA, caution_on
from credibly.posterior.diagnostics import ON_PREDICTIONS
from credibly.posterior.fit import Fit
from credibly.runtime import within
from credibly.tables.training import Labelled
from credibly.words import written


def with_varying_hazards(fit: Fit, labelled: Labelled) -> Fit:
    """If that fit is refused, as under some priors, the caution stands as it is."""
    spec: Any = fit.spec
    messages = fit.outcome.diagnostics.messages
    for caution in (message for message in messages if message.code in (STRATA, SHAPE)):
        (name,) = caution.columns
        formula = _amended(spec.formula or "~ .", written(name), caution.code)
        with suppress(ValueError), within("Letting the hazard ratio vary"):
            amended = replace(spec, formula=formula).fit(labelled)
            text = caution_on(name, caution.code, "Effects allow for that, but predictions do not.")
            cured = replace(caution, code=ON_PREDICTIONS, text=text)
            said = [cured if message is caution else message for message in messages]
            second = amended.outcome.diagnostics.messages
            said += [m for m in second if m.kind in ("problem", "caution") and m not in said]
            diagnostics = replace(fit.outcome.diagnostics, messages=tuple(said))
            outcome = replace(fit.outcome, diagnostics=diagnostics)
            return replace(fit, outcome=outcome, amended=amended.for_effects)
    return fit


def _amended(formula: str, column: str, remedy: str) -> str:
    if remedy == SHAPE:
        return f"{formula}; shape ~ {column}"
    return f"{formula} - {column} - factor({column}) + strata({column})"
