"""Raw cells. Every kind of file becomes blocks: Arrow tables of consecutive rows.

A block's column is text to interpret, numbers or times that need no interpreting, or a dictionary
where the file itself declares a category.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from credibly.tables.marks import MARKS, WORDS

Cells: TypeAlias = pa.ChunkedArray
TEXT = pa.large_string()
NO_TEXT = pa.scalar(None, TEXT)


def is_numeric(cells: Cells) -> bool:
    return pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)


def as_mask(flags: Cells) -> np.ndarray:
    """Arrow booleans as NumPy's, with null as False."""
    return (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)


def matches(text: Cells, pattern: str) -> np.ndarray:
    return as_mask(pc.match_substring_regex(text, pattern))


def any_match(text: Cells, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())


def try_cast(cells: Cells, to: pa.DataType) -> Cells | None:
    try:
        cells[:100].cast(to)  # a cast that fails still visits every cell, slowly
        return cells.cast(to)
    except pa.ArrowInvalid:
        return None


def as_text(cells: Cells) -> Cells:
    """The cells as a CSV file would spell them."""
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), pa.scalar(None, cells.type), cells)
        cells = try_cast(cells, pa.int64()) or cells
    if pa.types.is_timestamp(cells.type) or pa.types.is_time(cells.type):
        return pc.replace_substring_regex(cells.cast(TEXT), r"( 00:00:00)?\.0+$| 00:00:00$", "")
    return cells.cast(TEXT)


def unmistakable(numbers: Cells) -> Cells:
    """Numbers as text, to stand among other text: 1.2340, since 1.234 could be in thousands."""
    return pc.replace_substring_regex(as_text(numbers), r"^(-?[1-9]\d{0,2}\.\d{3})$", r"\10")


def lengths(text: Cells) -> tuple[int, int]:
    """Of the shortest and the longest cell, in bytes; 0 if all are null."""
    shortest, longest = pc.min_max(pc.binary_length(text)).as_py().values()
    return shortest or 0, longest or 0


def without_marks(text: Cells, na: Sequence[str]) -> Cells:
    """Trimmed text, with null for the usual marks of a missing value and for the user's, `na`."""
    text, marks = pc.utf8_trim_whitespace(text), pa.array([*MARKS, *na], TEXT)
    if lengths(text)[0] > lengths(marks)[1]:
        return text
    return pc.if_else(pc.is_in(text, marks), NO_TEXT, text)


def without_words(text: Cells) -> Cells:
    """With null for what is missing only among numbers or dates."""
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(WORDS, TEXT)), NO_TEXT, text)


def factorize(text: Cells) -> tuple[pa.Array, np.ndarray]:
    """The distinct texts, and each cell's position among them: one past the end for a null."""
    encoded = text.combine_chunks().dictionary_encode()
    return encoded.dictionary, encoded.indices.fill_null(len(encoded.dictionary)).to_numpy()


def concatenated(blocks: Sequence[pa.Table]) -> pa.Table:
    """One block. A column whose type varies becomes floats if that loses nothing, or else text."""
    columns = []
    for parts in map(list, zip(*(block.columns for block in blocks), strict=True)):
        if len({part.type for part in parts}) > 1:
            floats = [is_numeric(part) and try_cast(part, pa.float64()) for part in parts]
            spelled = (unmistakable(part) if is_numeric(part) else as_text(part) for part in parts)
            parts = floats if all(floats) else list(spelled)
        columns.append(pa.chunked_array([chunk for part in parts for chunk in part.chunks]))
    return pa.table(columns, blocks[0].column_names)
