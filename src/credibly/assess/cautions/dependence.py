"""Whether errors are alike within a column's groups, or along time, where the model ignores it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import fdtrc, ndtri

from credibly.assess.cautions.case import (
    FALSE_ALARM,
    LIKELY_FALSE_ALARM,
    Case,
    Caution,
)
from credibly.model.terms.varying import Varying
from credibly.tables.cells import cell_codes
from credibly.tables.columns import UnusedColumn
from credibly.words import listed, written

MOST_UNUSED, MOST_SLOPES = 30, 10
FEWEST_CODES = 8  # for an input of whole numbers to be taken for groups
LONGEST_SCALE = 11  # from 0 to 10
MUCH = 1.0  # the excess of an effect's variance, at a correlation of 1, that makes a fault likely
LARGEST = 4.0  # residual


def alike_in_groups(case: Case) -> Caution | None:
    """An F test of each grouping, and Moulton's (1986) factor for what it does to each effect."""
    rows = np.flatnonzero((case.places % 2 == 0) | (case.sampled == 1))  # a sample is of pairs
    errors, loadings, found = _errors(case)[rows], case.loadings[rows], []
    share = case.sampled * len(rows) / len(case.places)
    loadings = loadings * np.sqrt(len(case.places) / len(rows))
    roots = np.sqrt(case.reference.weights * case.reference.information)[rows, None]
    for name, codes, is_input in _groupings(case):
        member = _members(codes[rows])
        sizes, columns = member.sum(axis=1), member @ (roots * case.reference.columns[rows])
        fitted = np.vecdot(columns @ case.reference.covariance, columns) @ (1 / sizes)
        free, between = len(sizes) - fitted, (member @ errors) ** 2 @ (1 / sizes)
        excess = (((member @ loadings) ** 2).sum(axis=0) - (loadings**2).sum(axis=0)) / share
        if is_input:  # whose own misfit is a curve
            excess *= [name not in these for these in case.effects.sources]
        z, ratio = _f_test(between, free, errors)
        correlation = (ratio - 1) / (ratio - 1 + sizes.mean())
        cause = f"Errors are alike within each {name!r}"
        # Rows that share a second outcome are alike too, and grouping by that biases the effects.
        adding = case.adding(f"(1 | {written(name)})")
        adding += f" But not if {name!r} is itself an outcome." * (not is_input)
        found.append((z, excess, correlation, cause, adding))
        # An intercept does no harm to a column that varies within the groups, but a slope may.
        robust = ((member @ (loadings * errors[:, None])) ** 2).sum(axis=0)
        sources = case.effects.sources[robust.argmax()]
        if share == 1 and not is_input and excess.max() < 0 and len(sources) == 1:
            slope = f"({written(min(sources))} | {written(name)})"
            found.append((z, np.minimum(robust - 1, MUCH), 1, cause, case.adding(slope)))
    for term in (t for t in case.model.others if isinstance(t, Varying) and not t.predictor):
        member = _members(term.grouping.codes(case.data.rows)[0][rows])
        for j, own in enumerate(loadings.T[:MOST_SLOPES]):
            sizes, sources = member @ own**2, case.effects.sources[j]
            within = ((member @ own) ** 2 @ (1 / member.sum(axis=1))) < 0.5 * sizes.sum()
            if (
                len(sources) == 1
                and within
                and not sources <= frozenset().union(*term.columns.sources)
            ):
                between = (member @ (own * errors)) ** 2 @ (1 / sizes.clip(1e-300))
                z, ratio = _f_test(between, int(np.count_nonzero(sizes)) - 1, errors)
                cause = f"The effect of {min(sources)!r} differs by {term.name!r}"
                slope = f"(0 + {written(min(sources))} | {term.name})"
                excess = sizes.sum() * (np.arange(loadings.shape[1]) == j) * MUCH / 2
                found.append((z, excess, (ratio - 1) * 2 / MUCH, cause, case.adding(slope)))
    likely = sum(excess.max() > MUCH for _, excess, *_ in found)
    cautions = [
        case.too_narrow("dependence", cause, 1 + correlation * excess, remedy)
        for z, excess, correlation, cause, remedy in found
        if z
        > (
            case.threshold(likely, LIKELY_FALSE_ALARM)
            if excess.max() > MUCH
            else case.threshold(len(found), FALSE_ALARM)
        )
    ]
    return max(filter(None, cautions), key=lambda caution: caution.harm, default=None)


def alike_in_time(case: Case) -> Caution | None:
    """From the correlation of neighbours' errors, taken as a first-order autoregression."""
    errors, loadings, y, found = _errors(case), case.loadings, case.data.y, []
    orders = dict(_times(case))
    for name, order in orders.items():
        first, second = order[:-1], order[1:]
        if case.sampled < 1:
            near = np.abs(case.places[first] - case.places[second]) == 1
            first, second = first[near], second[near]
        steps = np.diff(y[order])
        if len(first) < 20 or (steps >= 0).all() or (steps <= 0).all():  # sorted by the target
            continue
        together = np.vecdot(loadings[first].T, loadings[second].T) * len(y) / len(first)
        together /= (loadings**2).sum(axis=0).clip(1e-300)
        # Fitting smooth columns makes neighbours' residuals unlike, by about this much.
        correlation = np.mean(errors[first] * errors[second]) + (1 + together.sum()) / len(y)
        if correlation * len(first) ** 0.5 > case.threshold(len(orders), LIKELY_FALSE_ALARM):
            product = (correlation * together).clip(max=0.98)
            ratios = (1 + product) / (1 - product)
            # Such errors are a regression on the previous target, less all that predicted it.
            inputs = (own for these in case.effects.sources for own in sorted(these - {name}))
            lagged = dict.fromkeys([case.data.target.name, *inputs])
            along = "from one row to the next" if name is None else f"along {name!r}"
            remedy = f"Add the previous row's {listed(list(lagged), 5)} as inputs."
            found.append(case.too_narrow("dependence", f"Errors are alike {along}", ratios, remedy))
    return max(filter(None, found), key=lambda caution: caution.harm, default=None)


