"""Batches on Dask, which does all the scheduling and redoes the work of a worker that dies."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from credibly.batches.base import Batch, Batches, Streamed, Total, combined, first_rows
from credibly.errors import DataError
from credibly.runtime import progress, single_threaded_blas, unheard
from credibly.tables.training import Labelled

FAN_IN = 8
CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Partitioned(Batches):
    """`read(number, *parts[number])` gives a part's batches. Its arguments may be delayed."""

    read: Callable[..., Iterable[Batch]]
    parts: Sequence[tuple[Any, ...]]
    spread = True

    def first(self) -> Labelled | None:
        read = as_task(partial(_first, self.read))
        for number, part in enumerate(self.parts):
            if rows := read(number, *part).compute():
                return rows
        return None

    def folded(
        self,
        function: Callable[[Batch], Total | None],
        combine: Callable[[Total, Total], Total],
        stage: str,
    ) -> Total | None:
        progress(stage)
        fold = as_task(partial(_folded, self.read, function, combine))
        merge = as_task(partial(combined, combine))
        level = [fold(number, *part) for number, part in enumerate(self.parts)]
        while len(level) > 1:
            level = [merge(*level[at : at + FAN_IN]) for at in range(0, len(level), FAN_IN)]
        with single_threaded_blas:  # for a scheduler of local threads
            return level[0].compute()


def as_task(function: Callable[..., Any]) -> Callable[..., Any]:
    """Its calls are delayed. They share it under one key, so that it travels to a worker once."""
    from dask import delayed

    return partial(delayed(operator.call), delayed(function, pure=False, traverse=False))


def _folded(
    read: Callable[..., Iterable[Batch]],
    function: Callable[[Batch], Total | None],
    combine: Callable[[Total, Total], Total],
    *part: Any,
) -> Total | None:
    with unheard():
        return Streamed(partial(read, *part)).folded(function, combine, "")


def _first(read: Callable[..., Iterable[Batch]], *part: Any) -> Labelled | None:
    return first_rows(read(*part))


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    """Send the enclosed work's batches, chains and folds to the Dask scheduler at `address`."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise ImportError(
            'A cluster needs Dask. Install the extra credibly[dask]: pip install ".[dask]" in '
            "Credibly's folder."
        ) from None
    from joblib import parallel_config

    progress("Connecting")
    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise DataError(
            f"No Dask scheduler answers at {address!r}. Give an address such as "
            f"tcp://127.0.0.1:8786, which `dask scheduler` prints. ({error})"
        ) from None
    with client, parallel_config(backend="dask"):
        if not client.nthreads():
            raise DataError(f"The scheduler at {address!r} has no workers. Start one: dask worker.")
        yield
