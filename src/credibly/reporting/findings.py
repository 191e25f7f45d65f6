"""What was found, and how far it can be trusted, in sentences. They claim association only."""

from typing import NamedTuple

from credibly.assess.held_out import HeldOut
from credibly.estimators.base import Estimator, fit_of
from credibly.reporting.associations import Association
from credibly.reporting.units import Quantity, quantity
from credibly.reporting.words import class_name, estimate, number, short
from credibly.tables.cells import level_text
from credibly.tables.columns import NumberColumn
from credibly.words import counted

YEAR = 365.25


class Finding(NamedTuple):
    """Reads "10 mm more flipper goes with 160 g more mass; 90%: 110 to 210"."""

    step: str
    change: str
    caveat: str
    interval: str


def finding(model: Estimator, association: Association, level: float) -> Finding:
    rises, scale = association.mean >= 0, 1 if association.outcome is None else 100
    sign = scale if rises else -scale
    ends = sorted([sign * association.lower, sign * association.upper])
    mean, lower, upper = _rounded(sign * association.mean, *ends)
    if association.outcome is None:
        change = _more(quantity(model, fit_of(model).target.name), mean, rises)
    else:
        change = (
            f"a chance of {_outcome_name(model, association.outcome)} that is {mean} percentage "
            f"points {'higher' if rises else 'lower'}"
        )
    caveat = " on average, but the direction differs between rows" * association.mixed
    step = _step_name(model, association)
    return Finding(step, change, caveat, f"{100 * level:g}%: {lower} to {upper}")


def association_rows(
    model: Estimator, found: list[Association], level: float
) -> tuple[list[str], list[list[str]]]:
    rows = []
    for own in found:
        scale, name = 1, _step_name(model, own).rstrip(",")
        if own.outcome is not None:
            scale, name = 100, f"{name} → {_outcome_name(model, own.outcome)}"
        mean, lower, upper = _rounded(scale * own.mean, scale * own.lower, scale * own.upper)
        rows.append([name, mean, f"{lower} to {upper}"])
    what = "change" if fit_of(model).target.classes is None else "percentage points"
    return ["", what, f"{100 * level:g}% interval"], rows


def _rounded(mean: float, lower: float, upper: float) -> tuple[str, str, str]:
    """To round figures, unless that would hide which side of zero an end lies on."""
    near_zero = min(abs(lower), abs(upper)) < (upper - lower) / 2
    return estimate(mean, lower, upper, 2 if near_zero else 1)


def _step_name(model: Estimator, association: Association) -> str:
    column, step = association.column, association.step
    if isinstance(step, tuple):
        return f"{column.name} = {step[1]}, rather than {step[0]},"
    assert isinstance(column, NumberColumn)
    if column.kind == "boolean":
        return f"{column.name} = true, rather than false,"
    if column.kind == "date":
        years = step >= YEAR and step % YEAR == 0
        return f"{column.name} later by {counted(step / YEAR, 'year') if years else _days(step)}"
    if column.kind == "duration":
        return f"{column.name} longer by {_days(step)}"
    if step == column.high - column.low:
        return f"{column.name} = {short(column.high)}, rather than {short(column.low)},"
    return _more(quantity(model, column.name), short(step), True)


def _more(of: Quantity, amount: str, rises: bool) -> str:
    if of.unit:
        return f"{of.amount(amount)} {'more' if rises else 'less'} {of.name}"
    return f"{of.name} {'higher' if rises else 'lower'} by {amount}"


def _outcome_name(model: Estimator, outcome: int) -> str:
    target = fit_of(model).target
    assert target.classes is not None
    return class_name(target.name, level_text(target.classes[outcome]))


def performance(model: Estimator, held_out: HeldOut) -> list[str]:
    check, target = held_out.check, fit_of(model).target
    rows = f"On {counted(check.rows, 'row')} held out {held_out.how}"
    if target.classes is not None:
        ours, baseline = check.scores.loc["accuracy"]
        sentences = [
            f"{rows}, the likeliest class was right for {ours:.0%}. Always naming the commonest "
            f"class gets {baseline:.0%}."
        ]
    else:
        unit = quantity(model, target.name)
        ours, baseline = (unit.amount(number(error)) for error in check.scores.loc["rmse"])
        sentences = [
            f"{rows}, predictions typically missed {unit.name} by {ours} (root mean square). "
            f"Ignoring the inputs misses by {baseline}.",
            f"The 90% intervals held {check.coverage.loc[0.9, 'model']:.0%} of those rows.",
        ]
    if check.gain < 2 * check.gain_error:
        sentences.append("That is not clearly better than ignoring the inputs.")
    return sentences


def _days(days: float) -> str:
    return f"{short(days)} day{'' if days == 1 else 's'}"
