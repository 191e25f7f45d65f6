"""Open a file, a folder or standard input, and tell from its first bytes what kind it is."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote

import pyarrow as pa

from credibly.errors import DataError
from credibly.tables.reading import limits
from credibly.tables.reading.cells import TEXT, Block, Cells, Request
from credibly.tables.reading.delimited import read_delimited
from credibly.tables.reading.excel import read_excel
from credibly.tables.reading.names import renamed_like
from credibly.tables.reading.options import flag
from credibly.tables.reading.parquet import read_parquet, unpacked_size
from credibly.words import counted, listed, shown

Source = str | os.PathLike[str]

PART_BYTES = 2**26
_GZIP, _PARQUET = b"\x1f\x8b", b"PAR1"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_OTHER_ARCHIVES = (b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf", b"Rar!\x1a")
_TABLE_SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".pq")


def read_blocks(source: Source, request: Request) -> Iterator[Block]:
    """The input's blocks of rows, none empty, all with the same columns in the same order."""
    if os.fspath(source) == "-" or not os.path.isdir(Path(source).expanduser()):
        yield from _file_blocks(source, request)
        return
    folder = Path(source).expanduser()
    files = _tables_in(folder)
    if not files:
        raise DataError(f"The folder {str(folder)!r} holds no CSV, TSV or Parquet file.")
    request.remarks.note(f"Read {counted(len(files), 'file')} of the folder, in order of name.")
    files, request = files[request.part[0] :: request.part[1]], replace(request, part=(0, 1))
    sizes = [max(1, file.stat().st_size) for file in files]
    total, done = sum(sizes), 0
    names = None
    for file, size in zip(files, sizes, strict=True):
        inner = file.relative_to(folder)
        try:
            for block in _file_blocks(file, request):
                block = _with_partitions(block, inner)
                names = names or block.names
                fraction = (done + size * (block.fraction or 0)) / total
                yield replace(_aligned(block, list(names)), fraction=fraction)
        except DataError as error:
            raise DataError(f"In {shown(str(inner))}: {error}") from None
        done += size


