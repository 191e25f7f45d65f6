"""Work through rows in blocks, so that memory does not grow with rows × draws."""

import math
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

from credibly.runtime import progress, single_threaded_blas, thread_map
from credibly.tables.encoded import Encoded

Block = TypeVar("Block")
Result = TypeVar("Result")
Sampler = Callable[[Block, np.random.Generator, np.ndarray], np.ndarray]  # see `Mixture.sample`

BLOCK_CELLS = 2**17  # 1 MB, which stays in a core's cache
KEPT_CELLS = 2**23  # 64 MB
MANY_BLOCKS = 256  # which take long enough to show progress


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
            self._kept = dict(self._each(lambda block, span: (span.start, block)))

    def __len__(self) -> int:
        return len(self.rows)

    def map(self, function: Callable[[Block, slice], np.ndarray], axis: int = 0) -> np.ndarray:
        """`function` of each block and its span of rows, joined along `axis`."""
        return np.concatenate(self._each(function), axis=axis)

    def draw(
        self, sample: Sampler[Block], size: int, rng: np.random.Generator, joint: bool
    ) -> np.ndarray:
        """(size, rows) draws by `sample(block, rng, picks)`; `joint` rows share their picks."""
        # Stratified, so that `size` picks from as many components use each of them once.
        shared = (rng.permutation(size)[:, None] + rng.random((size, 1))) / size
        seed = int(rng.integers(2**63))

        def part(block: Block, span: slice) -> np.ndarray:
            rng = np.random.default_rng([seed, span.start])
            rows = min(span.stop, len(self)) - span.start
            return sample(block, rng, shared if joint else rng.random((size, rows)))

        return self.map(part, axis=1)

    def rvs(self, sample: Sampler[Block], size: Any, random_state: Any) -> np.ndarray:
        """Independent draws. As in SciPy, `size` may end in the number of rows, or leave it out."""
        shape = () if size is None else tuple(map(int, np.atleast_1d(size)))
        if np.ndim(size) and shape[-1:] == (len(self),):
            shape = shape[:-1]
        draws = self.draw(sample, math.prod(shape), generator(random_state), joint=False)
        return draws.reshape(*shape, len(self))

    def _each(self, function: Callable[[Block, slice], Result]) -> list[Result]:
        def run(span: slice) -> Result:
            if len(self.spans) > MANY_BLOCKS:
                progress("Predicting", span.start / len(self))
            block = self._kept[span.start] if self._kept else self.make(self.rows.take(span))
            return function(block, span)

        with single_threaded_blas:
            return thread_map(run, self.spans, self.n_jobs)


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
