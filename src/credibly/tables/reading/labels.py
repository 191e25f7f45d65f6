"""Text columns: one spelling for each category."""

import re
import unicodedata
from collections import Counter, defaultdict
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from credibly.errors import DataError
from credibly.tables.marks import MARKS, literal_marks
from credibly.tables.names import tidy
from credibly.tables.reading import limits
from credibly.tables.reading.cells import TEXT, Cells, lengths, without_marks
from credibly.tables.reading.charsets import LEGACY
from credibly.tables.reading.formats import ColumnFormat
from credibly.tables.reading.options import Context, Declared, flag
from credibly.words import shown

# With more distinct texts than this, a column holds names or prose, which are only trimmed.
_MAX_LABELS = 20_000
_MAX_SPELLINGS = 1000
_SHORT_WORDS = {"y", "n", "m", "f", "t", "no", "ja", "si", "ok", "on", "up"}
_TRUTH = dict.fromkeys(["true", "t", "yes", "y", "1", "wahr", "vrai", "verdadero"], "true")
_TRUTH |= dict.fromkeys(["false", "f", "no", "n", "0", "falsch", "faux", "falso"], "false")


def read_category(
    name: str, text: Cells, declared: Declared, known: ColumnFormat | None, context: Context
) -> tuple[pd.Categorical, ColumnFormat]:
    """With the levels that the file declares, none of which is a slip or a mark for a gap."""
    if known is None:
        given = tuple(map(tidy, declared.levels))
        literal = MARKS.intersection(given).difference(["", *context.options.marks(name)])
        known = ColumnFormat(name, "text", spellings=given, literal=tuple(sorted(literal)))
    count, both = len(declared.levels), [pa.array(declared.levels, TEXT), *text.chunks]
    text, _ = read_labels(name, pa.chunked_array(both), known, context)
    levels = text.drop_null().unique()  # the declared ones, and then any of other files
    codes = pc.index_in(text[count:], levels).fill_null(-1).to_numpy()
    category = pd.Categorical.from_codes(codes, levels.to_pylist(), declared.ordered)
    return category, replace(known, spellings=known.spellings[:_MAX_SPELLINGS])


def read_labels(
    name: str, text: Cells, known: ColumnFormat | None, context: Context
) -> tuple[Cells, ColumnFormat]:
    """The column with null for missing and one spelling a category: those of `known`, if given."""
    if lengths(text)[1] > limits.MAX_CELL_LENGTH:
        raise limits.cell_too_long(f"of column {shown(name)}")
    na, real = context.options.marks(name), context.options.marks(name, missing=False)
    is_prose = len(text[: 2 * _MAX_LABELS].unique()) > _MAX_LABELS
    if is_prose or len(tally := pc.value_counts(text.drop_null())) > _MAX_LABELS:
        text = without_marks(text, na)
        if known and (width := known.code_width):
            text = pc.if_else(pc.ascii_is_decimal(text), pc.ascii_lpad(text, width, "0"), text)
        return text, known or ColumnFormat(name, "text", code_width=_code_width(text))

    cells = tally.field("values").to_pylist()
    labels, counts = list(map(tidy, cells)), Counter[str]()
    for label, count in zip(labels, tally.field("counts").to_pylist(), strict=True):
        counts[label] += count
    literal = literal_marks(counts) if known is None else known.literal
    for mark in MARKS.difference(literal, real).union(na):
        del counts[mark]
    for mark in sorted(counts.keys() & literal) if known is None else ():
        remedy = f"if it means missing, pass {flag('na', mark)}"
        context.say(f"{mark!r} is a category of {{columns}}; {remedy}.", name)

    spelling = _spellings(counts, known or ColumnFormat(name, "text"))
    if any(label != usual and usual not in ("true", "false") for label, usual in spelling.items()):
        context.say("Merged spellings in {columns} that differ in case, spaces or form.", name)
    if (final := list(map(spelling.get, labels))) != cells:
        text = pa.chunked_array([final], TEXT).take(pc.index_in(text, tally.field("values")))
    if known is not None:
        _check_letters(set(spelling.values()), known, context)
        return text, known

    # A model file holds no training rows, so of nearly unique texts only the repeats are kept.
    least = 1 if 2 * len(counts) <= counts.total() else 2
    common = {spelling[label] for label, n in counts.most_common(_MAX_SPELLINGS) if n >= least}
    width = _code_width(pa.array(list(counts), TEXT))
    spellings = tuple(sorted(common))
    return text, ColumnFormat(name, "text", spellings=spellings, literal=literal, code_width=width)


