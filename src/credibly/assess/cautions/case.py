"""What a check is given: the working regression of the correction, on a sample of the rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credibly.assess.robust.dependence import Units
from credibly.assess.robust.sandwich import Regression
from credibly.matrices import as_dense
from credibly.posterior.correction import Correction
from credibly.posterior.fit import Fit
from credibly.tables.columns import NumberColumn
from credibly.tables.frames import Inputs
from credibly.tables.training import Training


@dataclass(frozen=True)
class Case:
    fit: Fit
    correction: Correction
    regression: Regression
    data: Training  # of which the regression's rows are a sample
    inputs: Inputs  # the same rows, as they were given
    units: Sequence[Units] = ()  # in which errors may be alike

    @cached_property
    def numbers(self) -> dict[str, np.ndarray]:
        """The sample's numeric inputs that vary."""
        encoding = self.data.encoding
        names = [c.name for c in encoding.columns if isinstance(c, NumberColumn) and c.low < c.high]
        values = self.data.rows.values[self.regression.sample.places]
        by_column = np.ascontiguousarray(as_dense(values).T)
        return {name: by_column[encoding.places[name].start] for name in names}

    @cached_property
    def sources(self) -> list[frozenset[str]]:
        """The table's columns behind each coefficient of the regression."""
        return self.correction.columns.sources * self.regression.sample.score.shape[1]

    def columns_of(self, harms: np.ndarray, least: float) -> list[str]:
        """Those of the coefficients whose harm is above `least`, the worst first."""
        order = (j for j in np.argsort(-harms, kind="stable") if harms[j] > least)
        return list(dict.fromkeys(name for j in order for name in sorted(self.sources[j])))
