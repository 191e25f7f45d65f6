"""Whether a scenario asks about rows unlike any that were seen."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from credibly.posterior.fit import Fit
from credibly.questions.contrasts import Contrast, value_text
from credibly.questions.scenarios import level_codes, numbers_of
from credibly.tables.columns import Column, NumberColumn
from credibly.tables.encode import RANGE_MARGIN
from credibly.tables.encoded import Encoded
from credibly.words import listed, shown

NEARLY = 0.02  # of the range: a sample's extremes fall about so far short of round limits
MANY = 0.05  # the share of rows that can move an average
EXPECTED = 8  # rows, by chance, for their absence to mean something
MOST_ROWS = 5000
GUESS = "There the model can only guess."


def outside_range(column: Column, values: np.ndarray, what: str) -> Iterator[str]:
    """`what` names the scenario that gives a column these `values`."""
    if not isinstance(column, NumberColumn):
        return
    excess = np.maximum(values - column.high, column.low - values)
    span = column.high - column.low
    if np.mean(excess > NEARLY * span) > 0.25 or np.mean(excess > RANGE_MARGIN * span) > 0.01:
        low, high = (value_text(column, end) for end in (column.low, column.high))
        rows = f" in {np.mean(excess > 0):.0%} of the rows" if excess.min() <= 0 else ""
        yield (
            f"{what} takes {column.name!r} outside the range of the data, {low} to {high}{rows}. "
            f"{GUESS}"
        )


class Overlap:
    """Of the rows as they are, against which their scenarios are judged."""

    def __init__(self, fit: Fit, rows: Encoded) -> None:
        self.encoding, self.sampled = fit.encoding, slice(None, None, 1 + len(rows) // MOST_ROWS)
        self.rows, self.codes = rows, dict(level_codes(fit.encoding, rows))
        self.unusual = self._unusual(rows)
        self.products = fit.posterior.products()

    def of_settings(self, settings: Mapping[str, Any], rows: Encoded) -> list[str]:
        """`rows` have the settings."""
        cautions: list[str] = []
        for column in (column for column in self.encoding.columns if column.name in settings):
            value = settings[column.name]
            what = f"Setting it to {value_text(column, value)}"
            cautions += outside_range(column, np.array([value]), what)
            cautions += self._never_together(
                column, [value], dict(level_codes(self.encoding, rows))
            )
        return cautions or self._unlike(f"Setting {listed(list(settings))}", [rows], self.unusual)

    def of_contrast(self, contrast: Contrast, rows: Encoded, chosen: np.ndarray) -> list[str]:
        """The contrast is averaged over the `chosen` ones of the `rows`."""
        column, what = contrast.column, f"The contrast {contrast.label}"
        if contrast.values:
            codes = dict(level_codes(self.encoding, rows))
            cautions = [
                *outside_range(column, np.array(contrast.values), what),
                *self._never_together(column, list(contrast.values), codes),
            ]
        else:
            numbers = numbers_of(self.encoding, rows, column.name)[chosen]
            if contrast.is_slope or contrast.is_default:
                return [*outside_range(column, numbers, "The slope on these rows")]
            cautions = [*outside_range(column, numbers + contrast.step, what)]
        sample = rows.take(self.sampled)
        sides = [contrast.scenario(side, self.encoding, sample) for side in (0, 1)]
        return cautions or self._unlike(
            f"Changing {column.name!r} alone", sides, self._unusual(sample)
        )

    def _never_together(
        self, column: Column, values: list[Any], codes: dict[str, tuple[np.ndarray, list[Any]]]
    ) -> Iterator[str]:
        """Levels of other columns that some rows have, and that never meet one of the `values`."""
        if column.name not in self.codes:
            return
        codes_seen, levels = self.codes[column.name]
        for value in (value for value in values if value in levels):
            has_it = codes_seen == levels.index(value)
            for name in (name for name in self.codes if name != column.name):
                (seen, others), now = self.codes[name], codes.get(name, self.codes[name])[0]
                counts, together, asked = (
                    np.bincount(part + 1, minlength=len(others) + 1)[1:]
                    for part in (seen, seen[has_it], now)
                )
                # Under their interaction, even a cell that is empty by chance has only its prior.
                crossed = any({name, column.name} <= product for product in self.products)
                absent = (together == 0) & (counts * has_it.mean() > (0 if crossed else EXPECTED))
                if asked[absent].sum() > (0 if crossed else MANY * len(now)):
                    other = self.encoding.columns[self.encoding.column_names.index(name)]
                    never = [value_text(other, others[j]) for j in np.flatnonzero(absent * asked)]
                    yield (
                        f"{column.name!r} = {shown(value_text(column, value))} is never seen "
                        f"with {name!r} = {listed(never, 3).replace(' and ', ' or ')}. {GUESS}"
                    )
                    return

    def _unlike(self, what: str, scenarios: list[Encoded], before: float) -> list[str]:
        share = max(map(self._unusual, scenarios)) - before
        text = f"{what} gives {share:.0%} of the rows a combination of values that was never seen."
        return [f"{text} {GUESS}"] if share > MANY else []

    def _unusual(self, rows: Encoded) -> float:
        values = rows.values[:: 1 + len(rows) // MOST_ROWS]
        return float(rows.unusual(values).mean()) if rows.unusual else 0.0
