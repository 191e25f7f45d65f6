"""Work through rows in blocks, so that memory does not grow with rows × draws."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

from credibly.runtime import progress, single_threaded_blas, thread_map
from credibly.tables.encoded import Encoded

Block = TypeVar("Block")

BLOCK_CELLS = 2**17
KEPT_CELLS = 2**23


class Blocks(Generic[Block]):
    """`make` of each block of `rows`, which takes about `width` numbers a row.

    A few blocks are made once and kept. Many are made again at each use.
    """

    def __init__(
        self, rows: Encoded, make: Callable[[Encoded], Block], width: int, n_jobs: int | None = -1
    ) -> None:
        self.rows, self.make, self.width, self.n_jobs = rows, make, width, n_jobs
        step = max(16, BLOCK_CELLS // max(width, 1))
        self.spans = [slice(start, start + step) for start in range(0, len(rows), step)]
        self._kept: dict[int, Block] = {}
        if len(rows) * width <= KEPT_CELLS:
            self._kept = self._each(lambda block, span: (span.start, block), dict)

    def __len__(self) -> int:
        return len(self.rows)

    def block(self, span: slice) -> Block:
        return self._kept[span.start] if self._kept else self.make(self.rows.take(span))

    def map(self, function: Callable[[Block, slice], np.ndarray], axis: int = 0) -> np.ndarray:
        """`function` of each block and its span of rows, joined along `axis`."""
        return self._each(function, lambda parts: np.concatenate(parts, axis=axis))

    def draw(
        self,
        function: Callable[[Block, np.random.Generator, np.ndarray], np.ndarray],
        size: int,
        rng: np.random.Generator,
        joint: bool,
    ) -> np.ndarray:
        """(size, rows) draws by `function(block, rng, picks)`; `joint` rows share their picks."""
        # Stratified, so that `size` picks from as many components use each of them once.
        shared = (rng.permutation(size)[:, None] + rng.random((size, 1))) / size
        seed = int(rng.integers(2**63))

        def part(block: Block, span: slice) -> np.ndarray:
            own = np.random.default_rng([seed, span.start])
            rows = min(span.stop, len(self)) - span.start
            return function(block, own, shared if joint else own.random((size, rows)))

        return self.map(part, axis=1)

    def _each(self, function: Callable[[Block, slice], Any], join: Callable[[list], Any]) -> Any:
        def run(span: slice) -> Any:
            if len(self.spans) > 256:
                progress("Predicting", span.start / len(self))
            return function(self.block(span), span)

        with single_threaded_blas:
            return join(thread_map(run, self.spans, self.n_jobs))


def generator(random_state: Any) -> np.random.Generator:
    """A generator from None, a seed, a Generator or a RandomState."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**32, dtype=np.uint32, size=4))
    return np.random.default_rng(random_state)


def tails(level: float) -> tuple[float, float]:
    """The two probabilities that bound an equal-tailed interval."""
    if isinstance(level, str) or not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.9; got {level!r}.")
    return (1 - level) / 2, (1 + level) / 2


def draw_shape(size: Any, rows: int) -> tuple[int, ...]:
    """The shape of `rvs`: (rows,), (size, rows), or a tuple that ends in the number of rows."""
    if size is None:
        return (rows,)
    if np.ndim(size) == 0:
        return (int(size), rows)
    return tuple(size) if tuple(size)[-1:] == (rows,) else (*size, rows)
