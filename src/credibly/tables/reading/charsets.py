"""Turn a text file of any usual encoding into UTF-8."""

import codecs
import re
from typing import BinaryIO

import pyarrow as pa

from credibly.errors import DataError
from credibly.tables.reading.options import flag
from credibly.tables.reading.remarks import Remarks

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_LEGACY = ["cp1252", "cp1250", "cp1251", "cp1253", "cp1255", "cp1256", "cp874", "koi8_r"]
_LEGACY += ["cp932", "euc_jp", "gb18030", "cp949", "big5"]
# The bytes that UTF-8 or Windows-1252 can't decode, as Windows reads them.
_ESCAPED = {0xDC00 + b: bytes([b]).decode("cp1252", "ignore") or chr(b) for b in range(128, 256)}
_CONTROLS = bytes([*range(1, 9), *range(14, 26), 28, 29])


class Utf8Reader:
    """Reads a binary stream as UTF-8, without a byte-order mark or NUL padding.

    The encoding is decided at the first byte that is not ASCII, however far into the file it is.
    """

    def __init__(self, stream: BinaryIO, encoding: str | None, remarks: Remarks) -> None:
        self._stream, self._remarks = stream, remarks
        self._given = encoding is not None
        self._encoding = encoding
        self._decoder: codecs.IncrementalDecoder | None = None
        self._started = False
        self.at_end = False

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        self.at_end = len(data) < size
        if not data[-1:].isascii() and not self.at_end:
            data += self._rest_of_word()
        is_first, self._started = not self._started, True
        if is_first and self._encoding is None:
            self._encoding = _wide_encoding(data)
            self._given = self._encoding is not None
        if self._given or self._decoder is not None or not data.isascii():
            data = self._transcoded(data)
        if is_first:
            start = data[:4096]
            if len(start) - len(start.translate(None, _CONTROLS)) > 2 + len(start) // 50:
                raise DataError(
                    "The file is not text, Excel or Parquet. Save the table as CSV or, if it is "
                    f"text, name its encoding with {flag('encoding')}."
                )
            data = data.removeprefix(codecs.BOM_UTF8)
        return data.replace(b"\0", b"") if b"\0" in data else data

    def _rest_of_word(self) -> bytes:
        """The bytes up to the next ASCII one, so that a read does not split a UTF-8 character."""
        rest = b""
        while len(rest) < 4096 and (byte := self._stream.read(1)):
            rest += byte
            if byte.isascii():
                break
        return rest

    def _transcoded(self, data: bytes) -> bytes:
        if self._decoder is None:
            if self._encoding is None:
                self._encoding = _guess(data)
                if self._encoding != "utf-8":
                    self._remarks.note(
                        f"The file is not UTF-8 and was read as {self._encoding}; if its letters "
                        f"look wrong, pass {flag('encoding')}."
                    )
            forgiving = not self._given and self._encoding in ("utf-8", "cp1252")
            errors = "surrogateescape" if forgiving else "strict"
            self._decoder = codecs.getincrementaldecoder(self._encoding)(errors)
        if self._encoding == "utf-8" and not self._decoder.getstate()[0] and _is_utf8(data):
            return data
        try:
            text = self._decoder.decode(data, self.at_end)
        except UnicodeError:
            raise DataError(
                f"The file is not valid {self._encoding} text. It may be cut short; otherwise "
                f"name its encoding with {flag('encoding')}, such as utf-8 or cp1252."
            ) from None
        try:
            return text.encode()
        except UnicodeEncodeError:
            self._remarks.warn(
                f"Some bytes are not valid {self._encoding} and were read as Western European "
                f"letters. If they look wrong, pass {flag('encoding')}."
            )
            return text.translate(_ESCAPED).encode(errors="replace")


def _is_utf8(data: bytes) -> bool:
    """Arrow checks without copying, several times faster than decoding."""
    offsets = pa.array([0, len(data)], pa.int64()).buffers()[1]
    try:
        whole = pa.Array.from_buffers(pa.large_string(), 1, [None, offsets, pa.py_buffer(data)])
        whole.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _wide_encoding(data: bytes) -> str | None:
    for bom, encoding in _BOMS:
        if data.startswith(bom):
            return encoding
    start = data[:2048]
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 4 and min(even, odd) < len(start) / 40:
        return "utf-16-be" if even > odd else "utf-16-le"
    return None


def _guess(data: bytes) -> str:
    first = re.search(rb"[\x80-\xff]", data)
    start = data.rfind(b"\n", 0, first.start()) + 1 if first else 0
    lines = data[start : start + 2**18].splitlines()
    sample = b"\n".join([line for line in lines if not line.isascii()][:500])
    text = codecs.getincrementaldecoder("utf-8")("surrogateescape").decode(sample + b"\n")
    invalid = len(re.findall("[\udc80-\udcff]", text))
    if data.startswith(codecs.BOM_UTF8) or 2 * invalid <= len(re.findall("[^\0-\x7f]", text)):
        return "utf-8"
    # Statistical detectors are unsure of Western text, where accents stand alone among ASCII.
    runs = re.findall(rb"[\x80-\xff]+", sample)
    in_words = sum(len(run) for run in runs if len(run) > 2)
    if 4 * in_words <= sum(map(len, runs)) and not re.search(rb"[\x81\x8d\x8f\x90\x9d]", sample):
        return "cp1252"
    import charset_normalizer

    best = charset_normalizer.from_bytes(sample, cp_isolation=_LEGACY).best()
    return best.encoding if best else "cp1252"
