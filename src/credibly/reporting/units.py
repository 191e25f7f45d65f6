"""A column's name and unit, and amounts in that unit."""

import re
from typing import NamedTuple

from credibly.posterior.fit import Fit
from credibly.reporting.job import Job

# Only units that are seldom the last word of a name for another reason.
_UNITS = (
    "mm|cm|km|m2|m3|mg|kg|g|lb|lbs|oz|ml|ms|sec|hours|hrs|days|weeks|months|years|yrs|mph|kph|kmh|"
    "usd|eur|gbp|chf|kwh|kw|mw|mpa|kpa|hpa|mmhg|kcal|ppm|ppb|hz|khz|db|sqft|sqm|pct"
)
_BRACKETED = re.compile(rf"(.*\S) ?[(\[]((?:{_UNITS}|[msl%$€£]|°[CF]|m²|m³)(?:/\w+)?)[)\]]", re.I)
_SUFFIXED = re.compile(rf"(.*[^\W_])[_ .]({_UNITS})", re.I)
_RATE = re.compile(r"(?i)(^|[\W_])(per|in|of|n|num|number)$")
CURRENCIES = "$€£¥₹"


class Quantity(NamedTuple):
    name: str
    unit: str = ""

    def amount(self, text: str) -> str:
        """Such as "10 mm" or "$5", of a number that is already text."""
        if self.unit in ("%", "pct"):
            return f"{text} percentage points"
        if self.unit and self.unit in CURRENCIES:
            return self.unit + text
        return f"{text} {self.unit}".rstrip()


def quantity(fit: Fit, column: str) -> Quantity:
    """The unit that stood beside the numbers in the file, or that ends the name: flipper_mm."""
    match = _BRACKETED.fullmatch(column) or _SUFFIXED.fullmatch(column)
    if match and not _RATE.search(match[1]):
        return Quantity(match[1], match[2])
    job = fit.job
    formats = job.format.columns if isinstance(job, Job) else ()
    return Quantity(column, next((read.unit for read in formats if read.name == column), ""))
