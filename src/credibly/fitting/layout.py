"""Compile a `ModelSpec` on some rows: its terms learn their levels, knots and centres."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from credibly.model.families import Family
from credibly.model.families.base import NOISE
from credibly.model.formula.coding import MOST_SOLVED
from credibly.model.formula.frame import ModelFrame
from credibly.model.formula.functions import LOGARITHMS
from credibly.model.formula.syntax import Node
from credibly.model.imputation import ImputedColumn, Imputer, imputed_columns
from credibly.model.linear import LinearModel, fixed_effects, size_of_eta
from credibly.model.moments import Moments
from credibly.model.predictors import predictable
from credibly.model.priors import HalfCauchy, HalfNormal, Normal, Weak
from credibly.model.priors.given import NAMED_SCALES
from credibly.model.priors.named import ByName, require_kind
from credibly.model.spec import ModelSpec, Predictor, RightSide
from credibly.model.survival import for_rows
from credibly.model.terms.base import Term, TermContext
from credibly.model.terms.design import Design
from credibly.model.terms.intercept import Intercept
from credibly.model.terms.steps import typical_steps
from credibly.model.terms.strata import Strata
from credibly.model.terms.varying import Varying, alike_to_noise, usual_group_scale
from credibly.runtime import require_memory
from credibly.tables.encoded import TRIALS, WIDTH
from credibly.tables.targets import Target
from credibly.tables.training import Training
from credibly.words import listed

SMOOTH_LOGITS = 5.0  # a wiggly curve of ordinary size needs a scale of several times that


@dataclass(frozen=True)
class Layout:
    """A model's columns. The priors of its fixed effects wait for the moments of all the rows."""

    spec: ModelSpec
    family: Family
    design: Design
    intercept: bool
    others: tuple[Term, ...]
    imputer: Imputer | None = None
    notes: tuple[str, ...] = ()  # on what the rows can't tell apart
    # In an update: the earlier rows' design matrix, times this, is theirs in this layout.
    carry: sparse.csr_array | None = None

    def model(self, target: Target, moments: Moments, keeps_bounds: bool = False) -> LinearModel:
        spec, family = self.spec, self.family
        noise = spec.priors.noise
        is_wide = spec.preset.bounds_noise and len(self.design.names) + 1 >= target.weight
        has_latent = any(term.prior.learnt and not term.prior.relative for term in self.others)
        if family.has_noise and noise is None and (is_wide or (has_latent and target.weight > 1)):
            # The terms can fit every row, so a prior that is flat on log σ would let σ sink to 0.
            noise = HalfCauchy(size_of_eta(family.usual, target, True, None))
        model = LinearModel.of(
            family,
            self.design,
            moments,
            target,
            prior=spec.prior,
            intercept_prior=spec.priors.intercept,
            fit_intercept=self.intercept,
            noise=noise,
            others=_with_named_scales(self.others, spec.priors.curves),
            keeps_bounds=keeps_bounds,
        )
        return replace(model, imputer=self.imputer, shape_priors=dict(spec.priors.shapes))


def _with_named_scales(terms: tuple[Term, ...], given: Mapping[str, Any]) -> tuple[Term, ...]:
    rows = {t.qualified(f"{t.kind}_scale[{t.name}]"): t for t in terms if t.kind in NAMED_SCALES}
    for name in given.keys() - rows.keys():
        known = f"The curves' are {listed(list(rows), 12)}." if rows else "There is no smooth."
        raise ValueError(f"prior names {name!r}, which is no row of summary(). {known}")
    named = {rows[name].key: replace(rows[name], scale=scale) for name, scale in given.items()}  # type: ignore[call-arg]
    return tuple(named.get(term.key, term) for term in terms)


def lay_out(
    spec: ModelSpec,
    right: RightSide,
    frame: ModelFrame,
    imputed: tuple[ImputedColumn, ...] | None = None,
) -> Layout:
    """`frame` holds complete rows. `imputed` says how any gaps in them were filled."""
    data, family = frame.data, spec.response.family_for(frame.data.target.classes)
    designs, others, notes = [], list[Term](), list[str]()
    for name, predictor in right.predictors.items():
        design, said = predictor.fixed.design(frame, predictor.prior, predictor.intercept)
        design = _with_steps(design, data, family, name, predictor)
        terms = _constructed(predictor, frame, term_context(spec, name, design, data))
        said += alike_to_noise(terms, frame) if family.has_noise else []
        if name:
            terms = [*_fixed_terms(spec, name, predictor, design, data), *terms]
            said = [f"In {name} ~ …: {note}" for note in said]
        designs.append(design)
        others += [replace(term, predictor=name) for term in terms]
        notes += said
    scales = [(t, name) for t in others if isinstance(t, Varying) for name in t.scale_names]
    spec.priors.groups.require_known(
        [term.qualified(name) for term, name in scales],
        [term.qualified(f"group_scale[{name}]") for term, name in scales],
    )
    imputer = None
    if spec.preset.imputes_new_rows or spec.missing_rule == "impute":
        imputer = Imputer.of(data, imputed or columns_to_impute(data, right))
    intercept = right.predictors[""].intercept
    strata = next((term for term in others if isinstance(term, Strata)), None)
    if strata and (strata.predictor or family.name != "cox"):
        raise ValueError('strata() gives each level a baseline hazard, so it is for family="cox".')
    family = for_rows(family, data, strata.factor.levels if strata else ("",))
    return Layout(spec, family, designs[0], intercept, tuple(others), imputer, tuple(notes))


