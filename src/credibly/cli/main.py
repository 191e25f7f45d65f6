"""The program's entry: process-wide settings, and one message for anything that goes wrong."""

import gc
import os
import signal
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from credibly.cli import terminal
from credibly.cli.commands import app
from credibly.errors import FormulaError
from credibly.runtime import interruptible

BAD_INPUT, INTERRUPTED, CLOSED_PIPE = 2, 130, 141
CACHE_BYTES = 2**29
YOUNG_OBJECTS = 100_000  # between searches for garbage, which slow imports down and find none


def main() -> NoReturn:
    _keep_compiled_code()
    gc.set_threshold(YOUNG_OBJECTS)
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError):
            stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        status = interruptible(run)
    except KeyboardInterrupt:
        terminal.console(stderr=True).show_cursor()
        terminal.note("Stopped.")
        import multiprocessing

        for worker in multiprocessing.active_children():
            worker.terminate()
        # At once: a thread may be inside a compiler that can't be told to stop.
        os._exit(INTERRUPTED)
    gc.freeze()  # or Python would search every module for garbage as it exits
    sys.exit(status)


def run(arguments: list[str] | None = None) -> int:
    """Run one command, and give its exit status."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: terminal.warn(str(message))
            try:
                app(arguments, prog_name="credibly")
            finally:
                sys.stdout.flush()
    except SystemExit as stop:
        # Typer and Rich turn a closed pipe into an exit.
        return (
            _closed_pipe() if isinstance(stop.__context__, BrokenPipeError) else int(stop.code or 0)
        )
    except BrokenPipeError:
        return _closed_pipe()
    except OSError as error:
        terminal.fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))
    except MemoryError:
        terminal.fail("Out of memory. Use fewer rows or columns, or --model linear.")
    except FormulaError as error:
        terminal.fail(*str(error).rsplit("\n", 2))
    except (ValueError, ImportError) as error:
        terminal.fail(" ".join(str(error).splitlines()))
    return BAD_INPUT


def _closed_pipe() -> int:
    # Python flushes standard output once more as it exits.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return CLOSED_PIPE


def _keep_compiled_code() -> None:
    """Have JAX, if it is ever imported, keep compiled networks on disk."""
    with suppress(OSError, RuntimeError):
        home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        folder = Path(home, "credibly", "compiled")
        existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        if os.access(existing, os.W_OK):
            os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(folder))
            os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(CACHE_BYTES))
            os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
