"""The one conversion of draws into ArviZ's format."""

from typing import Any

import numpy as np
import pandas as pd

from credibly.posterior.base import Posterior
from credibly.posterior.blocks import Blocks
from credibly.runtime import require_memory
from credibly.tables.cells import level_text
from credibly.tables.encoded import Encoded
from credibly.tables.targets import Target

MOST_COUNT = 2.0**62  # a wilder draw would overflow as an integer


def to_datatree(
    posterior: Posterior,
    target: Target,
    rows: Encoded | None = None,
    labels: pd.Index | None = None,
    y: np.ndarray | None = None,
    with_likelihood: bool = False,
) -> Any:
    import xarray as xr

    draws = posterior.draws()
    chains, length = next(iter(draws.variables.values())).shape[:2]
    axes = {"chain": np.arange(chains), "draw": np.arange(length)}
    variables = {
        name: (("chain", "draw", *draws.dims.get(name, ())), np.array(values))
        for name, values in draws.variables.items()
        if values.size  # ArviZ can't plot the slopes of a model that has none
    }
    used = {dim for dims, _ in variables.values() for dim in dims}
    coords = {name: list(along) for name, along in draws.coords.items() if name in used}
    groups = {"posterior": xr.Dataset(variables, coords=axes | coords)}
    if draws.log_priors and chains * length > 1:
        parts = {key.replace("/", "_"): (tuple(axes), v) for key, v in draws.log_priors.items()}
        groups["log_prior"] = xr.Dataset(parts, coords=axes)
    if target.classes is not None:
        groups["/"] = xr.Dataset(attrs={"classes": list(map(level_text, target.classes.tolist()))})
    if rows is None or labels is None:
        return xr.DataTree.from_dict(groups)
    # A tree reads "/" as a path, and a variable can't share a name with an axis.
    name = target.name.replace("/", "_") + ("_" if target.name in (*axes, "row") else "")
    are_names = labels.is_unique and labels.inferred_type in ("integer", "string")
    row_axis = {"row": labels.tolist() if are_names else np.arange(len(rows))}

    def by_row(values: np.ndarray) -> Any:
        shaped = values.reshape(chains, length, -1)
        return xr.Dataset({name: (("chain", "draw", "row"), shaped)}, coords=axes | row_axis)

    drawn = posterior.of_draws()
    require_memory(32 * len(rows) * chains * length, f"The draws of {len(rows):,} rows")
    each = (np.arange(chains * length)[:, None] + 0.5) / (chains * length)
    predictions = Blocks(rows, drawn.predictive, drawn.width).map(
        lambda block, span: block.sample(np.random.default_rng(span.start), each), axis=1
    )
    groups["posterior_predictive"] = by_row(_as_given(predictions, posterior, target))
    if y is not None:
        observed = _as_given(y, posterior, target)
        groups["observed_data"] = xr.Dataset({name: ("row", observed)}, row_axis)
        if with_likelihood:
            blocks = Blocks(rows.as_in_training(), drawn.predictive, drawn.width)
            logs = blocks.map(lambda block, span: block.log_densities(y[span]))
            groups["log_likelihood"] = by_row(logs.T)
    return xr.DataTree.from_dict(groups)


def _as_given(y: np.ndarray, posterior: Posterior, target: Target) -> np.ndarray:
    """ArviZ tells counts and classes by their whole-number dtype. It can plot no text, so such
    classes stay their places among `attrs["classes"]`."""
    if target.classes is None:
        return y.clip(max=MOST_COUNT).astype(np.int64) if posterior.family.counts else y
    if target.classes.dtype.kind not in "biuf":
        return y
    return target.classes[y] if (target.classes % 1).any() else target.classes[y].astype(np.int64)
