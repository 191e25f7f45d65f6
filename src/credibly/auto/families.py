"""The kinds of target that Auto recognises, and its choice among the families that suit one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from credibly.assess.scores import sum_and_error
from credibly.auto.stacking import BEYOND_CHANCE
from credibly.model.families.support import COUNTS

SMALL_COUNT = 20  # if most counts are larger, that they are whole numbers hardly matters
PILED = 0.02  # the share of zeros from which they are a pile of their own
LEAST_SPREAD = 0.15  # an sd below this share of the way to a bound keeps clear of that bound
ONE_ROW = 5.0  # the most that it counts for. A wild gain would swell its standard error as much.
MEAN_OFF = 0.1  # a good log score does not excuse predictions whose total is off by more


class FamilyChoice(NamedTuple):
    family: str = "gaussian"
    zeros: str | None = None

    @property
    def title(self) -> str:
        return f"{self.family} with a hurdle at 0" if self.zeros else self.family


class TargetKind(NamedTuple):
    holds: str  # completes "The target holds …"
    likelihoods: tuple[FamilyChoice, ...]  # a later one must be clearly better than those before

    @property
    def is_counted(self) -> bool:
        """Whether every likelihood is to give probabilities of whole numbers."""
        return self.likelihoods[0].family == "negative_binomial"


class FamilyTrial(NamedTuple):
    """How a likelihood predicted each of the held-out rows."""

    log_scores: np.ndarray
    means: np.ndarray


def kind_of_target(y: np.ndarray, weights: np.ndarray) -> TargetKind | None:
    """None for any other numbers."""
    mean = np.average(y, weights=weights)
    sd = np.average((y - mean) ** 2, weights=weights) ** 0.5
    if y.min() < 0 or len(np.unique(y)) < 3:
        return None
    zeros, typical = weights[y == 0].sum(), np.median(y[y > 0])
    piled = zeros >= max(3, PILED * weights.sum())
    if COUNTS.contains(y).all() and typical <= (5 * SMALL_COUNT if zeros else SMALL_COUNT):
        hurdle = [FamilyChoice("negative_binomial", "hurdle")] if piled else []
        return TargetKind("counts", (FamilyChoice("negative_binomial"), *hurdle, FamilyChoice()))
    holds, shares = ("shares", ["beta"]) if y.max() < 1 else ("amounts", [])
    families = [*shares, "gamma", "lognormal"]
    if piled:
        hurdles = tuple(FamilyChoice(family, "hurdle") for family in families)
        return TargetKind(f"{holds}, {zeros / weights.sum():.0%} of them 0", hurdles)
    if zeros or sd < LEAST_SPREAD * (min(mean, 1 - mean) if shares else mean):
        return None
    return TargetKind(holds, (FamilyChoice(), *map(FamilyChoice, families)))


def chosen_likelihood(
    kind: TargetKind,
    tried: Callable[[FamilyChoice], FamilyTrial | None],
    y: np.ndarray,
    weights: np.ndarray,
) -> tuple[FamilyChoice, list[str]]:
    """And a note. `y` and `weights` are those of the rows that `tried` predicts, if it can."""
    trials = {option: trial for option in kind.likelihoods if (trial := tried(option))}
    if not trials:
        return FamilyChoice(), []

    # What all of them miss by is the luck of these rows, and counts against none.
    shared = min(abs(weights @ (trial.means - y)) for trial in trials.values())

    def keeps_the_mean(trial: FamilyTrial) -> bool:
        excess, error = sum_and_error(trial.means - y, weights)
        return bool(abs(excess) <= max(shared + MEAN_OFF * (weights @ y), error))

    best, *others = [option for option in trials if keeps_the_mean(trials[option])]
    for option in others:
        gains = (trials[option].log_scores - trials[best].log_scores).clip(-ONE_ROW, ONE_ROW)
        gain, error = sum_and_error(gains, weights)
        best = option if gain > max(2 * error, BEYOND_CHANCE) else best
    scores = ", ".join(
        f"{option.title} {np.average(trial.log_scores, weights=weights):.3f}"
        + ("" if keeps_the_mean(trial) else " (whose mean is off)")
        for option, trial in trials.items()
    )
    return best, [
        f"The target holds {kind.holds}, and the family is {best.title}. Linear models gave "
        f"held-out rows these log scores: {scores}. To choose for yourself, give family (--family)."
    ]
