"""Messages and progress, on standard error. Users' text is never markup or control codes."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

from credibly.runtime import listening
from credibly.words import printable
from credibly.workflow.remarks import Remarks

WIDTH = 100


def plain(text: object, style: str = "") -> Text:
    return Text(printable(text), style)


def console(stderr: bool = False) -> Console:
    screen = Console(stderr=stderr, highlight=False, markup=False, emoji=False)
    screen.width = min(screen.width, WIDTH + 20) if screen.is_terminal else WIDTH
    return screen


def note(*sentences: str) -> None:
    _say("", "dim", sentences)


def note_files(model: str | None = None, report: str | None = None) -> None:
    if model is not None:
        note(f"Saved the model to {model}.")
    if report is not None:
        note(f"Wrote the report to {report}.")


def warn(*sentences: str) -> None:
    _say("Warning: ", "yellow", sentences)


def fail(sentence: str, *picture: str) -> None:
    """The lines of `picture` must stay one above the other."""
    _say("Error: ", "red", (sentence,))
    for line in picture:
        console(stderr=True).print(plain(line), soft_wrap=True)


def _say(label: str, style: str, sentences: tuple[str, ...]) -> None:
    screen = console(stderr=True)
    for sentence in sentences:
        # In a log, one message stays one line.
        screen.print(plain(label + sentence, style), soft_wrap=not screen.is_terminal)


@contextmanager
def working(shares_output: bool = False) -> Iterator[Remarks]:
    """Show the progress of the enclosed work; and if it ends well, what it has to remark."""
    remarks = Remarks()
    with progress_bar(shares_output):
        yield remarks
    note(*remarks.notes)
    warn(*remarks.warnings)


@contextmanager
def progress_bar(shares_output: bool = False) -> Iterator[None]:
    """Show the progress of the enclosed work, if standard error is a terminal.

    `shares_output` is for work that writes to standard output meanwhile.
    """
    if not sys.stderr.isatty() or (shares_output and sys.stdout.isatty()):
        yield
        return
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

    bar = Progress(
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[seconds]:.0f} s"),
        console=console(stderr=True),
        transient=True,
        refresh_per_second=5,
        redirect_stdout=False,
    )
    task, start = bar.add_task("Starting", total=None, seconds=0), time.monotonic()

    def show(stage: str, fraction: float | None) -> None:
        bar.tasks[0].total = None if fraction is None else 1.001
        seconds = time.monotonic() - start
        bar.update(task, description=plain(stage).plain, completed=fraction or 0, seconds=seconds)

    with bar, listening(show):
        yield
