"""Read a text file of any encoding as UTF-8."""

import codecs
import io
import re
from collections.abc import Iterator

import pyarrow as pa

from credibly.errors import DataError
from credibly.tables.reading.cells import TEXT, try_cast
from credibly.tables.reading.options import Context, flag

_WIDE = ["utf-16", "utf-16-le", "utf-16-be", "utf-32"]
# UTF-16 and UTF-32 have a byte-order mark, or zeros beside the first letters.
_WIDE_START = re.compile(rb"\xff\xfe|\xfe\xff|\0\0\xfe\xff|(.\0){3}|(\0.){3}")
# Central European and Turkish are left out: a few names can't tell them from Western European.
LEGACY = ["cp1252", "cp1251", "cp1253", "cp1255", "cp1256", "cp874", "koi8-r", "cp932", "euc-jp"]
LEGACY += ["gb18030", "cp949", "big5"]
_LEAST_CONFIDENCE = 0.025  # below it are a few stray accents, which fit any alphabet


def utf8_pieces(stream: io.BufferedReader, context: Context) -> Iterator[tuple[bytes, bool]]:
    """Pieces of whole characters, each with whether it is the last.

    The first that is not ASCII decides the encoding, however far into the file it is.
    """
    encoding, decoder = context.options.encoding, None
    while True:
        data = stream.read(context.block_bytes)
        for _ in range(3):  # the rest of a UTF-8 character
            data += stream.read(b"\x80" <= stream.peek(1)[:1] <= b"\xbf")
        is_last = not stream.peek(1)
        is_utf8 = not decoder and (data.isascii() or try_cast(pa.array([data]), TEXT) is not None)
        if encoding is None and ((is_wide := _WIDE_START.match(data)) or not data.isascii()):
            encoding = "utf-8" if is_utf8 and not is_wide else _encoding_of(data, context)
        if encoding and not (is_utf8 and encoding == "utf-8"):
            decoder = decoder or codecs.getincrementaldecoder(encoding)()
            if not encoding.startswith("utf-8"):
                context.encoding = None if "utf" in encoding else encoding
                remedy = f" If its letters look wrong, pass {flag('encoding')}."
                context.say(f"Read the file as {encoding}.{'' if 'utf' in encoding else remedy}")
            try:
                data = decoder.decode(data, is_last).encode()
            except UnicodeError:
                raise DataError(
                    f"The file is not valid {encoding}. It may be cut short, in two encodings, or "
                    f"not text; otherwise name its encoding with {flag('encoding')}."
                ) from None
        data = data.removeprefix(codecs.BOM_UTF8)
        yield data.replace(b"\0", b"") if b"\0" in data else data, is_last


def _encoding_of(data: bytes, context: Context) -> str:
    """Of bytes that are not plain UTF-8: the fitted file's, or else chardet's guess."""
    import chardet

    # Columns of numbers would drown the few letters that tell.
    words = [cell for cell in dict.fromkeys(re.split(b'[\r\n,;\t"]', data)) if not cell.isascii()]
    if not _WIDE_START.match(data):
        if 2 * sum("\ufffd" not in word.decode(errors="replace") for word in words) >= len(words):
            return "utf-8"  # with some damage, which another encoding would spread to the rest
        if context.like and context.like.encoding:
            return context.like.encoding
    sample, among = (data, _WIDE) if _WIDE_START.match(data) else (b" ".join(words), LEGACY)
    guess = chardet.detect(
        sample, include_encodings=among, no_match_encoding=among[0], compat_names=False
    )
    return (guess["confidence"] > _LEAST_CONFIDENCE and guess["encoding"]) or "cp1252"
