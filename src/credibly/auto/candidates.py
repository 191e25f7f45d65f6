"""The default candidates, and which of them suit a table's shape."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from credibly.auto.columns import ColumnKinds
from credibly.auto.cross_validation import ALL_ROWS
from credibly.auto.families import FamilyChoice
from credibly.fitting.linear import LinearSpec
from credibly.matrices import as_dense
from credibly.model.bases import QuadraticComponents, Spline
from credibly.model.priors import Hierarchical, Horseshoe
from credibly.model.terms.design import QUANTITIES
from credibly.network.setup import default_hidden
from credibly.network.spec import NetworkSpec
from credibly.posterior.fit import Spec
from credibly.tables.columns import UnusedColumn
from credibly.tables.encode import encode
from credibly.trees.spec import KEPT, TreesSpec

FEWEST_NETWORK_ROWS = 40
MOST_NETWORK_COLUMNS = 2000
QUADRATIC_TERMS, MOST_QUADRATIC_COEFFICIENTS = 90, 1200
FEWEST_SPARSE_COLUMNS = 3
# With this many rows a column, the prior no longer matters to prediction.
AMPLE_ROWS, AMPLE_ROWS_A_COLUMN = 2000, 40
MOST_SPARSE_WORK = 5e8  # multiplications in one step of one chain
# Smooths win where rows are too few for a network, and yet enough for each column to bend.
MOST_SMOOTH_ROWS, MOST_SMOOTHS, ROWS_A_SMOOTH, SMOOTH_KNOTS = 400, 20, 10, 6
MOST_PROCESS_ROWS, MOST_PROCESS_COLUMNS = 200, 8
NETWORK_KNOTS, MOST_RAMPS = 3, 120
SURVEYED_CELLS = 5 * 10**6
# Loading JAX and compiling take most of a small fit. So on a small table, a network is tried only
# where quicker curves add this much to the log score of a row.
WORTH_A_NETWORK, MANY_CELLS = 0.025, 40_000
# Shares of a sampler's usual length.
LINEAR_SHARE, NETWORK_SHARE, BRIEF_NETWORK_SHARE = 0.25, 0.5, 0.22


class Candidate(NamedTuple):
    spec: Spec
    brief: Spec  # enough to weigh it by; may be `spec` itself
    modest: Spec | None = None  # enough for a member that adds little to the others
    screened: bool = False  # whether it has a weight only if that gains something
    optional: bool = False  # a quick way to curve, which is left out unless it has a weight
    # If it is tried only after the others: what their curves must first have gained on each row.
    least_gain: float | None = None

    def changed(self, change: Callable[[Spec], Spec]) -> "Candidate":
        spec, modest = change(self.spec), self.modest and change(self.modest)
        brief = spec if self.brief is self.spec else change(self.brief)
        return self._replace(spec=spec, brief=brief, modest=modest)

    def with_more_effort(self) -> "Candidate":
        return self.changed(lambda spec: replace(spec, effort_share=2 * spec.effort_share))


@dataclass(frozen=True)
class TableShape:
    rows: int
    outputs: int
    roles: tuple[str, ...]  # of the encoded columns
    distinct: np.ndarray  # how many values each quantity has, of those with enough to bend
    has_unused: bool  # whether a column was left out
    drifts: bool  # whether the level does, along a date

    @classmethod
    def of(cls, linear: LinearSpec, kinds: ColumnKinds) -> "TableShape":
        labelled, classes = kinds.labelled, kinds.classes
        encoding = kinds.like(linear, ALL_ROWS, labelled).settled()
        if any(feature.role == "date" for feature in encoding.features):  # which may add cycles
            encoding = linear.encoded(labelled, classes, encoding)[1].encoding
        roles = tuple(feature.role for feature in encoding.features)
        stride = 1 + len(labelled) * len(roles) // SURVEYED_CELLS
        sample = labelled.inputs.take(slice(None, None, stride))
        values = encode(encoding, sample, surveyed=True).values
        values = np.sort(as_dense(values[:, np.isin(roles, QUANTITIES)]), axis=0)
        distinct = 1 + np.count_nonzero(np.diff(values, axis=0), axis=0)
        outputs = 1 if classes is None else len(classes) - 1
        unused = any(isinstance(column, UnusedColumn) for column in encoding.columns)
        drifts = bool(encoding.drifting)
        return cls(len(labelled), outputs, roles, distinct[distinct > 2], unused, drifts)

    @property
    def has_room_for_smooths(self) -> bool:
        return 0 < len(self.distinct) <= min(self.rows / ROWS_A_SMOOTH, MOST_SMOOTHS)


def named_models(asked: Spec, device: str, guess: FamilyChoice | None = None) -> dict[str, Any]:
    """With the task, family, exposure and groups of `asked`."""
    given = asked.family or (None if asked.exposure is None else "negative_binomial")
    linear, zeros = guess or (given or "gaussian", None)
    # A network's warp finds a scale of its own for amounts.
    warps = not zeros and linear in ("gaussian", "gamma", "lognormal")
    network = given or ("student_t" if warps else linear)
    families = (None, None) if asked.classify else (linear, network)
    shared: dict[str, Any] = {
        "classify": asked.classify,
        "exposure": asked.exposure,
        "zeros": zeros,
        "cluster": asked.cluster,
        "weighting": asked.weighting,
    }
    plain = LinearSpec(**shared, family=families[0], group_by=asked.group_by)
    return {
        "linear": plain,
        "sparse": replace(plain, prior=Horseshoe()),
        "network": NetworkSpec(**shared, family=families[1], device=device),
    }


def default_candidates(
    models: dict[str, Any], shape: TableShape, ungrouped: TableShape, units: list[str]
) -> dict[str, Candidate]:
    """Those that suit, from the `named_models`. The trees keep each of the `units` in one bag."""
    linear, network = _for_predictions(models["linear"]), models["network"]
    candidates = {"linear": Candidate(linear, _briefly(linear))}
    if _suit_trees(ungrouped):
        trees = TreesSpec(**{name: getattr(network, name) for name in KEPT})
        candidates["trees"] = _optional(replace(trees, group_by=units or None))
    if _suits_a_quadratic(shape):
        quadratic = replace(linear, basis=QuadraticComponents(), damps=True)
        method = "auto" if quadratic.solves_exactly else "laplace"
        candidates["quadratic"] = _optional(replace(quadratic, method=method))
    if not _against_a_horseshoe(shape):
        sparse = _for_predictions(models["sparse"])
        candidates["sparse"] = Candidate(sparse, replace(_briefly(sparse), chains=2), screened=True)
    if shape.has_room_for_smooths and shape.rows <= MOST_SMOOTH_ROWS and shape.outputs == 1:
        additive = _with_smooths(linear)
        candidates["additive"] = _optional(additive)._replace(brief=_briefly(additive))
        if _suits_a_process(linear, shape):
            process = replace(linear, formula="~ . + gp(.)", prior=Hierarchical())
            candidates["gp"] = _optional(replace(process, method="laplace", missing="indicator"))
    if not _against_a_network(ungrouped):
        cells = ungrouped.rows * len(ungrouped.roles) * ungrouped.outputs
        least = WORTH_A_NETWORK * (1 - cells / MANY_CELLS) if "trees" in candidates else -math.inf
        candidates["network"] = _network(network, ungrouped)._replace(least_gain=least)
    return candidates


def _optional(spec: Spec) -> Candidate:
    return Candidate(spec, spec, screened=True, optional=True)


def pilot(linear: LinearSpec, shape: TableShape) -> LinearSpec:
    """Enough to judge a family by. With smooths, none wins merely by the curve of its link."""
    linear = replace(_for_predictions(linear), method="map")
    return _with_smooths(linear) if shape.has_room_for_smooths else linear


def suited(
    models: dict[str, Any], shape: TableShape, ungrouped: TableShape
) -> tuple[dict[str, Any], list[str]]:
    """Those of the `named_models` that suit the table, and a note for each that does not."""
    reasons = {"network": _against_a_network(ungrouped), "sparse": _against_a_horseshoe(shape)}
    reasons = {name: reasons[name] for name in models if reasons.get(name)}
    notes = [f"Left out the {name} model, since {reason}." for name, reason in reasons.items()]
    return {name: spec for name, spec in models.items() if name not in reasons}, notes


def shapes_of(linear: Any, kinds: ColumnKinds) -> tuple[TableShape, TableShape]:
    """As a linear model sees the table; and as a network does, for which groups are categories."""
    shape = TableShape.of(linear, kinds)
    return shape, TableShape.of(
        replace(linear, group_by=None), kinds
    ) if linear.groupings else shape


def _network(network: NetworkSpec, shape: TableShape) -> Candidate:
    knots = min(NETWORK_KNOTS, max(MOST_RAMPS // max(len(shape.distinct), 1) - 1, 0))
    ramps = int(np.minimum(shape.distinct - 1, knots + 1).sum()) if knots else 0
    # Folds keep the shape of the whole table's network, so that all share one compiled program.
    network = replace(
        network,
        knots=knots,
        hidden=default_hidden(shape.rows // (2 if network.classify else 1)),  # a class tells less
        least_inputs=len(shape.roles) + ramps,
    )
    modest = replace(network, effort_share=BRIEF_NETWORK_SHARE)
    full = replace(network, effort_share=NETWORK_SHARE)
    return Candidate(full, replace(modest, chains=2), modest)


def _for_predictions(linear: LinearSpec) -> LinearSpec:
    """Under a logarithm, a straight line would carry the mean of a far-off row to any height."""
    damps = not linear.classify and linear.response.family_for(None).grows_exponentially
    return replace(linear, damps=damps, effort_share=LINEAR_SHARE)


def _briefly(linear: LinearSpec) -> LinearSpec:
    return linear if linear.solves_exactly else replace(linear, warmup=40, draws=40)


def _with_smooths(linear: LinearSpec) -> LinearSpec:
    return replace(linear, basis=Spline(SMOOTH_KNOTS), damps=True)


def _suits_a_process(linear: LinearSpec, shape: TableShape) -> bool:
    """One length scale serves a few numbers. A formula would give dates no cycles, and its dot
    would take columns that the other candidates leave out."""
    few = shape.rows <= MOST_PROCESS_ROWS and len(shape.roles) <= MOST_PROCESS_COLUMNS
    plain = set(shape.roles) == {"number"} and not shape.has_unused
    return few and plain and not (linear.classify or linear.zeros)


def _suit_trees(shape: TableShape) -> bool:
    """They can't follow a level that drifts."""
    is_narrow = 0 < len(shape.roles) <= MOST_NETWORK_COLUMNS
    return shape.rows >= FEWEST_NETWORK_ROWS and is_narrow and not shape.drifts


