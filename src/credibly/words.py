"""Names and numbers as people read them, and refusals of plain arguments."""

import math
import re
from collections.abc import Collection, Sequence
from numbers import Integral

_CONTROL = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def shown(value: object) -> str:
    """The user's text: quoted, short, and with control characters escaped."""
    too_long = isinstance(value, str) and len(value) > 60
    return repr(f"{value!s:.57}..." if too_long else value)


def listed(values: Sequence[object], most: int = 8) -> str:
    """Such as "'a', 'b' and 'c'", or "'a', 'b' and 12 more"."""
    parts = [shown(value) for value in values[:most]]
    if len(values) > most:
        parts.append(f"{len(values) - most:,} more")
    return " and ".join([", ".join(parts[:-1]), parts[-1]]) if len(parts) > 1 else "".join(parts)


def counted(count: float, noun: str, plural: str | None = None) -> str:
    number = f"{count:,.0f}" if count == round(count) else f"{count:,.1f}"
    return f"{number} {noun if count == 1 else plural or noun + 's'}"


def written(name: str) -> str:
    """A column's name as a formula must have it."""
    return name if name.isidentifier() else f"`{name}`"


def number(value: float, digits: int = 3) -> str:
    """To `digits` significant figures, with digit groups, and without an exponent if it can be."""
    if not math.isfinite(value):
        return "–" if math.isnan(value) else "∞" if value > 0 else "-∞"
    if value == 0:
        return "0"
    if not 1e-5 <= abs(value) < 1e12:
        return f"{value:.{digits - 1}e}"
    places = digits - 1 - math.floor(math.log10(abs(value)))
    return f"{round(value, places):,.{max(places, 0)}f}"


def estimate(mean: float, lower: float, upper: float, figures: int = 2) -> tuple[str, str, str]:
    """An estimate and its interval, rounded where a third of its width has that many figures."""
    width, size = upper - lower, max(abs(lower), abs(upper))
    if not 0 < width < math.inf:
        return number(mean, 4), number(lower, 4), number(upper, 4)
    places = figures - 1 - math.floor(math.log10(width / 3))
    if not 1e-5 <= size < 1e12 or places > 9:
        digits = min(max(math.floor(math.log10(size)) + places + 1, 2), 8)
        return number(mean, digits), number(lower, digits), number(upper, digits)
    first, second, third = (
        f"{round(v, places) + 0:,.{max(places, 0)}f}" for v in (mean, lower, upper)
    )
    return first, second, third


def short(value: float, digits: int = 4) -> str:
    """Without zeros that say nothing, and a year without a comma."""
    if abs(value) < 1e12 and value == round(value):
        return f"{value:.0f}" if abs(value) < 10_000 else f"{value:,.0f}"
    text = number(value, digits)
    return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text


def chance(probability: float) -> str:
    """Never 0% or 100%, which no finite number of draws can show."""
    if not 0.01 <= probability <= 0.99:
        return "–" if math.isnan(probability) else "< 1%" if probability < 0.5 else "> 99%"
    return f"{probability:.0%}"


def printable(text: object) -> str:
    """With control characters spelt out, as in \\x1b."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(text))


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def class_name(target: str, label: object) -> str:
    """Such as "species = Gentoo"; but not "survived = survived"."""
    return target if str(label).casefold() == target.casefold() else f"{target} = {label}"


def cell_text(value: object) -> str:
    """A cell of the user's table."""
    if isinstance(value, tuple):
        return ", ".join(map(cell_text, value))
    if str(value) in ("None", "nan", "NaT", "<NA>") and not isinstance(value, str):
        return "missing"
    return short(value, 6) if isinstance(value, float) else str(value).removesuffix(" 00:00:00")


def require_choice(name: str, value: object, choices: Collection[str | None]) -> None:
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def require_count(name: str, value: object, least: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}.")
