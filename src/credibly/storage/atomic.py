"""Replace a file all at once, so that a kill or a full disk leaves the earlier one whole."""

import glob
import os
import secrets
import stat
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

TOKEN_DIGITS = 8


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a temporary file that takes the place of `path` if the block ends well.

    Any that a killed writer of the same path left behind is removed.
    """
    given = Path(path)
    if given.exists() and not given.is_file():
        # A pipe or device can't be renamed over, and holds nothing to lose.
        with open(given, "wb") as stream:
            yield stream
        return
    target = given.resolve()  # write through a link, rather than replace it
    stem = f".{target.name[:100]}."
    temporary = target.with_name(f"{stem}{secrets.token_hex(TOKEN_DIGITS // 2)}.tmp")
    try:
        with ExitStack() as held:
            # Under the folder's lock, no writer's file is seen before it is locked.
            with _locked(target.parent, wait=True):
                _remove_abandoned(target.parent, stem)
                stream = held.enter_context(open(temporary, "xb"))
                held.enter_context(_locked(temporary))
            with stream:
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


def _remove_abandoned(folder: Path, stem: str) -> None:
    for path in folder.glob(f"{glob.escape(stem)}{'[0-9a-f]' * TOKEN_DIGITS}.tmp"):
        with suppress(OSError), _locked(path) as is_abandoned:
            if is_abandoned:
                path.unlink()


@contextmanager
def _locked(path: Path, wait: bool = False) -> Iterator[bool]:
    """Whether a lock was had, which ends with the block or with the process."""
    if sys.platform == "win32":  # which itself refuses to remove a file that is open
        yield True
        return
    import fcntl

    with ExitStack() as held:
        try:
            held.callback(os.close, descriptor := os.open(path, os.O_RDONLY))
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            is_had = True
        except OSError:  # another has it, or the file system has no locks
            is_had = False
        yield is_had
