"""A question about effects: its rows, settings and segments, and the figures of its contrasts."""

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
from credibly.posterior.correction import Meat, Sandwich
from credibly.posterior.fit import Fit
from credibly.posterior.mixtures import Mixture
from credibly.questions.averages import described
from credibly.questions.contrasts import (
    Contrast,
    Varied,
    across_steps,
    column_named,
    contrasts_of,
    in_a_round_step,
    value_for,
    value_text,
    varied_column,
    varies,
)
from credibly.questions.extrapolation import Overlap
from credibly.questions.population import Population
from credibly.questions.scenarios import size_column
from credibly.questions.segments import by_names, segments_of, why_alike
from credibly.runtime import progress
from credibly.tables.frames import Inputs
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


def raised(cautions: list[str], depth: int = 3) -> list[str]:
    """As one warning, to whoever called the caller."""
    if cautions:
        warnings.warn(" ".join(cautions), EffectWarning, stacklevel=depth)
    return cautions


@dataclass
class Answer:
    """Each sentence is a key, with the column that it concerns."""

    table: pd.DataFrame = field(default_factory=pd.DataFrame)
    notes: dict[str, str] = field(default_factory=dict)
    cautions: dict[str, str] = field(default_factory=dict)
    corrected: list[bool] = field(default_factory=list)  # of each of the table's rows
    draws: list[np.ndarray] = field(default_factory=list)  # likewise

    def add(self, draws: np.ndarray, is_corrected: bool) -> None:
        """(rows, draws)."""
        self.draws += list(draws)
        self.corrected += [is_corrected] * len(draws)

    @property
    def joint_draws(self) -> np.ndarray:
        """(draws, rows). The model's own are repeated, to line up with corrected ones."""
        size = max(map(len, self.draws), default=0)
        lined_up = [draws[np.arange(size) * len(draws) // size] for draws in self.draws]
        return np.reshape(lined_up, (len(lined_up), size)).T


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
        self._diagnostics = fit.outcome.diagnostics
        if fit.amended and not corrected:
            fit = replace(fit, amended=None)
        self.follow_up, fit = fit.family.horizon, fit.within(until, measure)
        require_choice("groups", groups, ("population", "seen"))
        self.ratio, self.level, self.corrected = ratio, level, corrected
        self.by, self.settings = (
            by_names(inputs, several(by)),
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

    def contrasts(
        self, of: Any = None, step: Any = None, between: Any = None, pairs: bool = False
    ) -> list[Contrast]:
        encoding = self.fit.encoding
        columns: list[Any] = [varied_column(encoding, key) for key in several(of)]
        if of is None:
            columns = [c for c in default_columns(self.fit) if c.name not in self.settings]
        if between is not None and (step is not None or len(columns) != 1):
            raise DataError("between needs the one column `of` (--of), and no step.")
        if fixed := [column.name for column in columns if column.name in self.settings]:
            raise DataError(f"{listed(fixed)} can't both change and be fixed by at (--at).")
        rows = self.population.seen
        levels = self.fit.leader[1].posterior.reference_levels()
        contrasts = [
            contrast
            for c in columns
            for contrast in contrasts_of(
                encoding, rows, c, levels.get(c.name), step, between, pairs
            )
        ]
        if step is not None and all(contrast.values for contrast in contrasts):
            raise DataError(
                f"step is for numbers, and {listed([c.name for c in columns])} has levels. "
                "To choose two of them, use between (--between)."
            )
        if self.fit.has_steps:  # which may refuse a value that they never saw
            contrasts = [replace(contrast, inside=contrast.is_default) for contrast in contrasts]
        drifting = self.fit.posterior.drifting()
        contrasts = [
            in_a_round_step(contrast, encoding, rows)
            if contrast.is_slope and contrast.column.name in drifting
            else contrast
            for contrast in contrasts
        ]
        if any(part.posterior.is_stepwise for _, part in self.fit.parts):
            contrasts = [
                across_steps(contrast, encoding, rows) if contrast.is_slope else contrast
                for contrast in contrasts
            ]
        may_bend = self.fit.posterior.has_coefficients or self.fit.has_steps
        return [
            self._settled(contrast)
            if contrast.is_slope and may_bend and not contrast.centred
            else contrast
            for contrast in contrasts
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
        self.require_weights(contrasts)
        return contrasts

    def require_weights(self, contrasts: Sequence[Contrast]) -> None:
        for contrast in contrasts if self.lacks_weights else ():
            known = contrast.applies(self.fit.encoding, self.population.rows)
            changes = self.population.changes(contrast, np.flatnonzero(known))
            between_rows, doubt = changes.mean(axis=2).std(axis=0), changes.mean(axis=0).std(axis=1)
            if (between_rows > WEIGHTS_MATTER * doubt).any() and changes.shape[2] > 1:
                what = f"effect of {contrast.column.name!r}" if contrast.column.name else "mean"
                raise DataError(
                    f"The fit had weights, and the {what} differs between rows. Pass sample_weight "
                    "here too, or 1 to count rows alike."
                )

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

    def answer(self, contrasts: Sequence[Contrast], margin: float | None = None) -> Answer:
        answer, records = self.blank_answer(), list[dict[str, Any]]()
        levels = Counter(contrast.column.name for contrast in contrasts)
        for done, contrast in enumerate(contrasts):
            progress("Measuring effects", done / len(contrasts))
            name, known = contrast.column.name, self._known(contrast, answer)
            if levels[name] > MANY_LEVELS:
                known = known & self._enough_rows(levels[name])
            else:
                self.caution(contrast, answer)
            for value, members, sandwich in self.segments:
                if len(members := members[known[members]]):
                    figures = self._of_segment(contrast, members, sandwich, answer, margin)
                    labels = {"column": name, "contrast": contrast.label, "by": value}
                    records += self.by_outcome(labels, figures)
        answer.table = pd.DataFrame(records, columns=["column", "contrast", *self.labels, *FIGURES])
        return answer

    def blank_answer(self) -> Answer:
        """With what there is to say whatever is compared."""
        answer = Answer(cautions=dict.fromkeys(self.cautions, ""))
        if (family := self.fit.family).is_restricted:
            what = family.horizon.in_words(repr(self.fit.target.name))
            answer.notes[f"The figures are of {what}."] = ""
        if correction := self.population.correction:
            answer.notes |= dict.fromkeys(correction.on_curves, "")
        return answer

    def published(self, answer: Answer) -> pd.DataFrame:
        """As a user gets it. The cautions are raised."""
        fit, diagnostics = self.fit, self._diagnostics
        cautions = raised(
            [*(caution.text for caution in diagnostics.on_effects), *answer.cautions], 4
        )
        settings = [
            f"{c.name} = {value_text(c, self.settings[c.name])}"
            for c in fit.encoding.columns
            if c.name in self.settings
        ]
        notes = [f"Every row is given {', '.join(settings)}."] if settings else []
        notes += answer.notes
        if (
            (size := size_column(fit.encoding))
            and size.name not in self.settings
            and not self.ratio
        ):
            notes.append(
                f"These are counts at each row's own {size.name!r}. For rates, set that to 1 with "
                "at (--at)."
            )
        horizon = fit.family.horizon if fit.family.is_restricted else None
        return Annotated.of(
            answer.table,
            level=self.level,
            ratio=self.ratio,
            corrected=all(answer.corrected),
            **({"until": horizon.until, "measure": horizon.measure} if horizon else {}),
            notes=notes,
            cautions=cautions,
            unchecked=[text for text in diagnostics.unchecked if text not in notes],
            draws=answer.joint_draws,
        )

    @property
    def labels(self) -> list[str]:
        """The columns that tell an answer's rows apart, beside what is compared."""
        applies = {"by": bool(self.by), "class": self.fit.target.classes is not None}
        return [name for name in applies if applies[name]]

    def by_outcome(
        self, labels: dict[str, Any], figures: dict[str, np.ndarray]
    ) -> list[dict[str, Any]]:
        return [
            labels | {"class": outcome} | {name: values[index] for name, values in figures.items()}
            for index, outcome in enumerate(self.population.outcomes)
        ]

    def caution(self, contrast: Contrast, answer: Answer) -> None:
        """If it goes beyond the data."""
        known = contrast.applies(self.fit.encoding, self.population.rows)
        for caution in self._overlap.of_contrast(contrast, self.population.rows, known):
            answer.cautions[caution] = contrast.column.name

    def note_the_correction(
        self, name: str, meats: Sequence[Meat] | None, sandwich: Sandwich | None, answer: Answer
    ) -> None:
        """What it allows for, or why the figure for the column `name` has none."""
        if meats is not None:
            answer.notes |= {meat.sentence: "" for meat in meats if meat.kind != "rows"}
        elif not self.corrected:
            answer.notes[AS_ASKED] = ""
        elif self.population.correction is None:
            answer.notes[self.fit.outcome.uncorrected] = ""
        else:
            answer.notes[(ALIASED if sandwich else SMALL_SEGMENT).format(name)] = name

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
        self,
        contrast: Contrast,
        members: np.ndarray,
        sandwich: Sandwich | None,
        answer: Answer,
        margin: float | None,
    ) -> dict[str, np.ndarray]:
        """The figures, each (outcomes,). Their draws, and any notes, go in the `answer`."""
        population, name = self.population, contrast.column.name
        averages, meats = population.averages(contrast, members, sandwich, ratio=self.ratio)
        draws = self._change(contrast, averages)
        before, after = averages.mean(axis=-1)
        figures = figures_of(draws, self.ratio, self.level, margin)
        if contrast.is_slope:  # one unit further along it
            after = (np.multiply if self.ratio else np.add)(before, figures["mean"])
        has_no_part = not (figures["mean"] != self.ratio).any() and not (figures["sd"] > 0).any()
        if has_no_part:
            figures["p_positive"] *= np.nan
            answer.notes[NO_PART.format(name)] = name
        else:
            self.note_the_correction(name, meats, sandwich, answer)
            is_plain = meats is None and not self.ratio and figures["sd"][0]
            if is_plain and (exact := population.exact(contrast, members)):
                figures |= _exact_figures(exact, self.level, margin or 0.0)
        answer.add(draws, meats is not None or has_no_part)
        return {"before": before, "after": after, **figures}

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
        cautions = []
        if self.settings:
            cautions += self._overlap.of_settings(self.settings, self.population.rows)
        asked, usual = self.fit.family.horizon, self.follow_up
        if usual and asked.until - usual.origin > PAST_FOLLOW_UP * (usual.until - usual.origin):
            cautions.append(
                f"Few rows were followed much past {short(self.follow_up.until)}, so these figures "
                "rest on the model's guess of later times."
            )
        return cautions

    @cached_property
    def _overlap(self) -> Overlap:
        return Overlap(self.fit, self.population.seen)

    def _known(self, contrast: Contrast, answer: Answer) -> np.ndarray:
        name = contrast.column.name
        known = contrast.applies(self.fit.encoding, self.population.rows)
        if not known.any():
            raise DataError(
                f"{name!r} is missing in every row. Give values by between (--between)."
            )
        if not known.all():
            which = f"stay within its range at {contrast.label}" if contrast.inside else "have it"
            over = counted(int(known.sum()), "row")
            answer.notes[f"The effect of {name!r} is averaged over the {over} that {which}."] = name
        return known

    def _change(self, contrast: Contrast, averages: np.ndarray) -> np.ndarray:
        """(outcomes, draws), from the (2, outcomes, draws) averages before and after."""
        before, after = averages
        if not self.ratio:
            return (after - before) / contrast.per
        if not np.all(np.abs(np.sign(averages).mean(axis=(0, 2))) == 1):
            raise DataError(
                f"The average prediction may be zero, or on either side of it, so a ratio for "
                f"{contrast.column.name!r} means nothing. Ask for the difference."
            )
        with np.errstate(over="ignore"):
            return np.exp(np.log(after / before) / contrast.per)


def figures_of(
    draws: np.ndarray, ratio: bool, level: float, margin: float | None
) -> dict[str, np.ndarray]:
    """Of (rows, draws) effects."""
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        figures = described(draws, level) | {"median": np.median(draws, axis=-1)}
        if ratio:  # a plain mean would rest on the few draws with a tiny denominator
            figures["mean"] = np.exp(np.log(draws).mean(axis=-1))
    above = np.mean(draws > (ratio if margin is None else margin), axis=-1)
    return figures | {"p_positive": np.where(np.isnan(figures["sd"]), np.nan, above)}


def _exact_figures(effect: Mixture, level: float, margin: float) -> dict[str, np.ndarray]:
    """So that an effect that is a coefficient has the same interval as in the summary."""
    lower, upper = (effect.quantile(np.full(1, tail)) for tail in tails(level))
    sd, above = np.sqrt(effect.model_variance()), 1 - effect.cdf(np.full(1, margin))
    figures = {"mean": effect.mean(), "median": effect.quantile(np.full(1, 0.5)), "sd": sd}
    return figures | {"lower": lower, "upper": upper, "p_positive": above}


def default_columns(fit: Fit) -> list[Varied]:
    varied = (c for c in fit.encoding.columns if isinstance(c, Varied) and varies(c) and c.features)
    ordering = fit.posterior.ordering()
    return [column for column in varied if column.name not in ordering]


def several(keys: Any) -> list[Any]:
    if isinstance(keys, pd.Series):
        raise DataError("Give the name of a column of X, and not its values.")
    return [] if keys is None else list(keys) if pd.api.types.is_list_like(keys) else [keys]


def _settings(fit: Fit, at: Mapping[Any, Any]) -> dict[str, Any]:
    if not isinstance(at, Mapping):
        raise DataError(f'at must map columns to values, as in {{"age": 40}}; got {at!r}.')
    levels = fit.leader[1].posterior.reference_levels()
    columns = [(column_named(fit.encoding, key), value) for key, value in at.items()]
    return {c.name: value_for(c, value, levels.get(c.name)) for c, value in columns}
