"""What was found, in words for a reader who is no statistician. They claim association only."""

import re
from itertools import pairwise
from typing import Any, NamedTuple

from credibly.assess.held_out import HeldOut
from credibly.model.parameters import LOG
from credibly.posterior.fit import Fit
from credibly.reporting.findings import Finding, Findings
from credibly.reporting.grids import percent
from credibly.reporting.subgroups import Difference
from credibly.reporting.units import Quantity, quantity
from credibly.tables.calendar import YEAR
from credibly.tables.cells import level_text
from credibly.tables.columns import NumberColumn
from credibly.words import class_name, counted, estimate, listed, number, short

UNCLEAR = "the data don't show the direction"
QUOTED = re.compile(r"(?<!\w)'[^']*'(?!\w)")  # a user's name for something
CODE = re.compile(r'["~_]|--\w|\w[(=]|\b(draws|warmup)\b')
ZEROS = {
    "inflated": "It has more zeros than that gives, so some rows are taken as zero for certain.",
    "hurdle": "Whether it is zero, and how large it is otherwise, are modelled apart.",
}
ROLES = {
    "exposure": "It grows in step with {}, so the findings are per unit of that.",
    "trials": "It is out of {}, so the findings are about the share of successes.",
    "se": "Each row has a known standard error, in {}, and precise rows count for more.",
    **dict.fromkeys(
        ("censored", "event", "upper"),
        "For some rows only a limit is known, as {} says, and those count as limits.",
    ),
    "entry": "A row counts from the time when it came under observation, in {}.",
}


class Sentence(NamedTuple):
    """Reads "10 mm more flipper goes with 160 g more mass; 90%: 110 to 210"."""

    step: str
    claim: str
    interval: str
    detail: str


class Wording:
    """Of a fit's findings."""

    def __init__(self, fit: Fit, findings: Findings) -> None:
        self.fit, self.target = fit, quantity(fit, fit.target.name)
        if horizon := fit.family.horizon:
            first = self.target.amount(short(horizon.until))
            self.target = self.target._replace(name=f"{self.target.name} (counted up to {first})")
        role, self.per = findings.per or ("", "")
        self.in_points = fit.target.classes is not None or role == "trials"
        self.scale = 100 if self.in_points else 1
        self.level = percent(findings.level)
        self.in_ratios = fit.family.link is LOG and not horizon

    def figures(self, finding: Finding) -> tuple[float, float, float]:
        """The mean and the interval, in the reader's units."""
        return self.scale * finding.mean, self.scale * finding.lower, self.scale * finding.upper

    def sentence(self, finding: Finding) -> Sentence:
        (mean, lower, upper), step = self.figures(finding), self.step(finding)
        sign, detail = 1 if mean >= 0 else -1, self._detail(finding)
        ends = sign * lower, sign * upper
        size, low, high = estimate(sign * mean, min(ends), max(ends))
        claim = f"goes with {self._change(finding, size, sign > 0)}"
        subject, why, where = self.subject(finding.outcome), UNCLEAR, ""
        if isinstance(finding, Difference):
            where = f" where {finding.by} = {finding.later} than where it is {finding.earlier}"
            change = self._signed(size if sign > 0 else f"-{size}")
            claim = f"goes with a change in {subject} that is {change}{where}"
            subject, why = f"the change in {subject}", "the data don't show an interaction"
        if not finding.corrected:
            guess = self._signed(estimate(mean, lower, upper)[0])
            claim = f"no finding. The model's own guess is that {subject} is {guess}{where}"
            return Sentence(f"{step.rstrip(',')}:", claim, "(which the rows could not check)", "")
        if finding.has_direction:
            if finding.mixed:
                claim += " on average, but the direction differs between rows"
            return Sentence(step, f"{claim};", f"{self.level}: {low} to {high}", detail)
        best, low, high = map(self._signed, estimate(mean, lower, upper))
        why = "the direction differs between rows" if finding.mixed else why
        claim = f"{why}. On average, {subject} may be from {low} to {high}{where}"
        detail = f"The best guess is {best}. {detail}"
        return Sentence(f"{step.rstrip(',')}:", claim, f"({self.level} range)", detail)

    def row(self, finding: Finding) -> list[str]:
        name, (mean, lower, upper) = (
            self.step(finding).rstrip(","),
            estimate(*self.figures(finding)),
        )
        if self.fit.target.classes is not None and len(self.fit.target.classes) > 2:
            name += f" → {finding.outcome}"
        if isinstance(finding, Difference):
            name += f": where {finding.by} = {finding.later}, less where it is {finding.earlier}"
        return [name, mean, f"{lower} to {upper}"]

    def average(self, row: dict[Any, Any]) -> tuple[str, str]:
        """A row of `means`, and its interval."""
        texts = estimate(*(self.scale * row[key] for key in ("mean", "lower", "upper")))
        mean, lower, upper = (f"{t}%" if self.in_points else self.target.amount(t) for t in texts)
        return mean, f"{lower} to {upper}"

    @property
    def header(self) -> list[str]:
        unit = "percentage points" if self.in_points else self.target.unit
        return ["", f"change ({unit})" if unit else "change", f"{self.level} range"]

    def step(self, finding: Finding) -> str:
        name, step = finding.column, finding.step
        if finding.values:
            return f"{name} = {finding.values[1]}, rather than {finding.values[0]},"
        column = self.fit.encoding.columns[self.fit.encoding.column_names.index(name)]
        kind = column.kind if isinstance(column, NumberColumn) else ""
        days = f"{short(step)} day{'' if step == 1 else 's'}"
        if kind == "date":
            years = counted(round(step / YEAR, 1), "year")
            return f"{name} later by {years if step >= YEAR else days}"
        if kind == "duration":
            return f"{name} longer by {days}"
        return _more(quantity(self.fit, name), short(step), True)

    def subject(self, outcome: object) -> str:
        """What changes: the target, or the chance of the class `outcome`."""
        if outcome is not None:
            return f"the chance of {class_name(self.fit.target.name, level_text(outcome))}"
        if self.in_points:
            return f"{self.target.name} as a share of {self.per}"
        return f"{self.target.name} per unit of {self.per}" if self.per else self.target.name

    def _amount(self, text: str) -> str:
        return f"{text} percentage points" if self.in_points else self.target.amount(text)

    def _signed(self, text: str) -> str:
        return f"{self._amount(text.lstrip('-'))} {'lower' if text[0] == '-' else 'higher'}"

    def _change(self, finding: Finding, size: str, rises: bool) -> str:
        direction = "higher" if rises else "lower"
        if finding.outcome is not None:
            return f"a{self.subject(finding.outcome)[3:]} that is {self._amount(size)} {direction}"
        if self.per:
            return f"{self.subject(finding.outcome)} {direction} by {self._amount(size)}"
        return _more(self.target, size, rises)

    def _detail(self, finding: Finding) -> str:
        def level(value: float) -> str:
            if self.in_points:
                return f"{number(100 * value, 2 if value < 0.1 else 3)}%"
            unit = self.target if self.target.unit not in ("%", "pct") else Quantity("")
            return unit.amount(number(value))

        if isinstance(finding, Difference):
            after, before = number(self.scale * finding.after), number(self.scale * finding.before)
            return f"The changes are {self._signed(after)} and {self._signed(before)}."
        if not finding.values:
            return ""
        text = f"The averages are {level(finding.after)} against {level(finding.before)}"
        if self.in_ratios:
            text += f": {number(finding.after / finding.before, 2)} times as much"
        return f"{text}."


