"""The one meaning of "effect": how the expected target differs when a column changes, averaged
over rows. The terminal, the report and the plots all take it from here."""

import warnings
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
from credibly.posterior.fit import Fit, Fitted, fit_of
from credibly.posterior.mixtures import Mixture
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
from credibly.runtime import progress
from credibly.tables.cells import declared_levels, level_text, sorted_places
from credibly.tables.columns import CategoryColumn, UnusedColumn
from credibly.tables.frames import Inputs, as_inputs
from credibly.tables.names import find_column
from credibly.tables.pairing import collected
from credibly.words import cell_text, counted, estimate, listed, shown

FIGURES = ["before", "after", "mean", "sd", "lower", "upper", "p_positive"]
IN_GENERAL = ("mean", "lower", "upper", "before", "after")
NO_PART = "By the form of the model, and not by the data, {!r} leaves the expected target as it is."
FINER = 32  # how much smaller each nudge is, by which a slope is taken again
WIDER = 1.1  # how much wider the interval for groups in general must be, to be worth a note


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
) -> pd.DataFrame:
    """How the expected target, or a probability, differs when one column changes.

    Each row of X is predicted with and without the change, under the same posterior draws, and
    the differences are averaged. A category's levels are compared with the formula's reference,
    or else with the commonest; a 0/1 column's 1 with its 0. Another number gives its slope.
    Cautions on the model and on the question are raised as one `EffectWarning`.

    Args:
        model: A fitted estimator.
        X: The rows to average over.
        of: A column, or a list of them. Left out, all that the model uses, but for groupings.
        by: A column of X, or a list of them, within whose values to average.
        at: Values that other columns are given first, as in `{"age": 40}`.
        step: Compare x + step with x, in place of the slope. For dates, in days.
        between: Set the column to the second of two values, against the first.
        ratio: Divide the two average predictions, and do not subtract them.
        level: The probability inside each interval.
        sample_weight: How often each row counts.

    Returns:
        A row for each contrast: `column`, `contrast`, then `by` and `class` where they apply, the
        two average predictions `before` and `after`, and the effect's `mean`, `sd`, `lower`,
        `upper` and `p_positive`: the probability that it is above 0, or a ratio above 1.
    """
    fit = fit_of(model)
    X, _, weights = collected(X, None, sample_weight)
    question = Question(fit, as_inputs(X), by, at or {}, ratio, level, weights)
    answer = question.answer(question.contrasts(of, step, between))
    diagnostics = fit.outcome.diagnostics
    cautions = raised([*diagnostics.cautions, *answer.cautions])
    settings = [
        f"{c.name} = {value_text(c, question.settings[c.name])}"
        for c in fit.encoding.columns
        if c.name in question.settings
    ]
    notes = [f"Every row is given {', '.join(settings)}."] * bool(settings) + list(answer.notes)
    if (size := size_column(fit)) and size.name not in question.settings and not ratio:
        notes.append(
            f"These are counts at each row's own {size.name!r}. For rates, set that to 1 with at "
            "(--at)."
        )
    said = {"notes": notes, "cautions": cautions, "unchecked": diagnostics.unchecked}
    return Annotated.of(
        answer.table, level=level, ratio=ratio, **{key: list(own) for key, own in said.items()}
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
    # By the table's row: the figures `IN_GENERAL` for groups in general, where those are wider.
    in_general: dict[int, tuple[float, ...]] = field(default_factory=dict)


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
    ) -> None:
        tails(level)
        by = by if len(_several(by)) else None
        self.fit, self.by, self.ratio, self.level = fit, by, ratio, level
        self.settings = _settings(fit, {} if at is None else at)
        self.population = Population(fit, inputs, weights, self.settings)
        self.groups = _groups(fit, inputs, by, self.population.weights)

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
        found = [own for c in columns for own in contrasts_of(self.fit, rows, c, step, between)]
        if step is not None and all(contrast.values for contrast in found):
            raise DataError(
                f"step is for numbers, and {listed([c.name for c in columns])} has levels. "
                "To choose two of them, use between (--between)."
            )
        return [
            self._settled(own) if own.is_slope and self.fit.spec.formula else own for own in found
        ]

    def _settled(self, slope: Contrast) -> Contrast:
        """A formula's functions can bend within the nudge, as log does near 0. One that never
        straightens, as sqrt at 0, has no slope."""
        if slope.applies(self.fit.encoding, self.population.rows).any():
            nudges = [replace(slope, step=slope.step / FINER**k) for k in range(4)]
            sizes = map(self.population.rough_slope, nudges)
            ratios = []
            for nudge, (size, finer) in zip(nudges, pairwise(sizes), strict=False):
                if abs(finer - size) <= 0.01 * size:
                    return nudge
                ratios.append(finer / max(size, 1e-300))
            if min(ratios) > 2:  # and not just rounding
                return in_a_round_step(slope, self.fit.encoding, self.population.rows)
        return slope

    def answer(self, contrasts: Sequence[Contrast]) -> Answer:
        answer, records = Answer(), list[dict[str, Any]]()
        answer.cautions |= dict.fromkeys(self.cautions, "")
        for done, contrast in enumerate(contrasts):
            progress("Measuring effects", done / len(contrasts))
            known = self._known(contrast, answer)
            for caution in self._support.of_contrast(contrast, self.population.rows, known):
                answer.cautions[caution] = contrast.column.name
            for group, members in self.groups:
                if not len(members := members[known[members]]):
                    continue
                figures = self._figures(contrast, self.population.averages(contrast, members))
                if not self.ratio and (exact := self.population.exact(contrast, members)):
                    figures |= _exact_figures(exact, self.level) if figures["sd"][0] else {}
                if not (figures["mean"] != self.ratio).any() and not (figures["sd"] > 0).any():
                    figures["p_positive"] *= np.nan
                    answer.notes[NO_PART.format(contrast.column.name)] = contrast.column.name
                if self.by is None:
                    self._for_groups_in_general(contrast, members, figures, len(records), answer)
                names = {"column": contrast.column.name, "contrast": contrast.label, "by": group}
                for index, outcome in enumerate(self.population.outcomes):
                    own = {name: values[index] for name, values in figures.items()}
                    records.append(names | {"class": outcome} | own)
        applies = {"by": self.by is not None, "class": self.fit.target.classes is not None}
        labels = ["column", "contrast", *filter(applies.__getitem__, applies)]
        answer.table = pd.DataFrame(records, columns=labels + FIGURES)
        return answer

    def curve(self, column: Varied, values: Sequence[Any]) -> pd.DataFrame:
        """The average prediction with the column at each of the `values`, in each group."""
        tables = []
        for (group, members), value in product(self.groups, values):
            draws = self.population.average(Contrast(column, "", (value, value)), 0, members)
            labels = {"by": cell_text(group), "value": value, "class": self.population.outcomes}
            tables.append(pd.DataFrame(labels | described(draws, self.level)))
        return pd.concat(tables, ignore_index=True)

    @property
    def cautions(self) -> list[str]:
        """On the settings, whatever is contrasted."""
        return (
            self._support.of_settings(self.settings, self.population.rows) if self.settings else []
        )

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
        (before, after), per = averages, contrast.step if contrast.is_slope else 1.0
        if self.ratio and not np.all(np.abs(np.sign(averages).mean(axis=(0, 2))) == 1):
            raise DataError(
                f"The average prediction may be zero, or on either side of it, so a ratio for "
                f"{contrast.column.name!r} means nothing. Ask for the difference."
            )
        with np.errstate(over="ignore"):
            change = (after / before) ** (1 / per) if self.ratio else (after - before) / per
        if contrast.is_slope:  # one unit further along it
            after = before * change if self.ratio else before + change
        figures = described(change, self.level)
        above = np.where(np.isnan(figures["sd"]), np.nan, np.mean(change > self.ratio, axis=-1))
        return {"before": before.mean(-1), "after": after.mean(-1), **figures, "p_positive": above}

    def _for_groups_in_general(
        self,
        contrast: Contrast,
        members: np.ndarray,
        figures: dict[str, np.ndarray],
        first: int,
        answer: Answer,
    ) -> None:
        """An average over the groups at hand is known better than one over their population."""
        averages = self.population.in_other_groups(contrast, members)
        if averages is None or (self.ratio and averages.min() <= 0):
            return
        general, name = self._figures(contrast, averages), contrast.column.name
        if not general["sd"].sum() > WIDER * figures["sd"].sum():
            return
        each = []
        for index, outcome in enumerate(self.population.outcomes):
            found = tuple(float(general[key][index]) for key in IN_GENERAL)
            answer.in_general[first + index] = found
            mean, lower, upper = estimate(found[0], found[1], found[2])
            which = f" on {shown(level_text(outcome))}" if len(figures["sd"]) > 1 else ""
            each.append(f"{mean} ({100 * self.level:g}%: {lower} to {upper}){which}")
        note = (
            f"The effect of {name!r} ({contrast.label}) is averaged over the "
            f"{listed(self.population.groupings)} groups in these rows. In such groups in general "
            f"it is {'; '.join(each)}."
        )
        answer.notes[note] = name


