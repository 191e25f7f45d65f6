"""Which of a linear model's coefficients matter."""

import numpy as np
import pandas as pd

from credibly.posterior.annotated import Annotated
from credibly.posterior.blocks import tails
from credibly.posterior.linear.base import LinearPosterior
from credibly.tables.encoding import Encoding


def shortlist(posterior: LinearPosterior, encoding: Encoding, level: float) -> pd.DataFrame:
    tails(level)
    contrasted = posterior.against_commonest(encoding)
    outputs, width = contrasted.moments()[0].shape
    first = int(posterior.model.intercept is not None)
    rows = np.arange(outputs * (first + width - 1)).reshape(outputs, -1)[:, first:].ravel()
    table = contrasted.summary(level).iloc[rows][["mean", "sd", "lower", "upper"]]
    if table["lower"].isna().any():
        raise ValueError('A shortlist needs intervals, and method="map" has none. Use another.')
    sd = posterior.fixed.sd[contrasted.design.shown]
    table = table.assign(per_sd=table["mean"] * np.tile(sd, outputs))
    table = table[(table["lower"] > 0) | (table["upper"] < 0)]
    verdict = (
        f"Listed are the coefficients whose {100 * level:g}% interval excludes zero, largest "
        "effect per sd of the column first. Columns that can stand in for each other may matter "
        "together though none is listed."
    )
    table = table.sort_values("per_sd", key=np.abs, ascending=False)
    return Annotated.of(table, level=level, verdict=verdict)