def _with_steps(
    design: Design, data: Training, family: Family, name: str, predictor: Predictor
) -> Design:
    """Where eta is the target's mean and every row shows it, the rows bound each effect on both
    sides, and sds serve. Those add up over chunks of rows, so exact updates stay exact."""
    is_bounded = not name and family.mean_is_eta and not data.rows.censoring.any()
    if is_bounded or not predictor.prior._reference_levels:
        return design
    steps = typical_steps(design, data)
    if not predictor.intercept:  # the coefficients must then do its work too
        target, level = data.target, 0.0
        if not (name or family.in_target_units) and target.classes is None:
            level = family.typical_eta(target.mean, target.weight, target.known.get(TRIALS, 1.0))
        steps /= math.hypot(1, 1, level)
    return replace(design, steps=steps)


def term_context(spec: ModelSpec, predictor: str, design: Design, data: Training) -> TermContext:
    family, groups = spec.response.family_for(data.target.classes), spec.priors.groups
    outcome = partial(outcome_columns, data, family)
    # Where the rows can't bound a curve of classes or counts it takes the prior's tail, so that is
    # light.
    scale: HalfNormal | HalfCauchy = HalfNormal(SMOOTH_LOGITS)
    if predictor:
        return TermContext(scale, groups.within(predictor), design, outcome)
    size = size_of_eta(family, data.target, True, spec.priors.noise)
    groups = replace(groups, unit=size * usual_group_scale(family))
    scale = HalfCauchy(size) if family.noise_on_eta else HalfNormal(SMOOTH_LOGITS * size)
    return TermContext(scale, groups, design, outcome)


def _constructed(predictor: Predictor, frame: ModelFrame, context: TermContext) -> list[Term]:
    terms, rows = dict[str, Term](), len(frame.weights)
    context = context._replace(beside=predictor.constructors)
    for constructor in predictor.constructors:
        for term in constructor.terms(frame, context):
            if terms.setdefault(term.key, term) is not term:
                constructor.node.refuse(f"The formula has {term.name} twice. Keep one.")
        width = sum(len(term.labels) for term in terms.values() if not term.block_size)
        if width > MOST_SOLVED:
            constructor.node.refuse(
                f"With this, the curves have {width:,} columns, and the limit is {MOST_SOLVED:,}. "
                "Lower k."
            )
        require_memory(32 * rows * width, f"Fitting these curves to {rows:,} rows", "Lower k.")
    return list(terms.values())


def _fixed_terms(
    spec: ModelSpec, name: str, predictor: Predictor, design: Design, data: Training
) -> list[Term]:
    """The intercept and the fixed effects of a predictor beside eta's."""
    family, prior, terms = spec.response.family_for(data.target.classes), predictor.prior, []
    given = spec.priors.fixed.get(row := f"{name}~intercept")
    if given is not None and not predictor.intercept:
        raise ValueError(f"prior names {row!r}, and that predictor has no intercept.")
    if predictor.intercept:
        size = size_of_eta(family.usual, data.target, True, spec.priors.noise)
        typical = math.log(size) if predictable(family)[name].parameter == NOISE else 0.0
        sd = (prior if isinstance(prior, Weak) else Weak()).scale
        terms.append(Intercept.of(given and require_kind(row, given, Normal), typical, sd))
    if not design.names and not isinstance(prior, ByName):
        return list(terms)
    moments = Moments.of(design.matrix(data.rows.values), data.y, data.weights, data.rows.offset)
    scales = 1.0, False, data.target.weight
    fixed = fixed_effects(design, moments, prior, predictor.intercept, *scales)[0]
    return [
        *terms,
        replace(fixed, centred=fixed.centred and given is None),
    ]  # a given prior is at 0


def columns_to_impute(data: Training, right: RightSide) -> tuple[ImputedColumn, ...]:
    """Such that the formula's functions have a value at whatever is drawn."""
    rows, width = data.rows.values.shape
    require_memory(32 * rows * width, f"Imputing {width:,} columns on {rows:,} rows")
    inner = [variable.inner for variable in right.variables if variable.inner.kind != "name"]
    nodes = [node for whole in inner if any(map(_may_fail, whole.walk())) for node in whole.walk()]
    logged = {n.parts[0].value for n in nodes if n.kind == "call" and n.value in LOGARITHMS}
    return imputed_columns(data, logged, {node.value for node in nodes if node.kind == "name"})


def _may_fail(node: Node) -> bool:
    """Whether there are numbers at which it has no value."""
    if node.kind == "power":
        return not node.parts[1].label.isdigit()
    return "/" in node.signs or (node.kind == "call" and node.value not in ("I", "abs", "scale"))


def outcome_columns(data: Training, family: Family) -> np.ndarray:
    """The target, as columns on which inputs can be regressed."""
    if data.target.classes is not None:
        return np.eye(len(data.target.classes))[data.y, 1:]
    y, rows = data.y, data.rows
    marks = [rows.censoring == side for side in (1, -1)] + [family.support.zero & (y == 0)]
    if family.counts:
        misses = np.log(rows.known[TRIALS] - y + 0.5) if family.has_trials else rows.offset
        y = np.log(y + 0.5) - misses
    else:
        y = y + rows.known.get(WIDTH, 0) / 2
        y = family.support.link.of(np.where(y <= family.support.low, data.target.mean, y))
    return np.column_stack([y, *(mark for mark in marks if mark.any())])