def _exact_figures(effect: Mixture, level: float) -> dict[str, np.ndarray]:
    """So that an effect that is a coefficient has the same interval as in the summary."""
    lower, upper = (effect.quantile(np.full(1, tail)) for tail in tails(level))
    sd, above = np.sqrt(effect.model_variance()), 1 - effect.cdf(np.zeros(1))
    return {"mean": effect.mean(), "sd": sd, "lower": lower, "upper": upper, "p_positive": above}


def size_column(fit: Fit) -> UnusedColumn | None:
    """The exposure or the trials, with which a count grows."""
    unused = (c for c in fit.encoding.columns if isinstance(c, UnusedColumn))
    return next((c for c in unused if c.reason in ("exposure", "trials")), None)


def default_columns(fit: Fit) -> list[Varied]:
    return [c for c in fit.encoding.columns if isinstance(c, Varied) and varies(c) and c.features]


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


def _in_declared_order(fit: Fit, inputs: Inputs, name: str) -> pd.Series:
    """Text, as a CSV file gives it, takes the order that the column had at the fit."""
    cells = inputs.column(inputs.names.index(name))
    fitted = next((column for column in fit.encoding.columns if column.name == name), None)
    if not isinstance(fitted, CategoryColumn) or not fitted.declared or declared_levels(cells):
        return cells
    values = cells.dropna().unique()
    order = sorted_places(list(map(level_text, values)), fitted.declared)
    return cells.astype(pd.CategoricalDtype(values[order]))


def _groups(fit: Fit, inputs: Inputs, by: Any, weights: np.ndarray) -> list[tuple[Any, np.ndarray]]:
    """Each value of `by`, with the positions of its rows. A row of no weight is in none."""
    counted = np.flatnonzero(weights)
    if by is None:
        return [(None, counted)]
    names = [
        inputs.names[key] if key in range(len(inputs.names)) and not inputs.named else str(key)
        for key in _several(by)
    ]
    cells = [_in_declared_order(fit, inputs, find_column(name, inputs.names)) for name in names]
    keys = [column.iloc[counted].reset_index(drop=True) for column in cells]
    groups = pd.Series(counted).groupby(keys, dropna=False, observed=True)
    return [(key if len(keys) > 1 else key[0], own.to_numpy()) for key, own in groups]