def _suits_a_quadratic(shape: TableShape) -> bool:
    coefficients = (len(shape.roles) + QUADRATIC_TERMS) * shape.outputs
    is_quick = coefficients <= MOST_QUADRATIC_COEFFICIENTS and not shape.drifts
    return is_quick and len(shape.distinct) > 1 and shape.rows >= FEWEST_NETWORK_ROWS


def _against_a_network(shape: TableShape) -> str | None:
    rows, columns = shape.rows, len(shape.roles)
    if not columns:
        return "there is no column to learn from"
    if rows < FEWEST_NETWORK_ROWS:
        return f"it needs {FEWEST_NETWORK_ROWS} rows"
    if columns > rows / 2:
        return f"{rows:,} rows are too few for it to learn from {columns:,} columns"
    if columns > MOST_NETWORK_COLUMNS:
        return f"it would be very slow on {columns:,} columns"
    return None


def _against_a_horseshoe(shape: TableShape) -> str | None:
    rows, size = shape.rows, len(shape.roles) * shape.outputs
    if shape.drifts:
        return "it can't follow a level that drifts"
    if len(shape.roles) < FEWEST_SPARSE_COLUMNS:
        return "there are too few columns to choose among"
    if rows > max(AMPLE_ROWS, AMPLE_ROWS_A_COLUMN * size):
        return "with so many rows a column it would predict as the linear model does"
    if shape.outputs * size * min(size, rows * shape.outputs) ** 2 > MOST_SPARSE_WORK:
        return f"it would be very slow on {rows:,} rows and {size:,} coefficients"
    return None