def _check_letters(labels: set[str], known: ColumnFormat, context: Context) -> None:
    """Refuse categories that an encoding, which this file did not state, may have garbled."""
    if not (like := context.like) or not (used := context.encoding) or context.options.encoding:
        return
    for label in sorted(label for label in labels - set(known.spellings) if not label.isascii()):
        raw, others = label.encode(used, "ignore"), [*LEGACY, "cp1250", "cp1254", "cp1257"]
        is_garbled = any(raw.decode(other, "replace") in known.spellings for other in others)
        if is_garbled or (context.learning and used != like.encoding):
            raise DataError(
                f"Read as {used}, column {shown(known.name)} has a new category, {shown(label)}, "
                f"whose letters may be garbled. Name the file's encoding with {flag('encoding')}."
            )


def _key(label: str) -> str:
    # Not all of NFKC: that would make m² and m2, or ① and 1, the same category.
    label = re.sub("[\uff01-\uff5e]", lambda m: unicodedata.normalize("NFKC", m[0]), label)
    return (label.removesuffix(".") if label[-2:-1].isalpha() else label).casefold()


def _spellings(counts: Counter[str], known: ColumnFormat) -> dict[str, str]:
    """For each label, the spelling to use: the known one, or else the commonest."""
    settled = set(known.spellings)
    alike: dict[str, list[str]] = defaultdict(list)
    for label in sorted(settled | set(counts), key=lambda x: (x not in settled, -counts[x], x)):
        alike[_key(label)].append(label)
    is_boolean = (settled or set(alike)) <= {"true", "false"}

    def usual(label: str, key: str) -> str:
        first, *others = alike[key]
        if is_boolean and key in _TRUTH:
            return _TRUTH[key]
        if label not in settled and (code := _as_code(label, known.code_width, settled)):
            return code
        if label == first or settled.intersection(others):
            return label
        # Codes such as aB3 and Ab3, and genotypes such as Aa and AABb, differ by case alone.
        is_code = re.fullmatch(r"\S*\d\S*|..?", key) and key not in _SHORT_WORDS
        is_mixed = sum(bool(re.search("[a-z][A-Z]|[A-Z]{2}[a-z]", x)) for x in alike[key]) > 1
        is_retyped = first in settled and (label.islower() or label.isupper())
        is_slip = is_retyped or 10 * counts[label] <= counts[first]
        return label if is_mixed or (is_code and not is_slip) else first

    return {label: usual(label, _key(label)) for label in counts}


def _as_code(label: str, width: int, settled: set[str]) -> str | None:
    """The code that a spreadsheet turned into this number: 007 for 7 or 7.0."""
    if match := re.fullmatch(r"(0|[1-9][0-9]*)([.,]0+)?", label):
        if width:
            return match[1].zfill(width)
        return next((code for code in (match[1], match[1] + ".0") if code in settled), None)
    return label.replace(",", ".") if label.replace(",", ".") in settled else None


def _code_width(text: Cells) -> int:
    if not all(pc.all(pc.ascii_is_decimal(part)).as_py() for part in (text[:100], text)):
        return 0
    shortest, longest = lengths(text)
    return longest if shortest == longest > 1 and pc.any(pc.starts_with(text, "0")).as_py() else 0
