"""Whether a model's stated uncertainty matches what happens on new rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betainc, ndtr

from credibly.assess.scores import Baseline, Scored, score, sum_and_error
from credibly.assess.segments import FEWEST, TOO_FEW, segment_problems, support_problems
from credibly.assess.survival import FollowUp
from credibly.assess.training_rows import are_training_rows
from credibly.posterior.fit import Fit, Fitted
from credibly.posterior.pipelines import fit_through_steps, labelled_for
from credibly.storage.state import stored
from credibly.tables.training import Training
from credibly.words import counted, short

LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)
BINS, ROWS_A_SURVIVAL_BIN = 10, 80
KEPT_ROWS = 100_000
RARE = 0.002  # a miss must be this unlikely under a right model before it is called a problem
GROSS = 1.75  # times the baseline's error
STRETCHES = 6
SEEN = (
    "These are the rows that the model was fitted on, so the scores flatter it. Check it on new "
    "rows."
)


@stored("check", _scores="scores", _coverage="coverage", _reliability="reliability")
@dataclass(frozen=True, repr=False)
class Check:
    """How well a model predicted some rows, beside a baseline that ignores the inputs.

    Attributes:
        rows: How many rows were predicted.
        pit: The predictive distribution function at each row's target; uniform for a right
            model. It is empty for classes.
        gain: The mean log score above the baseline's.
        gain_error: Its standard error.
        problems: What is wrong, in sentences with a remedy.
        unchecked: What there were too few rows to tell.
    """

    rows: int
    pit: np.ndarray
    gain: float
    gain_error: float
    problems: tuple[str, ...]
    _scores: dict[str, tuple[float, float]]
    _coverage: np.ndarray
    _reliability: np.ndarray
    unchecked: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        """Whether no problem was found."""
        return not self.problems

    @property
    def scores(self) -> pd.DataFrame:
        """For the `model` and the `baseline`: `log_score`, `crps` and `rmse`; for classes,
        `log_loss`, `brier` and `accuracy`. If rows are censored, `concordance` stands in for `crps`
        and `rmse`, which are NaN."""
        return pd.DataFrame.from_dict(self._scores, "index", columns=["model", "baseline"])

    @property
    def coverage(self) -> pd.DataFrame:
        """The share of rows inside the interval of each level. It is empty for classes."""
        index = pd.Index(self._coverage[:, 0], name="level")
        return pd.DataFrame(self._coverage[:, 1:], index, ["model", "baseline"])

    @property
    def reliability(self) -> pd.DataFrame:
        """For classes, in bins of the stated probability: `predicted`, `observed` and `rows`.

        The probability is that of the second of two classes, or of the likeliest of more. For a
        time until an event it is that of lasting until the horizon, beside Kaplan–Meier's.
        """
        return pd.DataFrame(self._reliability, columns=["predicted", "observed", "rows"])

    def __repr__(self) -> str:
        each = (table for table in (self.scores, self.coverage, self.reliability) if len(table))
        tables = [table.to_string(float_format="{:.4g}".format) for table in each]
        return "\n\n".join(
            [f"Check on {self.rows:,} rows", *tables, *self.problems, *self.unchecked]
        )


def check(model: Fitted, X: Any, y: Any = None, sample_weight: Any = None) -> Check:
    """Calibration and scores on the rows X and y, which the model should not have seen."""
    fit = fit_through_steps(model)
    data = fit.with_targets(labelled_for(model, X, y, sample_weight))
    result = check_of(*scored_by(fit, data), are_independent=not fit.encoding.drifting)
    if fit.posterior.guessed and (ruled_out := data.y[~fit.family.support.contains(data.y)]).size:
        result = with_problem(
            result,
            f"The family that was chosen, {fit.family.name}, rules out "
            f"{counted(len(ruled_out), 'target')} here, such as {ruled_out[0]:g}, so each got a "
            "low score. If they are right, fit again with them among the rows, or give family.",
        )
    return with_problem(result, SEEN) if are_training_rows(fit, data) else result


def with_problem(check: Check, problem: str) -> Check:
    return replace(check, problems=(*check.problems, problem))


def scored_by(fit: Fit, data: Training) -> tuple[Scored, Scored]:
    """The scores of the model and of its baseline."""
    baseline = Baseline.of(fit, data)
    return score(fit.posterior, data, fit.spec.n_jobs), score(baseline, data, fit.spec.n_jobs)


def check_of(model: Scored, baseline: Scored, are_independent: bool = True) -> Check:
    """Errors that are alike within a period or a group make patterns by chance, so only among
    independent rows is one taken for a fault of the model."""
    both, rows = (model, baseline), float(model.weights.sum())
    gain, error = sum_and_error(model.log_density - baseline.log_density, model.weights)
    coverage, reliability = np.empty((0, 3)), np.empty((0, 3))
    if model.mean.ndim == 2:
        figures = [_class_figures(scored) for scored in both]
        reliability, problems = _reliability(model)
    else:
        figures = [_number_figures(scored) for scored in both]
        coverage = np.array([[q, *(_covered(scored, q) for scored in both)] for q in LEVELS])
        problems = _coverage_problems(
            _covered(model, 0.9), rows / (1 if are_independent else _design_effect(model))
        )
        if model.censored.any():
            figures[0]["concordance"] = _follow_up(model).concordance(model.mean)
            figures[1]["concordance"] = 0.5
        if not np.isnan(model.lasting).any():
            reliability, more = _at_the_horizon(model)
            problems += more
    problems = _worse_than_baseline(model, baseline, gain < -3 * error) + problems
    # Beside any other problem, segments would only say the same of each.
    problems += support_problems(model)
    if are_independent and not problems:
        problems = segment_problems(model)
    unchecked = (TOO_FEW,) if rows < 4 * FEWEST else ()
    pit = model.pit[~np.isnan(model.pit)][:KEPT_ROWS]
    scores = {name: (figures[0][name], figures[1][name]) for name in figures[0]}
    return Check(
        len(model.y),
        pit,
        gain / rows,
        error / rows,
        tuple(problems),
        scores,
        coverage,
        reliability,
        unchecked,
    )


def _worse_than_baseline(model: Scored, baseline: Scored, in_log_score: bool) -> list[str]:
    """The log score forgives a wild prediction that comes with a wide interval."""
    text = "The model predicts these rows worse than a baseline that ignores the inputs{}. {}"
    remedy = "Check that they are like the training rows, or try another model."
    if in_log_score:
        return [text.format("", remedy)]
    if model.mean.ndim == 2:
        return []
    losses = {"RMSE": [scored.errors**2 for scored in (model, baseline)]}
    for name, (ours, theirs) in (losses | {"CRPS": [model.crps, baseline.crps]}).items():
        excess, error = sum_and_error(ours - theirs, model.weights)
        sizes = [model.average(loss) ** (0.5 if name == "RMSE" else 1) for loss in (ours, theirs)]
        # A few wild rows are never significant, so a gross loss needs no test.
        if sizes[0] > (1.05 if excess > 3 * error else GROSS) * sizes[1]:
            remedy = f"Look for mistyped cells. {remedy}" if excess < 3 * error else remedy
            return [text.format(f": its {name} is {sizes[0]:.3g}, against {sizes[1]:.3g}", remedy)]
    return []


def _covered(scored: Scored, level: float) -> float:
    return scored.average(np.abs(scored.pit - 0.5) <= level / 2)


def _number_figures(scored: Scored) -> dict[str, float]:
    return {
        "log_score": scored.average(scored.log_density),
        "crps": scored.average(scored.crps),
        "rmse": scored.average(scored.errors**2) ** 0.5,
    }


def _follow_up(scored: Scored) -> FollowUp:
    return FollowUp(*scored.follow_up.T)._replace(weights=scored.weights)


def _at_the_horizon(scored: Scored) -> tuple[np.ndarray, list[str]]:
    """The stated chance to last until then, against Kaplan–Meier's, in bins of like size."""
    stated, ends, table, problems = scored.lasting[:, 0], scored.lasting[0, 1:], [], list[str]()
    bins = int(np.clip(len(stated) // ROWS_A_SURVIVAL_BIN, 1, BINS // 2))
    for rows in np.array_split(np.argsort(stated, kind="stable"), bins):
        (first, last), (_, error) = _follow_up(scored).take(rows).kaplan_meier(ends)
        if not first > 0 or np.isnan(last):
            continue
        said, came = np.average(stated[rows], weights=scored.weights[rows]), last / first
        table.append([said, came, scored.weights[rows].sum()])
        # Greenwood's error is too small where few are left.
        error = max(error / first, 1.5 * np.sqrt(said * (1 - said) / table[-1][2]), 1e-12)
        if abs(said - came) > 0.1 and 2 * bins * ndtr(-abs(said - came) / error) < RARE:
            problems.append(
                f"Of rows that were given {said:.0%} to last until {short(ends[1])}, {came:.0%} "
                "did. They may differ from the training rows, or need a more flexible model."
            )
    return np.reshape(table, (-1, 3)), problems[:1]


def _class_figures(scored: Scored) -> dict[str, float]:
    return {
        "log_loss": -scored.average(scored.log_density),
        "brier": scored.average(scored.crps),
        "accuracy": scored.average(scored.mean.argmax(axis=1) == scored.y),
    }


def _design_effect(scored: Scored) -> float:
    """How many rows tell as much of the coverage as one independent row, by a few stretches."""
    inside = np.abs(scored.pit[~np.isnan(scored.pit)] - 0.5) <= 0.45
    if len(inside) < 2 * STRETCHES:
        return 1.0
    means = [stretch.mean() for stretch in np.array_split(inside, STRETCHES)]
    return max(1.0, float(np.var(means, ddof=1)) * len(inside) / STRETCHES / 0.09)


def _coverage_problems(covered: float, rows: float) -> list[str]:
    inside = covered * rows
    if covered < 0.86 and betainc(rows - inside, inside + 1, 0.1) < RARE:
        return [
            f"The 90% intervals hold only {covered:.0%} of these rows, so they are too narrow. "
            "The rows may differ from the training rows, or need a more flexible model."
        ]
    return []


def _reliability(scored: Scored) -> tuple[np.ndarray, list[str]]:
    likeliest, weights = scored.mean.argmax(axis=1), scored.weights
    sure, right = scored.mean.max(axis=1), likeliest == scored.y
    stated, came = (
        (scored.mean[:, 1], scored.y == 1) if scored.mean.shape[1] == 2 else (sure, right)
    )
    bins = np.minimum((stated * BINS).astype(int), BINS - 1)
    rows = np.bincount(bins, weights)
    sums = [np.bincount(bins, weights * values)[rows > 0] for values in (stated, came)]
    table = np.column_stack([*(total / rows[rows > 0] for total in sums), rows[rows > 0]])
    excess, variance = (sure - right) @ weights, (sure * (1 - sure)) @ weights
    if excess < 0.04 * weights.sum() or ndtr(-excess / np.sqrt(variance + 0.25)) > RARE:
        return table, []
    return table, [
        f"The model is too sure: it gave its choices {scored.average(sure):.0%} on average, and "
        f"{scored.average(right):.0%} were right. The rows may differ from the training rows."
    ]