def _more(of: Quantity, amount: str, rises: bool) -> str:
    if of.unit:
        return f"{of.amount(amount)} {'more' if rises else 'less'} {of.name}"
    return f"{of.name} {'higher' if rises else 'lower'} by {amount}"


def in_plain_words(message: str) -> str:
    """A caution or a problem, less the sentences of its remedy that hold code."""
    masked = QUOTED.sub(lambda name: "x" * len(name[0]), message)
    ends = [0, *(stop.end() for stop in re.finditer(r"\. (?=[A-Z])", masked)), len(message)]
    kept = (message[a:b] for a, b in pairwise(ends) if not (a and CODE.search(masked[a:b])))
    return "".join(kept).strip()


def about_the_target(fit: Fit) -> str:
    """What kind of thing the model takes it to be."""
    family, classes = fit.leader[1].family, fit.target.classes
    sentences = [f"{fit.target.name} is taken as {family.takes}."]
    if classes is not None and family.has_thresholds:
        sentences.append(f"From the lowest, they are {listed(classes.tolist(), 12)}.")
    if fit.spec.zeros:
        sentences.append(ZEROS[fit.spec.zeros])
    for column in fit.encoding.columns:
        if (role := getattr(column, "reason", None)) in ROLES:
            sentences.append(ROLES[role].format(f"the column {column.name}"))
    if family.horizon:
        sentences.append(
            f"Few rows were followed past {short(family.horizon.until)}, so the findings are about "
            f"{family.horizon.in_words(fit.target.name)}: a later event counts as one at that time."
        )
    elif fit.spec.response.is_censored:
        sentences.append("The findings are about the full values, also where those were not seen.")
    return " ".join(sentences)


def performance(fit: Fit, held_out: HeldOut) -> list[str]:
    check, target = held_out.check, fit.target
    rows = held_out.title
    if target.classes is not None:
        ours, baseline = check.scores.loc["accuracy"]
        sentences = [
            f"{rows}, the likeliest class was right for {ours:.0%}. Always naming the commonest "
            f"class gets {baseline:.0%}."
        ]
    else:
        unit = quantity(fit, target.name)
        sentences = [f"{rows}, the 90% ranges held {check.coverage.loc[0.9, 'model']:.0%}."]
        if not check.scores.loc["rmse"].isna().all():  # as it is where rows are censored
            ours, baseline = (unit.amount(number(error)) for error in check.scores.loc["rmse"])
            sentences.append(
                f"Predictions typically missed {unit.name} by {ours} (root mean square). "
                f"Ignoring the inputs misses by {baseline}."
            )
        if "concordance" in check.scores.index:
            sentences.append(
                f"Of two rows whose order is known, it had that right for "
                f"{check.scores.loc['concordance', 'model']:.0%} (concordance); chance gives 50%."
            )
    if check.gain < 2 * check.gain_error:
        sentences.append(
            "That is not clearly better than ignoring the inputs: the model says little about any "
            "one row, even where it finds a difference between averages."
        )
    return sentences
