"""The one meaning of "effect": how the expected target differs when a column changes, averaged
over rows. The terminal, the report and the plots all take it from here."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise, product
from typing import Any

import numpy as np
import pandas as pd

from credibly.errors import DataError, EffectWarning
from credibly.posterior.annotated import Annotated
from credibly.posterior.blocks import tails
from credibly.posterior.correction import Sandwich
from credibly.posterior.fit import Fit, Fitted
from credibly.posterior.mixtures import Mixture
from credibly.posterior.steps import fit_to_ask
from credibly.questions.averages import described
from credibly.questions.contrasts import (
    Contrast,
    Varied,
    column_named,
    contrasts_of,
    in_a_round_step,
    value_for,
    value_text,
    varied_column,
    varies,
)
from credibly.questions.extrapolation import Support
from credibly.questions.population import Population
from credibly.questions.scenarios import size_column
from credibly.questions.segments import by_names, segments_of, why_alike
from credibly.runtime import progress
from credibly.tables.frames import Inputs, as_inputs
from credibly.tables.pairing import collected
from credibly.tables.weights import row_weights
from credibly.words import cell_text, counted, listed, require_choice, short

FIGURES = ["before", "after", "mean", "median", "sd", "lower", "upper", "p_positive"]
NO_PART = "By the form of the model, and not by the data, {!r} leaves the expected target as it is."
FINER = 32  # how much smaller each nudge is, by which a slope is taken again
MANY_LEVELS, ROWS_A_LEVEL, FEWEST_ROWS = 60, 10, 60
WEIGHTS_MATTER = 0.1  # how much the rows' effects must differ, in sds of their average
AS_ASKED = "These are the model's own figures. They trust its prior, its family and its noise."
ALIASED = (
    "The figure for {!r} is the model's own and no finding, since it rests on the prior: the rows "
    "can't tell it from other columns."
)
SMALL_SEGMENT = "In a segment with few rows, the figure for {!r} is the model's own and no finding."
PAST_FOLLOW_UP = 1.35  # times the default horizon, which was rounded down by as much at most


def effects(
    model: Fitted,
    X: Any,
    of: Any = None,
    *,
    by: Any = None,
    at: Mapping[Any, Any] | None = None,
    step: Any = None,
    between: tuple[Any, Any] | None = None,
    ratio: bool = False,
    level: float = 0.9,
    sample_weight: Any = None,
    corrected: bool = True,
    groups: str = "population",
    until: float | None = None,
    measure: str = "time",
) -> pd.DataFrame:
    """How the expected target, or a probability, differs when one column changes.

    Each row of X is predicted with and without the change, under the same posterior draws, and
    the differences are averaged. A category's levels are compared with the formula's reference,
    or else with the commonest, and a column of two values the higher with the lower. Whole numbers
    take a step of 1, and other numbers give their slope.
    Cautions on the model and on the question are raised as one `EffectWarning`.

    Args:
        model: A fitted estimator, or a Pipeline that ends in one.
        X: The rows to average over.
        of: A column, or a list of them. Left out, all that the model uses, but for groupings.
        by: A column of X, or a list of them, within whose values to average. The model must let
            the effect differ by it.
        at: Values that other columns are given first, as in `{"age": 40}`.
        step: Compare x + step with x, in place of the slope. For dates, in days.
        between: Set the column to the second of two values, against the first.
        ratio: Divide the two average predictions, and do not subtract them.
        level: The probability inside each interval.
        sample_weight: How much each row counts, or the name of a column that says so. Left out,
            the fit's own column of weights, if X has it.
        corrected: Correct the model's figure by its residuals, so that it stays right where the
            prior, the family or the noise is wrong. `attrs["corrected"]` says whether it was.
        groups: "population" for such groups in general, or "seen" for those in X.
        until: For a time until an event, the horizon; left out, a round time near the end of
            follow-up. Under a family other than "cox", `np.inf` asks for the whole mean.
        measure: "time" for the restricted mean time within it, or "survival" for the chance to
            last until then.

    Returns:
        A row for each contrast: `column`, `contrast`, then `by` and `class` where they apply, the
        two average predictions `before` and `after`, and the effect's `mean`, `median`, `sd`,
        `lower`, `upper` and `p_positive`: the probability that it is above 0, or a ratio above 1.
        A ratio's mean is geometric.
    """
    X, _, weights = collected(X, None, sample_weight)
    fit = fit_to_ask(model, inputs := as_inputs(X))
    given = by, at or {}, ratio, level, weights, corrected, groups
    question = Question(fit, inputs, *given, until, measure)
    contrasts = question.answerable(question.contrasts(of, step, between), of is not None)
    answer = question.answer(contrasts)
    diagnostics, family = fit.outcome.diagnostics, question.fit.family
    cautions = raised([*(own.text for own in diagnostics.on_effects), *answer.cautions])
    settings = [
        f"{c.name} = {value_text(c, question.settings[c.name])}"
        for c in fit.encoding.columns
        if c.name in question.settings
    ]
    notes = [f"Every row is given {', '.join(settings)}."] * bool(settings) + list(answer.notes)
    if (size := size_column(fit.encoding)) and size.name not in question.settings and not ratio:
        notes.append(
            f"These are counts at each row's own {size.name!r}. For rates, set that to 1 with at "
            "(--at)."
        )
    unchecked = [text for text in diagnostics.unchecked if text not in notes]
    said = {"notes": notes, "cautions": cautions, "unchecked": unchecked}
    return Annotated.of(
        answer.table,
        level=level,
        ratio=ratio,
        corrected=all(answer.corrected),
        **({"until": family.horizon.until, "measure": measure} if family.is_restricted else {}),
        **{key: list(own) for key, own in said.items()},
    )


def raised(cautions: list[str]) -> list[str]:
    """As one warning, to whoever called the caller."""
    if cautions:
        warnings.warn(" ".join(cautions), EffectWarning, stacklevel=3)
    return cautions


@dataclass
class Answer:
    """Each sentence is a key, with the column that it concerns."""

    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    notes: dict[str, str] = field(default_factory=dict)
    cautions: dict[str, str] = field(default_factory=dict)
    corrected: list[bool] = field(default_factory=list)  # of each of the table's rows


class Question:
    """The rows and settings under which contrasts are made. The arguments are `effects`' own."""

    def __init__(
        self,
        fit: Fit,
        inputs: Inputs,
        by: Any = None,
        at: Mapping[Any, Any] | None = None,
        ratio: bool = False,
        level: float = 0.9,
        weights: Any = None,
        corrected: bool = True,
        groups: str = "population",
        until: float | None = None,
        measure: str = "time",
    ) -> None:
        tails(level)
        self.follow_up, fit = fit.family.horizon, fit.within(until, measure)
        require_choice("groups", groups, ("population", "seen"))
        self.ratio, self.level, self.corrected = ratio, level, corrected
        self.by, self.settings = (
            by_names(inputs, _several(by)),
            _settings(fit, {} if at is None else at),
        )
        if weights is None and fit.target.weighting.column in inputs.names:
            weights = fit.target.weighting.column
        # The training rows of a weighted fit, it seems, and without their weights.
        self.lacks_weights = weights is None and fit.target.weighted and len(inputs) == fit.rows
        given = row_weights(weights, inputs), self.settings, corrected, groups == "seen", self.by
        self.population = Population(fit, inputs, *given)
        self.fit = self.population.fit
        self.segments = segments_of(self.population, inputs, self.by)

    def contrasts(self, of: Any = None, step: Any = None, between: Any = None) -> list[Contrast]:
        encoding = self.fit.encoding
        columns: list[Any] = [varied_column(encoding, key) for key in _several(of)]
        if of is None:
            columns = [c for c in default_columns(self.fit) if c.name not in self.settings]
        if between is not None and (step is not None or len(columns) != 1):
            raise DataError("between needs the one column `of` (--of), and no step.")
        if fixed := [column.name for column in columns if column.name in self.settings]:
            raise DataError(f"{listed(fixed)} can't both change and be fixed by at (--at).")
        rows = self.population.seen
        levels = self.fit.leader[1].posterior.reference_levels()
        found = [
            own
            for c in columns
            for own in contrasts_of(encoding, rows, c, levels.get(c.name), step, between)
        ]
        if step is not None and all(contrast.values for contrast in found):
            raise DataError(
                f"step is for numbers, and {listed([c.name for c in columns])} has levels. "
                "To choose two of them, use between (--between)."
            )
        if self.fit.has_steps:  # which may refuse a value that they never saw
            found = [replace(own, inside=own.is_default) for own in found]
        drifting = self.fit.posterior.drifting()
        found = [
            in_a_round_step(own, encoding, rows)
            if own.is_slope and own.column.name in drifting
            else own
            for own in found
        ]
        may_bend = self.fit.posterior.has_coefficients or self.fit.has_steps
        return [
            self._settled(own) if own.is_slope and may_bend and not own.centred else own
            for own in found
        ]

    def answerable(self, contrasts: list[Contrast], are_named: bool) -> list[Contrast]:
        """Those that the model can tell apart in the segments. If they are named, that is all."""
        refusals = {
            c.column.name: why_alike(self.population, c.column.name, self.by) for c in contrasts
        }
        refused = [refusal for refusal in refusals.values() if refusal]
        others = [name for name, refusal in refusals.items() if not refusal and name not in self.by]
        if refused and (are_named or not others):
            raise refused[0]
        contrasts = [contrast for contrast in contrasts if not refusals[contrast.column.name]]
        for contrast in contrasts if self.lacks_weights else ():
            known = contrast.applies(self.fit.encoding, self.population.rows)
            changes = self.population.changes(contrast, np.flatnonzero(known))
            if (
                changes.mean(axis=2).std(axis=0) > WEIGHTS_MATTER * changes.mean(axis=0).std(axis=1)
            ).any() and changes.shape[2] > 1:
                raise DataError(
                    f"The fit had weights, and the effect of {contrast.column.name!r} "
                    "differs between rows. Pass sample_weight here too, or 1 to count rows alike."
                )
        return contrasts

    def _settled(self, slope: Contrast) -> Contrast:
        """A formula's functions can bend within the nudge, as log does near 0. One that never
        straightens, as sqrt at 0, has no slope. Nor has a Pipeline's step that makes bins."""
        if slope.applies(self.fit.encoding, self.population.rows).any():
            nudges = [replace(slope, step=slope.step / FINER**k) for k in range(4)]
            sizes = map(self.population.rough_slope, nudges)
            ratios = []
            for nudge, (size, finer) in zip(nudges, pairwise(sizes), strict=False):
                if self.fit.has_steps and not (size and finer):
                    return in_a_round_step(slope, self.fit.encoding, self.population.rows)
                if abs(finer - size) <= 0.01 * size:
                    return nudge
                ratios.append(finer / max(size, 1e-300))
            if min(ratios) > 2:  # and not just rounding
                return in_a_round_step(slope, self.fit.encoding, self.population.rows)
        return slope

    def answer(self, contrasts: Sequence[Contrast]) -> Answer:
        answer, records = Answer(), list[dict[str, Any]]()
        answer.cautions |= dict.fromkeys(self.cautions, "")
        if (family := self.fit.family).is_restricted:
            answer.notes[
                f"The figures are of {family.horizon.in_words(repr(self.fit.target.name))}."
            ] = ""
        levels = Counter(contrast.column.name for contrast in contrasts)
        for done, contrast in enumerate(contrasts):
            progress("Measuring effects", done / len(contrasts))
            name, known = contrast.column.name, self._known(contrast, answer)
            if levels[name] > MANY_LEVELS:
                known = known & self._enough_rows(levels[name])
            else:
                for caution in self._support.of_contrast(contrast, self.population.rows, known):
                    answer.cautions[caution] = name
            for value, members, sandwich in self.segments:
                if len(members := members[known[members]]):
                    figures = self._of_segment(contrast, members, sandwich, answer)
                    names = {"column": name, "contrast": contrast.label, "by": value}
                    for index, outcome in enumerate(self.population.outcomes):
                        own = {figure: values[index] for figure, values in figures.items()}
                        records.append(names | {"class": outcome} | own)
        applies = {"by": bool(self.by), "class": self.fit.target.classes is not None}
        labels = ["column", "contrast", *filter(applies.__getitem__, applies)]
        answer.table = pd.DataFrame(records, columns=labels + FIGURES)
        answer.corrected = [bool(record["corrected"]) for record in records]
        return answer

    def curve(self, column: Varied, values: Sequence[Any]) -> pd.DataFrame:
        """The average prediction with the column at each of the `values`, in each segment."""
        tables = []
        for (segment, members, sandwich), value in product(self.segments, values):
            contrast = Contrast(column, "", (value, value))
            (draws,) = self.population.averages(contrast, members, sandwich, sides=[0]).draws
            labels = {"by": cell_text(segment), "value": value, "class": self.population.outcomes}
            tables.append(pd.DataFrame(labels | described(draws, self.level)))
        return pd.concat(tables, ignore_index=True)

    def _of_segment(
        self, contrast: Contrast, members: np.ndarray, sandwich: Sandwich | None, answer: Answer
    ) -> dict[str, np.ndarray]:
        """The figures, each (outcomes,). What there is to say of them goes in the `answer`."""
        population, name = self.population, contrast.column.name
        draws, meats = population.averages(contrast, members, sandwich, ratio=self.ratio)
        figures = self._figures(contrast, draws)
        has_no_part = not (figures["mean"] != self.ratio).any() and not (figures["sd"] > 0).any()
        if has_no_part:
            figures["p_positive"] *= np.nan
            answer.notes[NO_PART.format(name)] = name
        elif meats is not None:
            answer.notes |= {meat.sentence: "" for meat in meats if meat.kind != "rows"}
        else:
            if not self.ratio and (exact := population.exact(contrast, members)):
                figures |= _exact_figures(exact, self.level) if figures["sd"][0] else {}
            if not self.corrected:
                answer.notes[AS_ASKED] = ""
            elif population.correction is None:
                answer.notes[population.fit.outcome.uncorrected] = ""
            else:
                answer.notes[(ALIASED if sandwich else SMALL_SEGMENT).format(name)] = name
        return figures | {"corrected": np.full(draws.shape[1], meats is not None or has_no_part)}

    def _enough_rows(self, levels: int) -> np.ndarray:
        """A mask. A level has so few rows that its effect gains nothing by an average over all."""
        count = len(self.population.rows)
        if self.by:
            return np.ones(count, bool)
        chosen = np.random.default_rng(0).permutation(np.flatnonzero(self.population.weights))
        return np.isin(np.arange(count), chosen[: max(ROWS_A_LEVEL * count // levels, FEWEST_ROWS)])

    @property
    def cautions(self) -> list[str]:
        """On the settings, whatever is contrasted."""
        found = (
            self._support.of_settings(self.settings, self.population.rows) if self.settings else []
        )
        if self.follow_up and self.fit.family.horizon.until > PAST_FOLLOW_UP * self.follow_up.until:
            found.append(
                f"Few rows were followed much past {short(self.follow_up.until)}, so these figures "
                "rest on the model's guess of later times."
            )
        return found

    @cached_property
    def _support(self) -> Support:
        return Support(self.fit, self.population.seen)

    def _known(self, contrast: Contrast, answer: Answer) -> np.ndarray:
        name, known = (
            contrast.column.name,
            contrast.applies(self.fit.encoding, self.population.rows),
        )
        if not known.any():
            raise DataError(
                f"{name!r} is missing in every row. Give values by between (--between)."
            )
        if not known.all():
            which = f"stay within its range at {contrast.label}" if contrast.inside else "have it"
            over = counted(int(known.sum()), "row")
            answer.notes[f"The effect of {name!r} is averaged over the {over} that {which}."] = name
        return known

    def _figures(self, contrast: Contrast, averages: np.ndarray) -> dict[str, np.ndarray]:
        """Each is (outcomes,), from the (2, outcomes, draws) averages before and after."""
        before, after = averages
        if self.ratio and not np.all(np.abs(np.sign(averages).mean(axis=(0, 2))) == 1):
            raise DataError(
                f"The average prediction may be zero, or on either side of it, so a ratio for "
                f"{contrast.column.name!r} means nothing. Ask for the difference."
            )
        with np.errstate(over="ignore"):
            linear = (np.log(after / before) if self.ratio else after - before) / contrast.per
            change = np.exp(linear) if self.ratio else linear
            figures = described(change, self.level) | {"median": np.median(change, axis=-1)}
            if self.ratio:  # a plain mean would rest on the few draws with a tiny denominator
                figures["mean"] = np.exp(linear.mean(axis=-1))
        levels = {"before": before.mean(axis=-1), "after": after.mean(axis=-1)}
        if contrast.is_slope:  # one unit further along it
            levels["after"] = (np.multiply if self.ratio else np.add)(
                levels["before"], figures["mean"]
            )
        above = np.where(np.isnan(figures["sd"]), np.nan, np.mean(linear > 0, axis=-1))
        return {**levels, **figures, "p_positive": above}


def _exact_figures(effect: Mixture, level: float) -> dict[str, np.ndarray]:
    """So that an effect that is a coefficient has the same interval as in the summary."""
    lower, upper = (effect.quantile(np.full(1, tail)) for tail in tails(level))
    sd, above = np.sqrt(effect.model_variance()), 1 - effect.cdf(np.zeros(1))
    figures = {"mean": effect.mean(), "median": effect.quantile(np.full(1, 0.5)), "sd": sd}
    return figures | {"lower": lower, "upper": upper, "p_positive": above}


def default_columns(fit: Fit) -> list[Varied]:
    varied = (c for c in fit.encoding.columns if isinstance(c, Varied) and varies(c) and c.features)
    ordering = fit.posterior.ordering()
    return [column for column in varied if column.name not in ordering]


def _several(keys: Any) -> list[Any]:
    if isinstance(keys, pd.Series):
        raise DataError("Give the name of a column of X, and not its values.")
    return [] if keys is None else list(keys) if pd.api.types.is_list_like(keys) else [keys]


def _settings(fit: Fit, at: Mapping[Any, Any]) -> dict[str, Any]:
    if not isinstance(at, Mapping):
        raise DataError(f'at must map columns to values, as in {{"age": 40}}; got {at!r}.')
    levels = fit.leader[1].posterior.reference_levels()
    columns = [(column_named(fit.encoding, key), value) for key, value in at.items()]
    return {c.name: value_for(c, value, levels.get(c.name)) for c, value in columns}
