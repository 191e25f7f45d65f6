"""The codes by which a column says that an event was seen."""

from typing import Any

import pandas as pd

from credibly.errors import DataError
from credibly.tables.cells import as_levels
from credibly.words import listed

YES, NO = ("1", "true", "yes"), ("0", "false", "no")
ANY_OTHER = ""  # no cell is blank, since that is missing
EVENTS = {*YES, "y", "t", "dead", "died", "death", "deceased", "event", "failed", "failure"}
EVENTS |= {"relapse", "relapsed", "recurrence", "recurred", "progressed", "progression", "churned"}
SURE_OF_NONE = {"censored", "censor", "no event"}
NONE = {*NO, *SURE_OF_NONE, "n", "f", "alive", "living", "survived", "active"}
NAMES_OF_NONE = {"censored", "alive", "survived"}


def code_of(text: str) -> str:
    return text.strip().casefold().removesuffix(".0")


def column_and_value(key: Any, names: Any) -> tuple[Any, str | None]:
    """`event="status=relapse"` names the value that marks the event."""
    if not isinstance(key, str) or key in names or "=" not in key:
        return key, None
    name, _, value = key.replace("==", "=").rpartition("=")
    return name.strip(), value.strip().strip("'\"")


def event_codes(cells: pd.Series, name: str, value: str | None = None) -> dict[str, int]:
    """The side of each code: 0 for the event, and 1 for a censored row. It is empty where the usual
    codes serve."""
    texts = as_levels(cells, name)[1]
    codes = set(map(code_of, texts))
    if value is not None:
        if code_of(value) not in codes:
            raise DataError(f"No row of {name!r} holds {value!r}. It has {listed(sorted(texts))}.")
        return {code_of(value): 0, ANY_OTHER: 1}
    if codes <= {*YES, *NO} and code_of(name).removeprefix("is_") in NAMES_OF_NONE:
        raise DataError(
            f"The event column is named {name!r}, so a yes there may mean no event. If so, pass "
            f'censored={name!r} (--censored). If not, name the value, as in event="{name}=1".'
        )
    if codes <= {*YES, *NO}:
        return {}
    if codes == {"1", "2"}:  # as in R
        return {"2": 0, "1": 1}
    events = codes - NONE
    if len(events) == 1 and (events <= EVENTS or codes - events <= SURE_OF_NONE) and codes - events:
        return {code: int(code not in events) for code in sorted(codes)}
    likeliest = events & EVENTS or events or codes
    example = f"{name}={max(text for text in texts if code_of(text) in likeliest)}"
    raise DataError(
        f"The event column {name!r} holds {listed(sorted(texts))}, so it is not clear which is the "
        f'event. Name it, as in event="{example}" (--event "{example}"). The rest are censored.'
    )
