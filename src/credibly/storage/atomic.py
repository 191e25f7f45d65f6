"""Replace a file all at once, so that a kill or a full disk leaves the earlier one whole."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a temporary file that takes the place of `path` if the block ends well."""
    given = Path(path)
    if given.exists() and not given.is_file():
        # A pipe or device can't be renamed over, and holds nothing to lose.
        with open(given, "wb") as stream:
            yield stream
        return
    target = given.resolve()  # write through a link, rather than replace it
    temporary = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        with open(temporary, "xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        with suppress(FileNotFoundError):
            temporary.chmod(stat.S_IMODE(target.stat().st_mode))
        os.replace(temporary, target)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):
            raise OSError(error.errno, error.strerror, str(given)) from None
        raise
    finally:
        with suppress(OSError):
            temporary.unlink()
