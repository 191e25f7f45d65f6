"""Text columns: one spelling for each category."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from credibly.tables.reading import limits
from credibly.tables.reading.cells import TEXT
from credibly.tables.reading.formats import ColumnFormat
from credibly.tables.reading.missing import MARKS, literal_marks, without_marks
from credibly.tables.reading.names import tidy
from credibly.tables.reading.options import flag
from credibly.tables.reading.remarks import Remarks
from credibly.words import shown

# With more distinct texts than this, a column holds names or prose, which are only trimmed.
_MAX_LABELS = 20_000
_MAX_SPELLINGS = 1000
# Other short codes can differ by case alone, as the genotypes AA, Aa and aa do.
_SHORT_WORDS = {"y", "n", "m", "f", "t", "no", "ja", "si", "ok", "on", "up"}
_TRUTH = dict.fromkeys(["true", "t", "yes", "y", "1", "wahr", "vrai", "verdadero"], "true")
_TRUTH |= dict.fromkeys(["false", "f", "no", "n", "0", "falsch", "faux", "falso"], "false")


def read_labels(
    name: str,
    text: pa.ChunkedArray,
    known: ColumnFormat | None,
    na: Sequence[str],
    remarks: Remarks,
) -> tuple[pa.ChunkedArray, ColumnFormat]:
    """The column with null for missing and one spelling a category: those of `known`, if given."""
    if (pc.max(pc.binary_length(text)).as_py() or 0) > limits.MAX_CELL_LENGTH:
        raise limits.cell_too_long(f"of column {shown(name)}")
    tally = _tally(text)
    if tally is None:
        column = known or ColumnFormat(name, "text")
        text = without_marks(text, MARKS.difference(column.literal).union(na))
        if known is None:
            return text, ColumnFormat(name, "text", code_width=_code_width(text))
        return _padded(text, known.code_width), known

    tidied = {cell: tidy(cell) for cell in tally}
    counts: Counter[str] = Counter()
    for cell, label in tidied.items():
        counts[label] += tally[cell]
    literal = literal_marks(counts) if known is None else known.literal
    for mark in MARKS.difference(literal).union(na):
        counts.pop(mark, None)
    for mark in literal:
        if mark in counts and known is None:
            remedy = f"if it means missing, pass {flag('na', mark)}"
            remarks.about(name, f"{mark!r} is a category of {{columns}}; {remedy}.")

    if any(label.lower() in ("subtotal", "sub-total", "grand total") for label in counts):
        sentence = "Some rows seem to be subtotals, by {columns}. If so, delete them first."
        remarks.about(name, sentence, warn=True)

    spelling = _spellings(counts, known)
    changed = [label for label in counts if spelling[label] != label]
    if changed and not set(spelling.values()) <= {"true", "false"}:
        example = f"{shown(changed[0])} as {shown(spelling[changed[0]])}"
        remarks.note(
            f"Other spellings of a category of {shown(name)} were read as it, such as {example}.",
            topic=f"spellings of {name}",
        )
    final = [spelling.get(label) for label in tidied.values()]
    if final != list(tidied):
        positions = pc.index_in(text, pa.array(list(tidied), TEXT))
        text = pc.take(pa.chunked_array([pa.array(final, TEXT)]), positions)
    if known is not None:
        return text, known

    merged: Counter[str] = Counter()
    for label, count in counts.items():
        merged[spelling[label]] += count
    # A model file holds no training rows, so of nearly unique texts only the repeats are kept.
    least = 1 if 2 * len(merged) <= merged.total() else 2
    common = [label for label, count in merged.most_common(_MAX_SPELLINGS) if count >= least]
    width = _code_width(pa.array(list(merged), TEXT))
    return text, ColumnFormat(
        name, "text", spellings=tuple(sorted(common)), literal=literal, code_width=width
    )


def _tally(text: pa.ChunkedArray) -> dict[str, int] | None:
    start = text[: 2 * _MAX_LABELS]
    if len(text) > len(start) and pc.count_distinct(start).as_py() > _MAX_LABELS:
        return None
    tally = pc.value_counts(text)
    if len(tally) > _MAX_LABELS:
        return None
    cells, counts = (tally.field(part).to_pylist() for part in ("values", "counts"))
    return {cell: count for cell, count in zip(cells, counts, strict=True) if cell is not None}


def _key(label: str) -> str:
    # Not all of NFKC: that would make m² and m2, or ① and 1, the same category.
    if not label.isascii():
        label = re.sub("[\uff01-\uff5e]", lambda m: unicodedata.normalize("NFKC", m[0]), label)
    return (label.removesuffix(".") if label[-2:-1].isalpha() else label).casefold()


def _spellings(counts: Counter[str], known: ColumnFormat | None) -> dict[str, str]:
    """For each label, the spelling to use: the known one, or else the commonest."""
    settled = set(known.spellings) if known else set()
    settled_by_key = defaultdict(list)
    for label in settled:
        settled_by_key[_key(label)].append(label)
    groups = defaultdict(list)
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        groups[_key(label)].append(label)
    is_boolean = (settled or set(groups)) <= {"true", "false"}

    spelling = {}
    for key, group in groups.items():
        commonest = group[0]
        for label in group:
            if label in settled:
                spelling[label] = label
            elif is_boolean and key in _TRUTH:
                spelling[label] = _TRUTH[key]
            elif len(settled_by_key[key]) == 1:
                spelling[label] = settled_by_key[key][0]
            elif known and (code := _as_code(label, known.code_width, settled)):
                spelling[label] = code
            elif _is_slip(key, counts[label], counts[commonest]):
                spelling[label] = commonest
            else:
                spelling[label] = label
    return spelling


def _is_slip(key: str, count: int, commonest: int) -> bool:
    if len(key) <= 2 and key not in _SHORT_WORDS:
        return 10 * count <= commonest
    return commonest > 1 or key.replace(" ", "").isalpha()  # not identifiers such as aB3 and Ab3


def _as_code(label: str, width: int, settled: set[str]) -> str | None:
    """The code that a spreadsheet turned into this number: 007 for 7 or 7.0."""
    if match := re.fullmatch(r"(0|[1-9][0-9]*)([.,]0+)?", label):
        if width:
            return match[1].zfill(width)
        return next((code for code in (match[1], match[1] + ".0") if code in settled), None)
    return label.replace(",", ".") if label.replace(",", ".") in settled else None


def _code_width(text: pa.ChunkedArray | pa.Array) -> int:
    if not all(pc.all(pc.ascii_is_decimal(part)).as_py() for part in (text[:100], text)):
        return 0
    lengths = pc.min_max(pc.binary_length(text)).as_py()
    padded = lengths["min"] == lengths["max"] > 1 and pc.any(pc.starts_with(text, "0")).as_py()
    return lengths["max"] if padded else 0


def _padded(text: pa.ChunkedArray, width: int) -> pa.ChunkedArray:
    if not width:
        return text
    return pc.if_else(pc.ascii_is_decimal(text), pc.ascii_lpad(text, width, "0"), text)
