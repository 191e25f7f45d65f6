"""What was found, and how far it can be trusted, in sentences. They claim association only."""

from typing import NamedTuple

from credibly.assess.held_out import HeldOut
from credibly.estimators.base import Estimator
from credibly.reporting.associations import Association
from credibly.reporting.units import Quantity, quantity
from credibly.reporting.words import counted, estimate, number, short
from credibly.tables.cells import level_text
from credibly.tables.columns import NumberColumn

YEAR = 365.25


class Finding(NamedTuple):
    claim: str
    interval: str


def finding(model: Estimator, association: Association, level: float) -> Finding:
    """Such as "10 mm more flipper goes with 160 g more mass" and "90%: 110 to 210"."""
    target, sign = model._fitted.target, 1 if association.mean >= 0 else -1
    figures = [
        sign * association.mean,
        *sorted([sign * association.lower, sign * association.upper]),
    ]
    if association.outcome is None or target.classes is None:
        own = quantity(model, target.name)
        mean, lower, upper = estimate(*figures)
        change = f"{own.amount(mean)} {'more' if sign > 0 else 'less'} {own.name}"
    else:
        mean, lower, upper = estimate(*(100 * figure for figure in figures))
        change = (
            f"a chance of {outcome_name(model, association.outcome)} that is {mean} percentage "
            f"points {'higher' if sign > 0 else 'lower'}"
        )
    claim = f"{step_name(model, association)} goes with {change}"
    if association.mixed:
        claim += " on average, but the direction differs between rows"
    return Finding(claim, f"{100 * level:g}%: {lower} to {upper}")


def step_name(model: Estimator, association: Association) -> str:
    column, step = association.column, association.step
    if isinstance(step, tuple):
        return f"{column.name} {step[1]} rather than {step[0]}"
    assert isinstance(column, NumberColumn)
    if column.kind == "boolean":
        return f"{column.name} true rather than false"
    if step == column.high - column.low and column.kind == "number":
        return f"{column.name} {short(column.high)} rather than {short(column.low)}"
    if column.kind == "date":
        years = step >= YEAR and step % YEAR == 0
        return f"{column.name} later by {counted(step / YEAR, 'year') if years else _days(step)}"
    own = Quantity(column.name) if column.kind == "duration" else quantity(model, column.name)
    return (
        f"{_days(step) if column.kind == 'duration' else own.amount(short(step))} more {own.name}"
    )


def outcome_name(model: Estimator, outcome: int) -> str:
    target = model._fitted.target
    assert target.classes is not None
    return f"{target.name} = {level_text(target.classes[outcome])}"


def performance(model: Estimator, held_out: HeldOut) -> list[str]:
    check, target = held_out.check, model._fitted.target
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
