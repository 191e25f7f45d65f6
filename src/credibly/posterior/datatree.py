"""The one conversion of draws into ArviZ's format."""

from typing import Any

import numpy as np

from credibly.posterior.base import Posterior
from credibly.posterior.blocks import Blocks
from credibly.runtime import require_memory
from credibly.tables.encoded import Encoded


def log_likelihoods(
    posterior: Posterior, rows: Encoded, y: np.ndarray, n_jobs: int | None = -1
) -> np.ndarray:
    """(rows, chain·draw): the log likelihood of each row under each of `posterior.draws()`."""
    drawn = posterior.of_draws()
    require_memory(16 * len(rows) * drawn.width, f"The log likelihood of {len(rows):,} rows")
    blocks = Blocks(rows.as_in_training(), drawn.predictive, drawn.width, n_jobs)
    return blocks.map(lambda block, span: block.log_densities(y[span]))


def to_datatree(
    posterior: Posterior, rows: Encoded | None, y: np.ndarray | None, target: str
) -> Any:
    import xarray as xr

    draws = posterior.draws()
    chains, length = next(iter(draws.variables.values())).shape[:2]
    axes = {"chain": np.arange(chains), "draw": np.arange(length)}
    variables = {
        name: (("chain", "draw", *draws.dims.get(name, ())), np.array(values))
        for name, values in draws.variables.items()
    }
    used = {dim for dims in draws.dims.values() for dim in dims}
    coords = {name: list(labels) for name, labels in draws.coords.items() if name in used}
    groups = {"posterior": xr.Dataset(variables, coords=axes | coords)}
    # A tree reads "/" as a path, and a variable can't share a name with an axis.
    name = target.replace("/", "_") + ("_" if target in (*axes, "row") else "")

    def by_row(values: np.ndarray) -> Any:
        shaped = values.reshape(chains, length, -1)
        coords = axes | {"row": np.arange(shaped.shape[2])}
        return xr.Dataset({name: (("chain", "draw", "row"), shaped)}, coords=coords)

    if rows is not None:
        drawn = posterior.of_draws()
        require_memory(32 * len(rows) * chains * length, f"The draws of {len(rows):,} rows")
        each = (np.arange(chains * length)[:, None] + 0.5) / (chains * length)
        predictions = Blocks(rows, drawn.predictive, drawn.width).map(
            lambda block, span: block.sample(np.random.default_rng(span.start), each), axis=1
        )
        groups["posterior_predictive"] = by_row(predictions)
    if rows is not None and y is not None:
        groups["log_likelihood"] = by_row(log_likelihoods(posterior, rows, y).T)
        groups["observed_data"] = xr.Dataset({name: ("row", y)}, {"row": np.arange(len(y))})
    return xr.DataTree.from_dict(groups)
