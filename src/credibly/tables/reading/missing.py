"""Turn the marks for a missing value into nulls."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from credibly.tables.marks import MARKS, WORDS
from credibly.tables.reading.cells import NO_TEXT, TEXT, Cells


def without_marks(text: Cells, na: Sequence[str]) -> Cells:
    """Trimmed text, with null for the usual marks and for the user's own, `na`."""
    text, marks = pc.utf8_trim_whitespace(text), pa.array([*MARKS, *na], TEXT)
    if (pc.min(pc.binary_length(text)).as_py() or 0) > pc.max(pc.binary_length(marks)).as_py():
        return text
    return pc.if_else(pc.is_in(text, marks), NO_TEXT, text)


def without_words(text: Cells) -> Cells:
    """With null for what is missing only among numbers or dates."""
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(WORDS, TEXT)), NO_TEXT, text)
