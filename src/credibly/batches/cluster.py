"""Batches on Dask, which does all the scheduling and redoes the work of a worker that dies."""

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
        from dask import delayed

        for number, part in enumerate(self.parts):
            if rows := delayed(_first)(self.read, number, *part).compute():
                return rows
        return None

    def folded(
        self,
        function: Callable[[Batch], Total | None],
        combine: Callable[[Total, Total], Total],
        stage: str,
    ) -> Total | None:
        from dask import delayed

        progress(stage)
        # One key for what all parts share, so that it travels to each worker once.
        fold = delayed(_Fold(self.read, function, combine), pure=False, traverse=False)
        level = [delayed(_Fold.of_part)(fold, k, *part) for k, part in enumerate(self.parts)]
        while len(level) > 1:
            starts = range(0, len(level), FAN_IN)
            level = [delayed(_Fold.of_totals)(fold, *level[k : k + FAN_IN]) for k in starts]
        with single_threaded_blas:  # for a scheduler of local threads
            return level[0].compute()


class _Fold:
    def __init__(self, read: Any, function: Any, combine: Any) -> None:
        self.read, self.function, self.combine = read, function, combine

    def of_part(self, number: int, *part: Any) -> Any:
        with unheard():
            stream = Streamed(partial(self.read, number, *part))
            return stream.folded(self.function, self.combine, "")

    def of_totals(self, *totals: Any) -> Any:
        return combined(self.combine, *totals)


def _first(read: Any, number: int, *part: Any) -> Labelled | None:
    return first_rows(read(number, *part))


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