def count_parts(path: Source) -> int:
    """The shares that the input can be read in: a folder's files, or runs of row groups."""
    target = Path(path).expanduser()
    if target.is_dir():
        return len(_tables_in(target))
    import pyarrow.parquet

    with suppress(OSError, pa.ArrowException):
        metadata = pyarrow.parquet.read_metadata(target)
        return max(1, min(metadata.num_row_groups, 1 + unpacked_size(metadata) // PART_BYTES))
    return 1


def size_in_memory(path: Source) -> int | None:
    """Roughly how many bytes the table takes once read.

    None if it can't be told without using up the input, as for a pipe, or if it can't be opened.
    """
    with suppress(OSError, EOFError, zlib.error, ValueError, pa.ArrowException):
        target = Path(path).expanduser()
        if os.fspath(path) != "-" and target.is_dir():
            return sum(map(_size_of_file, _tables_in(target)))
        if os.fspath(path) != "-" and target.is_file():
            return _size_of_file(target)
    return None


def _size_of_file(path: Path) -> int:
    size = path.stat().st_size
    with path.open("rb") as file:
        start = file.read(2**18)
    if start.startswith(_PARQUET):
        import pyarrow.parquet

        return unpacked_size(pyarrow.parquet.read_metadata(path))
    if start.startswith(_WORKBOOKS):
        return 3 * size
    packed = len(start)
    if start.startswith(_GZIP):
        inflater = zlib.decompressobj(wbits=31)
        start = inflater.decompress(start, 2**22)
        packed -= len(inflater.unconsumed_tail) + len(inflater.unused_data)
    cells = start.count(b"\n") + max(start.count(separator) for separator in b",;\t|")
    return size * max(len(start), 8 * cells) // max(1, packed)


def _tables_in(folder: Path) -> list[Path]:
    """Files such as _SUCCESS and .part.crc are a writer's bookkeeping."""
    return sorted(
        file
        for file in folder.rglob("*")
        if file.name.lower().endswith(_TABLE_SUFFIXES)
        and not any(part.startswith((".", "_")) for part in file.relative_to(folder).parts)
        and file.is_file()
    )


def _with_partitions(block: Block, path: Path) -> Block:
    """Spark, Dask and Arrow keep a column in folder names, as in year=2024/part-0.parquet."""
    names, columns = list(block.names), list(block.columns)
    for part in path.parts[:-1]:
        name, equals, value = (unquote(piece) for piece in part.partition("="))
        if equals and name and name not in names:
            cell = pa.scalar("" if value == "__HIVE_DEFAULT_PARTITION__" else value, TEXT)
            names.append(name)
            columns.append(Cells(pa.chunked_array([pa.repeat(cell, len(block))])))
    return replace(block, names=names, columns=columns)


def _aligned(block: Block, names: list[str]) -> Block:
    columns = dict(zip(renamed_like(block.names, names), block.columns, strict=True))
    if odd := sorted(set(columns) ^ set(names)):
        raise DataError(
            f"The columns differ from those of the folder's first file, in {listed(odd)}. "
            "Keep only the parts of one table in the folder."
        )
    return replace(block, names=names, columns=[columns[name] for name in names])


def _file_blocks(source: Source, request: Request) -> Iterator[Block]:
    label = "standard input" if os.fspath(source) == "-" else repr(os.fspath(source))
    try:
        with ExitStack() as stack:
            if os.fspath(source) != "-":
                file: BinaryIO = stack.enter_context(Path(source).expanduser().open("rb"))
            elif sys.stdin is None or sys.stdin.isatty():
                raise DataError("Nothing is piped to standard input. Name a file instead of '-'.")
            else:
                file = sys.stdin.buffer
            size = 0
            with suppress(OSError):
                size = os.fstat(file.fileno()).st_size if file.seekable() else 0
            for block in _parsed(file, request):
                if block.fraction is None and size:
                    block = replace(block, fraction=min(1.0, file.tell() / size))
                if len(block):
                    yield block
    except FileNotFoundError:
        raise DataError(f"There is no file {label}.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise DataError(f"The gzip data of {label} is damaged or cut short.") from None
    except OSError as error:
        raise DataError(f"Can't read {label}: {error.strerror or error}.") from None


def _parsed(file: BinaryIO, request: Request) -> Iterator[Block]:
    start = file.read(8)
    is_plain_file = file.seekable() and file.tell() == len(start)
    stream: Any = _Rewound(start, file)
    if start.startswith(_GZIP):
        stream, is_plain_file = gzip.GzipFile(fileobj=stream, mode="rb"), False
        start = stream.read(8)
        stream = _Rewound(start, stream)
    if start.startswith(_WORKBOOKS):
        return read_excel(_all_of(stream), request)
    if start.startswith(_OTHER_ARCHIVES):
        raise DataError("The file is compressed with something other than gzip. Unpack it first.")
    if request.options.sheet is not None:
        request.remarks.note(f"The file is not a workbook, so {flag('sheet')} has no effect.")
    if start.startswith(_PARQUET) and not start[4:5].isalnum() and start[4:5] not in b",;\t_":
        return read_parquet(file if is_plain_file else io.BytesIO(_all_of(stream)), request)
    return read_delimited(stream, request, may_block=not file.seekable())


def _all_of(stream: BinaryIO) -> bytes:
    data = io.BytesIO()
    while piece := stream.read(2**24):
        data.write(piece)
        limits.check_memory(data.tell())
    return data.getvalue()


class _Rewound:
    """A stream with the bytes that were read from it put back, since a pipe can't seek."""

    def __init__(self, start: bytes, rest: BinaryIO) -> None:
        self._start, self._rest = start, rest

    def read(self, size: int) -> bytes:
        head, self._start = self._start[:size], self._start[size:]
        return head + self._rest.read(size - len(head))
