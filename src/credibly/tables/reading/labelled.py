"""The files of Stata, SPSS and SAS, through pyreadstat, with their value labels."""

import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd
import pyarrow as pa

from credibly.errors import DataError
from credibly.tables.marks import NO_ANSWER
from credibly.tables.names import distinct_names, tidy
from credibly.tables.reading import limits
from credibly.tables.reading.cells import TEXT, Cells
from credibly.tables.reading.codes import code_text, is_code
from credibly.tables.reading.options import Context, flag, refusal_of_codes
from credibly.tables.reading.parquet import plain_cells
from credibly.words import listed, shown

# How each kind begins. The groups are named as pyreadstat's functions are.
SIGNATURE = re.compile(
    rb"(?P<dta><stata_dta>|[\x66-\x73][\x00-\x02]\x01\x00)|(?P<sav>\$FL[23]@)"
    rb"|(?P<sas7bdat>\x00{12}\xc2\xea\x81\x60)|(?P<xport>HEADER RECORD\*{7}LIB)"
)
_PROGRAMS = {"dta": "Stata", "sav": "SPSS", "sas7bdat": "SAS", "xport": "SAS"}
_LABELLED_SHARE = 0.75  # of a column's different values; a scale may label only its ends

Labels = Mapping[float | str, str]


def read_labelled(data: io.BytesIO, kind: str, path: Path, context: Context) -> Iterator[pa.Table]:
    """Values that the file declares missing are missing."""
    import pyreadstat

    read, encoding = getattr(pyreadstat, f"read_{kind}"), context.options.encoding
    try:
        _, about = read(data, metadataonly=True, encoding=encoding)
        limits.check_span(1, about.number_columns)
        limits.check_memory(16 * about.number_columns * (about.number_rows or 0))
        data.seek(0)
        frame, about = read(data, encoding=encoding)
        sets = about.value_labels
        # SAS keeps its labels in a catalogue, beside the data.
        catalogues = path.with_name(f"{path.stem}.sas7bcat"), path.with_name("formats.sas7bcat")
        if _PROGRAMS[kind] == "SAS" and (beside := next(filter(Path.is_file, catalogues), None)):
            sets = pyreadstat.read_sas7bcat(beside, encoding=encoding)[1].value_labels
    except DataError:
        raise
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError) as why:
        raise DataError(
            f"The {_PROGRAMS[kind]} file can't be read ({shown(str(why))}). It may be damaged or "
            f"cut short; if its letters are at fault, pass {flag('encoding')}."
        ) from None
    names = distinct_names(list(frame))
    columns = [
        _cells(name, frame[key], sets.get(about.variable_to_label.get(key), {}), context)
        for name, key in zip(names, frame, strict=True)
    ]
    yield pa.table(columns, names)


def _cells(name: str, values: pd.Series, labels: Labels, context: Context) -> Cells:
    """A category if its values have labels, and numbers if only a few do."""
    cells = plain_cells(pa.chunked_array([pa.array(values, from_pandas=True)]))
    if not labels or pa.types.is_temporal(cells.type):
        return cells
    na, real = context.options.marks(name), context.options.marks(name, missing=False)
    seen = sorted(set(cells.drop_null().unique().to_pylist()) - {""})
    texts = {code: code if isinstance(code, str) else code_text(code) for code in seen}
    seen = [code for code in seen if texts[code] not in na and labels.get(code) not in na]
    bare = [code for code in seen if code not in labels]
    unanswered = [code for code in seen if NO_ANSWER.search(labels.get(code, ""))]
    answers = len(seen) - len(unanswered)
    is_category = answers > 0 and len(bare) <= (1 - _LABELLED_SHARE) * answers
    kind = context.kind_of(name) or ("text" if is_category or cells.type == TEXT else "number")
    if kind == "text":
        given = {code: tidy(labels.get(code, "")) or texts[code] for code in seen}
        uses = Counter(tidy(label) for label in labels.values())
        levels = {c: f"{x} ({texts[c]})" if uses[x] > 1 else x for c, x in given.items()}
        context.declare(name, list(levels.values()), ordered=False)
        named = list(map(levels.get, cells.to_pylist()))
        return pa.chunked_array([named], TEXT).dictionary_encode()
    if cells.type == TEXT:
        return cells

    if unanswered := [code for code in unanswered if texts[code] not in real]:
        sentence = "Values labelled as no answer are missing in {columns}"
        context.say(f"{sentence}; {flag('not_na')} keeps one.", name)
    kept = [code for code in seen if code not in unanswered]
    # "None" for 888 and "More than 20" for 995 are neither amounts nor missing.
    beyond = [code for code in kept if bare and not bare[0] - 2 <= code <= bare[-1] + 2]
    codes = [code for code in beyond if is_code(code) and texts[code] not in real]
    if codes and context.needs(name):
        fact = f"holds amounts, but labels some of them: {listed([labels[c] for c in codes])}"
        raise refusal_of_codes(name, fact, [texts[code] for code in codes])
    return pa.chunked_array([pa.array(values.where(values.isin(kept)).astype(float))])
