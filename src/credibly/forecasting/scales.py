"""The raw or the logged scale of a series, in units of its usual change."""

import math
from dataclasses import dataclass, replace

import numpy as np

FIRST_VALUES = 12  # whose mean is where the level is expected to begin
# The sd of an outlier or a jump to come, in units and in logs. One slip of the pen would otherwise
# rule a mean.
LARGEST_SHOCK, LARGEST_LOG_SHOCK = 4.0, 0.7
ALL_BUT_ZERO = 1e-3  # of the least value, where a positive series is held


@dataclass(frozen=True)
class Scale:
    """A zero among counts or amounts is read as "at most the `floor`", as in a Tobit model."""

    is_log: bool
    is_whole: bool
    least: float | None  # of the values above 0, if none is negative
    has_zeros: bool
    largest: float
    centre: float = 0.0
    unit: float = 1.0

    @classmethod
    def each_for(cls, y: np.ndarray, lag: int) -> list["Scale"]:
        """The raw one is last. `y` varies, and is NaN in a gap. `lag` is the steps of a cycle."""
        seen = y[~np.isnan(y)]
        least = float(seen[seen > 0].min()) if seen.min() >= 0 else None
        raw = cls(False, not (seen % 1).any(), least, bool(least and not seen.all()), seen.max())
        both = [replace(raw, is_log=True), raw] if least else [raw]
        return [scale._standardised(scale.of(y), lag) for scale in both]

    @property
    def floor(self) -> float:
        return (0.5 if self.is_whole else (self.least or 0) / 2) * self.has_zeros

    @property
    def largest_shock(self) -> float:
        return min(LARGEST_SHOCK, LARGEST_LOG_SHOCK / self.unit if self.is_log else np.inf)

    def of(self, y: np.ndarray) -> np.ndarray:
        y = y.clip(self.floor) if self.has_zeros else y
        return ((np.log(y + self.floor) if self.is_log else y) - self.centre) / self.unit

    def log_jacobian(self, y: np.ndarray) -> float:
        """Which makes the densities of the values on two scales comparable."""
        y = y[(y > 0) if self.has_zeros else ~np.isnan(y)]
        logs = np.log(y + self.floor).sum() if self.is_log else 0.0
        return float(-logs - len(y) * math.log(self.unit))

    def back(self, scaled: np.ndarray) -> np.ndarray:
        """From (steps, draws)."""
        y = self.centre + self.unit * scaled
        if self.is_log:
            # Past both the largest value so far and the step's median, the exponential goes on as
            # its quadratic. Its few wildest draws would otherwise rule the mean.
            knee = np.median(y, axis=1, keepdims=True).clip(math.log(self.largest), 300)
            beyond = (y - knee).clip(0)
            y = np.exp((y - beyond).clip(-700)) * (1 + beyond + beyond**2 / 2) - self.floor
        if self.has_zeros:
            y = np.where(y > self.floor, y, 0.0)
        elif self.least and not self.is_log:
            y = y.clip(ALL_BUT_ZERO * self.least)
        return y.round() + 0 if self.is_whole else y

    def _standardised(self, values: np.ndarray, lag: int) -> "Scale":
        """The unit is the sd of a change over a step, or over a cycle if that is less."""
        seen = values[~np.isnan(values)]
        over_a_cycle = np.abs(values[lag:] - values[:-lag])
        over_a_cycle = over_a_cycle[~np.isnan(over_a_cycle)]
        sizes = [_usual(np.abs(np.diff(seen)))]
        if len(over_a_cycle) >= 4:
            sizes.append(max(_usual(over_a_cycle), sizes[0] / 100))
        unit = min(sizes) * math.sqrt(math.pi / 2)
        return replace(self, centre=float(seen[:FIRST_VALUES].mean()), unit=float(unit))


def _usual(sizes: np.ndarray) -> float:
    """Their mean, to which a wild one adds little."""
    return float(sizes.clip(max=2 * np.quantile(sizes, 0.9)).mean() or sizes.mean())
