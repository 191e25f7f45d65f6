"""Open a file, a folder or standard input, and tell from its first bytes what kind it is."""

import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from credibly.errors import DataError
from credibly.tables.names import renamed_like
from credibly.tables.reading import labelled, limits, parquet
from credibly.tables.reading.cells import TEXT
from credibly.tables.reading.delimited import read_delimited
from credibly.tables.reading.excel import read_excel
from credibly.tables.reading.options import Context
from credibly.words import counted, listed, shown

Source = str | os.PathLike[str]

PART_BYTES = 2**26
_GZIP, _PARQUET = b"\x1f\x8b", re.compile(rb"PAR1[^\w,;\t]")
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_OTHER_ARCHIVES = (b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"Rar!\x1a")
_R_OBJECTS = re.compile(rb"RD[ABX][23]\n|X\n\0\0\0")
_TABLE = re.compile(r"(?i)(?!(.*/)?[._]).*\.([ct]sv(\.gz)?|parquet|pq)")
_BOOKKEEPING = re.compile(r"(^|/)(\.|_(SUCCESS|(common_)?metadata|committed|started))")


def read_blocks(source: Source, context: Context) -> Iterator[pa.Table]:
    """The input's blocks of rows, none empty, all with the same columns in the same order."""
    if os.fspath(source) == "-" or not (folder := Path(source).expanduser()).is_dir():
        yield from _file_blocks(source, context)
        return
    files, others = _listing(folder)
    if not files:
        raise DataError(f"The folder {str(folder)!r} holds no CSV, TSV or Parquet file.")
    context.say(f"Read {counted(len(files), 'file')} of the folder, in order of name.")
    if others:
        rule = "only .csv, .tsv and .parquet files are read, and none that starts with _"
        context.say(f"Left out {listed(others)} of the folder: {rule}.", warn=True)
    files, context.part = files[context.part[0] :: context.part[1]], (0, 1)
    names: list[str] = []
    for done, file in enumerate(files):
        try:
            for block in _file_blocks(folder / file, context):
                block = _with_partitions(block, file)
                names = names or block.column_names
                block = block.rename_columns(renamed_like(block.column_names, names))
                if odd := sorted(set(block.column_names) ^ set(names)):
                    raise DataError(
                        f"The columns differ from those of the first file, in {listed(odd)}. "
                        "Keep only the parts of one table in the folder."
                    )
                context.fraction = (done + (context.fraction or 0)) / len(files)
                yield block.select(names)
        except DataError as error:
            raise DataError(f"In {shown(file)}: {error}") from None


def count_parts(path: Source) -> int:
    """The shares that the input can be read in: a folder's files, or runs of row groups."""
    if (target := Path(path).expanduser()).is_dir():
        return len(_listing(target)[0])
    with suppress(OSError, pa.ArrowException):
        groups, size = parquet.measured(target)
        return max(1, min(groups, 1 + size // PART_BYTES))
    return 1


def size_in_memory(path: Source) -> int | None:
    """Roughly how many bytes the table takes once read; None for a pipe or a bad file."""
    target = Path(path).expanduser()
    if os.fspath(path) == "-" or not target.is_file():
        files = _listing(target)[0] if target.is_dir() else []
        return sum(size_in_memory(target / file) or 0 for file in files) or None
    with suppress(OSError, zlib.error, ValueError, pa.ArrowException), target.open("rb") as file:
        size, start = target.stat().st_size, file.read(2**16)
        if _PARQUET.match(start):
            return parquet.measured(target)[1]
        if start.startswith(_WORKBOOKS) or labelled.SIGNATURE.match(start):
            return 3 * size
        text = zlib.decompressobj(wbits=31).decompress(start) if start.startswith(_GZIP) else start
        cells = text.count(b"\n") + max(text.count(separator) for separator in b",;\t|")
        return size * max(len(text), 8 * cells) // max(1, len(start))
    return None


def _listing(folder: Path) -> tuple[list[str], list[str]]:
    """The tables in a folder, and what else it holds besides a writer's bookkeeping."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file() or path.is_symlink())
    names = [path.relative_to(folder).as_posix() for path in paths]
    others = [name for name in names if not (_TABLE.fullmatch(name) or _BOOKKEEPING.search(name))]
    return list(filter(_TABLE.fullmatch, names)), others


def _with_partitions(block: pa.Table, file: str) -> pa.Table:
    """Spark, Dask and Arrow keep a column in folder names, as in year=2024/part-0.parquet."""
    for name, value in re.findall("([^/=]+)=([^/]*)/", file):
        if unquote(name) not in block.column_names:
            cell = pa.scalar("" if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value), TEXT)
            block = block.append_column(unquote(name), pa.repeat(cell, len(block)))
    return block


def _file_blocks(source: Source, context: Context) -> Iterator[pa.Table]:
    is_piped, path = os.fspath(source) == "-", Path(source).expanduser()
    label = "standard input" if is_piped else repr(os.fspath(source))
    if is_piped and (sys.stdin is None or sys.stdin.isatty()):
        raise DataError("Nothing is piped to standard input. Name a file instead of '-'.")
    try:
        with ExitStack() as stack:
            file: Any = sys.stdin.buffer if is_piped else stack.enter_context(path.open("rb"))
            # A second buffer waits until it is full, so that `peek` is sure even of a pipe.
            stack.callback((stream := io.BufferedReader(file)).detach)
            size = 0 if is_piped else path.stat().st_size
            for block in filter(len, _parsed(stream, path, context)):
                if context.fraction is None and size:
                    context.fraction = min(1.0, file.tell() / size)
                yield block
                context.fraction = None
    except FileNotFoundError:
        raise DataError(f"There is no file {label}.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise DataError(f"The gzip data of {label} is damaged or cut short.") from None
    except OSError as error:
        raise DataError(f"Can't read {label}: {error.strerror or error}.") from None


def _parsed(stream: Any, path: Path, context: Context) -> Iterator[pa.Table]:
    can_seek = is_file = stream.seekable()
    if stream.peek(8).startswith(_GZIP):
        stream, can_seek = gzip.GzipFile(fileobj=stream, mode="rb"), False
    start = stream.peek(32)
    if start.startswith(_WORKBOOKS):
        return read_excel(_in_memory(stream), context)
    if program := labelled.SIGNATURE.match(start):
        return labelled.read_labelled(_in_memory(stream), str(program.lastgroup), path, context)
    is_packed = start.startswith(_OTHER_ARCHIVES)
    if _R_OBJECTS.match(start) or (is_packed and path.suffix.lower() in (".rds", ".rdata", ".rda")):
        raise DataError(
            "The file holds R objects (.rds or .RData), which only R reads. Save the table from R "
            "with arrow::write_parquet, which keeps factors, or with write.csv."
        )
    if is_packed:
        raise DataError("The file is compressed with something other than gzip. Unpack it first.")
    if _PARQUET.match(start):
        return parquet.read_parquet(stream if can_seek else _in_memory(stream), context)
    return read_delimited(stream, context, may_block=not is_file)


def _in_memory(stream: Any) -> io.BytesIO:
    data = io.BytesIO()
    while data.write(stream.read(2**24)):
        limits.check_memory(data.tell())
    data.seek(0)
    return data
