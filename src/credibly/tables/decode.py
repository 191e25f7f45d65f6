"""Encoded rows as a table again, for steps that were fitted on the table itself."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from credibly.tables.cells import as_levels
from credibly.tables.columns import MAX_LEVELS, CategoryColumn, Column, NumberColumn
from credibly.tables.encoded import Encoded
from credibly.tables.encoding import Encoding
from credibly.tables.frames import Inputs
from credibly.tables.survey import survey


@dataclass(frozen=True)
class Decoder:
    encoding: Encoding
    inputs: Inputs  # whose types the columns get
    cells: dict[str, pd.Series]  # of each category, a cell of each level

    @classmethod
    def of(cls, inputs: Inputs) -> "Decoder":
        """Text with many values is held as codes, as a grouping is."""
        columns, cells = list(survey(inputs).columns), {}
        for position, column in enumerate(columns):
            if isinstance(column, CategoryColumn):
                is_many = column.is_identifier or len(column.levels) > MAX_LEVELS
                columns[position] = replace(column, grouping=is_many)
                codes, texts = as_levels(given := inputs.column(position), column.name)
                first = np.unique(codes, return_index=True)[1][-len(texts) :]
                rows = first[pd.Index(texts).get_indexer(column.levels)]
                cells[column.name] = given.iloc[rows].reset_index(drop=True)
        return cls(Encoding(tuple(columns), inputs.named), inputs, cells)

    def table(self, rows: Encoded) -> Any:
        if not self.inputs.is_frame:
            return np.column_stack([self._cells(c, rows, None) for c in self.encoding.columns])
        pairs = zip(self.encoding.columns, self.inputs.data.dtypes, strict=True)
        columns = [self._cells(column, rows, dtype) for column, dtype in pairs]
        return pd.concat(columns, axis=1).set_axis(self.inputs.data.columns, axis=1)

    def _cells(self, column: Column, rows: Encoded, dtype: Any) -> pd.Series:
        place = self.encoding.places[column.name]
        if isinstance(column, CategoryColumn):
            if column.grouping:
                codes = rows.groups[[c.name for c in self.encoding.groups].index(column.name)]
            else:
                levels = rows.dense()[:, place][:, : len(column.levels)]
                codes = np.where(levels.max(axis=1) == 1, levels.argmax(axis=1), -1)
            return self.cells[column.name].reindex(codes).reset_index(drop=True)
        assert isinstance(column, NumberColumn)
        values = rows.dense()[:, place]
        numbers = np.where(values[:, -1] * (column.missing > 0) > 0, np.nan, values[:, 0])
        cells = pd.Series(cells_of(column, numbers))
        if column.kind == "date" and column.zone:
            return cells.dt.tz_localize("UTC").dt.tz_convert(getattr(dtype, "tz", "UTC"))
        keeps_type = dtype is not None and dtype.kind in "iub" and not (numbers % 1).any()
        return cells.astype(dtype) if keeps_type else cells


def cells_of(column: NumberColumn, values: np.ndarray) -> Any:
    """Encoded numbers as the column holds them."""
    if column.kind not in ("date", "duration"):
        return values
    spans = np.round(values * 86400).astype("timedelta64[s]")
    return np.datetime64(0, "s") + spans if column.kind == "date" else spans
