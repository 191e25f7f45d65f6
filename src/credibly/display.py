"""Show a fit's progress to a Python user, on standard error."""

import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from credibly.runtime import Listener, is_heard, listening
from credibly.words import printable

QUIET_SECONDS, REDRAW_SECONDS = 2.0, 0.2


@contextmanager
def showing_progress(verbose: int = 0) -> Iterator[None]:
    """If `verbose`, in lines. Otherwise only on a terminal, in one line that is then wiped."""
    is_terminal = getattr(sys.stderr, "isatty", lambda: False)()
    if verbose or is_heard() or not is_terminal:
        with listening(_line_printer() if verbose else None):
            yield
        return
    status = _StatusLine()
    try:
        with listening(status):
            yield
    finally:
        status.wipe()


def _line_printer() -> Listener:
    """It writes a line for each tenth of a stage."""
    reached: dict[str, int] = {}

    def show(stage: str, fraction: float | None) -> None:
        tenths = int(10 * (fraction or 0))
        if tenths > reached.get(stage, -1):
            reached[stage] = tenths
            print(stage if fraction is None else f"{stage}: {tenths * 10}%", file=sys.stderr)

    return show


class _StatusLine:
    def __init__(self) -> None:
        self.start, self.width = time.monotonic(), 0
        self.due = self.start + QUIET_SECONDS

    def __call__(self, stage: str, fraction: float | None) -> None:
        if (now := time.monotonic()) >= self.due:
            self.due, done = now + REDRAW_SECONDS, "" if fraction is None else f": {fraction:.0%}"
            text = f"{printable(stage)}{done} ({now - self.start:.0f} s)"
            self._write(text[: shutil.get_terminal_size().columns - 1])

    def wipe(self) -> None:
        self.due = float("inf")
        if self.width:
            self._write("")

    def _write(self, text: str) -> None:
        print(text.ljust(self.width), end="\r", file=sys.stderr, flush=True)
        self.width = len(text)
