"""Raw cells in Arrow arrays: what every kind of file is turned into before it is interpreted."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from credibly.tables.reading.formats import TableFormat
from credibly.tables.reading.options import ReadOptions
from credibly.tables.reading.remarks import Remarks

TEXT = pa.large_string()
NO_TEXT = pa.scalar(None, TEXT)


@dataclass(frozen=True)
class Cells:
    """One column of a block.

    Attributes:
        text: The cells as written; None if the file holds typed values only.
        values: Numbers or timestamps that need no interpreting; null where only `text` has the
            cell, and None if that is so for all.
        is_category: The file itself declares the column a category.
    """

    text: pa.ChunkedArray | None = None
    values: pa.ChunkedArray | None = None
    is_category: bool = False

    @property
    def array(self) -> pa.ChunkedArray:
        """The cells in the form nearest to the file's own."""
        return self.values if self.text is None else self.as_text()

    def __len__(self) -> int:
        return len(self.values if self.text is None else self.text)  # type: ignore[arg-type]

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in (self.text, self.values) if part is not None)

    def as_text(self) -> pa.ChunkedArray:
        if self.values is None or (self.text is not None and not self.text.null_count):
            return self.text
        spelled = self.values.cast(TEXT)
        if pa.types.is_floating(self.values.type):
            spelled = pc.if_else(pc.is_nan(self.values), NO_TEXT, spelled)
        return spelled if self.text is None else pc.coalesce(self.text, spelled)

    def select(self, rows: slice | pa.Array) -> "Cells":
        """The rows of a slice or of a boolean mask."""

        def pick(part: pa.ChunkedArray | None) -> pa.ChunkedArray | None:
            if part is None:
                return None
            return part[rows] if isinstance(rows, slice) else part.filter(rows)

        return Cells(pick(self.text), pick(self.values), self.is_category)


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a table, without its header.

    Attributes:
        separator: That of a text file, which hints at its locale.
        has_points: The parser has already read some numbers with a decimal point.
        fraction: How much of the input is done after this block, if that is known.
    """

    names: Sequence[str]
    columns: Sequence[Cells]
    separator: str | None = None
    has_points: bool = False
    fraction: float | None = None

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def select(self, rows: slice | pa.Array) -> "Block":
        return replace(self, columns=[cells.select(rows) for cells in self.columns])


@dataclass(frozen=True)
class Request:
    """What a file's reader needs to know, and where it leaves its remarks."""

    options: ReadOptions
    like: TableFormat | None
    verbatim: Sequence[str]
    remarks: Remarks
    block_bytes: int
    whole: bool
    part: tuple[int, int] = (0, 1)  # which of how many shares of the input


def text_array(cells: Iterable[str | None]) -> pa.ChunkedArray:
    return pa.chunked_array([pa.array(cells, TEXT)])


def is_numeric(array: pa.ChunkedArray) -> bool:
    return pa.types.is_integer(array.type) or pa.types.is_floating(array.type)


def as_mask(flags: pa.ChunkedArray | pa.Array) -> np.ndarray:
    """Arrow booleans as NumPy's, with null as False."""
    return (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)


def try_cast(text: pa.ChunkedArray, to: pa.DataType) -> pa.ChunkedArray | None:
    try:
        if len(text) > 1000:  # a cast that fails still visits every cell, slowly
            text[:100].cast(to)
        return text.cast(to)
    except pa.ArrowInvalid:
        return None


def factorize(text: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    """The distinct texts, and each cell's position among them: one past the end for a null."""
    encoded = text.combine_chunks().dictionary_encode()
    return encoded.dictionary, encoded.indices.fill_null(len(encoded.dictionary)).to_numpy()


def concatenated(blocks: Sequence[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    columns = [_joined(parts) for parts in zip(*(block.columns for block in blocks), strict=True)]
    has_points = any(block.has_points for block in blocks)
    return replace(blocks[-1], columns=columns, has_points=has_points)


def _joined(parts: Sequence[Cells]) -> Cells:
    def chain(arrays: Sequence[pa.ChunkedArray | None], to: pa.DataType) -> pa.ChunkedArray | None:
        if all(array is None for array in arrays):
            return None
        chunks: list[pa.Array] = []
        for array, part in zip(arrays, parts, strict=True):
            chunks += [pa.nulls(len(part), to)] if array is None else array.cast(to, False).chunks
        return pa.chunked_array(chunks, to)

    typed = [part.values for part in parts if part.values is not None]
    is_category = any(part.is_category for part in parts)
    if len({values.type for values in typed}) == 1 and all(part.text is None for part in parts):
        return Cells(None, chain(typed, typed[0].type), is_category)
    if not all(is_numeric(values) for values in typed):
        return Cells(chain([part.as_text() for part in parts], TEXT), None, is_category)
    return Cells(
        chain([part.text for part in parts], TEXT),
        chain([part.values for part in parts], pa.float64()),
        is_category,
    )