def _errors(case: Case) -> np.ndarray:
    errors = (case.reference.residuals / case.reference.dispersion**0.5).clip(-LARGEST, LARGEST)
    return (errors - errors.mean()) / errors.std()


def _f_test(between: float, free: float, errors: np.ndarray) -> tuple[float, float]:
    """As a normal score, and the ratio itself."""
    if free < 0.5 or (left := len(errors) - 1 - free) < 5:
        return 0.0, 1.0
    ratio = between / free / max((errors @ errors - between) / left, 1e-12)
    return -float(ndtri(fdtrc(free, left, ratio))), ratio


def _members(codes: np.ndarray) -> sparse.csr_array:
    """(groups, rows). A row without a group is one of its own."""
    codes = pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]
    return sparse.csr_array((np.ones(len(codes)), (codes, np.arange(len(codes)))))


def _unused(case: Case) -> Iterator[tuple[str, pd.Series]]:
    encoding, taken = case.data.encoding, (case.data.target.name,)
    places = [
        (column.name, at)
        for column, at in zip(encoding.columns, encoding.locate(case.inputs), strict=True)
        if isinstance(column, UnusedColumn) and column.reason in ("unused", "identifier")
        if at >= 0 and column.name not in taken
    ]
    return ((name, case.inputs.column(at)) for name, at in places[:MOST_UNUSED])


def _groupings(case: Case) -> Iterator[tuple[str, np.ndarray, bool]]:
    """Columns that are left out, or taken as numbers, though their values repeat like codes."""
    for name, x in case.numbers.items():
        if (x[:20] % 1).any() or (x % 1).any():
            continue
        _, codes, sizes = np.unique(x, return_inverse=True, return_counts=True)
        if FEWEST_CODES <= len(sizes) <= len(x) / 2 and sizes.max() < len(x) / 3:
            # Neighbouring values of a count or a measurement are alike. Those of a code are not.
            means = np.bincount(codes, case.reference.residuals) / sizes
            if not (_runs_smoothly(sizes) or _runs_smoothly(means)):
                yield name, codes, True
    for name, cells in _unused(case):
        is_measured = cells.dtype.kind == "f" and (cells.dropna().to_numpy(float) % 1).any()
        codes = cell_codes(cells)
        # A number with few values may be a column that was left out on purpose.
        is_code = not is_measured and FEWEST_CODES / 2 <= codes.max() < 0.8 * len(codes)
        if is_code and not (codes.max() < LONGEST_SCALE and _is_a_scale(cells, case)):
            yield name, codes, False


def _is_a_scale(cells: pd.Series, case: Case) -> bool:
    """Whether the errors rise or fall with it, as with another rating. Codes have no order."""
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.dtype.ordered:
        cells = cells.cat.codes.mask(cells.isna())
    if cells.dtype.kind not in "iuf":
        return False
    steps = cells.to_numpy(float, na_value=np.nan)
    means = pd.Series(case.reference.residuals).groupby(steps).mean()
    return bool(abs(np.corrcoef(means.rank(), np.arange(len(means)))[0, 1]) > 0.95)


def _runs_smoothly(values: np.ndarray) -> bool:
    """Von Neumann's ratio, of the ranks. Sizes that differ by one are those of equal groups."""
    if values.dtype.kind == "i" and np.ptp(values) <= 1:
        return False
    ranks = pd.Series(values).rank().to_numpy()
    correlation = 1 - np.mean(np.diff(ranks) ** 2) / (2 * ranks.var(ddof=1))
    return bool(correlation * len(values) ** 0.5 > 2)


def _times(case: Case) -> Iterator[tuple[str | None, np.ndarray]]:
    """Orders of the rows: by any date or running number, and else as they stand."""
    dates = {c.name for c in case.data.encoding.columns if getattr(c, "kind", "") == "date"}
    columns, in_order = dict(case.numbers), None
    for name, cells in _unused(case):
        if cells.hasnans:
            continue
        if pd.api.types.infer_dtype(cells) in ("datetime", "datetime64"):  # of any offsets
            columns[name] = pd.to_datetime(cells, utc=True, errors="coerce").rank().to_numpy()
            dates.add(name)
        elif cells.dtype.kind in "iuf":
            columns[name] = cells.to_numpy(float)
    for name, x in columns.items():
        if (name in dates or not (x[:20] % 1).any()) and len(np.unique(x)) > 0.8 * len(x):
            if (np.diff(x) >= 0).all():
                in_order = name if in_order is None or name in dates else in_order
            elif name in dates or np.ptp(x) < 1.5 * len(x):
                yield name, np.argsort(x, kind="stable")
    yield in_order, np.arange(len(case.places))
