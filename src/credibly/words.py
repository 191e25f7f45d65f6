"""Names and counts inside a message."""

from collections.abc import Sequence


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
