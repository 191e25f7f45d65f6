"""Compiled programs. The data are arguments, so all fits of one structure share a program."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import numpy as np

from credibly.network.inference import device
from credibly.network.inference.gradient import TILE, Tiles, tile_rows, untiled_rows
from credibly.network.inference.problem import Problem
from credibly.runtime import progress, results_of

_KEPT_PROGRAMS = 8
# Each chain has a core to itself, so XLA's own threads only get in the way.
_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_multi_thread_eigen": False,
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
    "xla_cpu_prefer_vector_width": 512,
    # The program is short-lived, so a quicker compiler gains more than better code would.
    "xla_cpu_parallel_codegen_split_count": 1,
    "xla_backend_optimization_level": 1,
    "xla_llvm_disable_expensive_passes": True,
    "xla_cpu_use_fusion_emitters": False,
}

_programs: OrderedDict[Any, Future[Any]] = OrderedDict()
_lock = threading.Lock()


class Program:
    """`function(structure, constants, tiles, argument)` on one problem, compiled at the first call.

    It pickles without its compiled code, which each worker of a cluster makes for itself.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        problem: Problem,
        where: str = "cpu",
        batch: int | None = None,
    ) -> None:
        self._arguments = function, problem, where, batch
        self._placement = device.place(where, problem.work)
        self._ready: dict[Any, Callable[[Any], Any]] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Program, self._arguments

    @property
    def batched(self) -> bool:
        """Whether chains are best run `together`."""
        return self._placement.batched

    @property
    def tile(self) -> int:
        """The rows of a tile, by which minibatches are numbered."""
        return (self._arguments[3] or TILE) if self.batched else TILE

    def __call__(self, argument: Any) -> Any:
        with _settings():
            return (self._ready.get(None) or self._prepare(None, argument))(argument)

    def together(self, arguments: list[Any]) -> list[Any]:
        """The result for each of `arguments`, from one batched call."""
        count = len(arguments)
        stacked = jax.tree.map(lambda *parts: np.stack(parts), *arguments)
        with _settings():
            program = self._ready.get(count) or self._prepare(count, stacked)
            results = jax.device_get(program(stacked))
        return [jax.tree.map(lambda part, i=i: part[i], results) for i in range(count)]

    def _prepare(self, count: int | None, example: Any) -> Callable[[Any], Any]:
        function, (structure, constants, rows, _), _, batch = self._arguments
        with self._lock:
            if count not in self._ready:
                tiles: Tiles = (untiled_rows if self.batched else tile_rows)(rows, batch)
                constants = jax.tree.map(lambda part: np.asarray(part, np.float32), constants)
                data = jax.device_put((constants, tiles), self._placement.device)
                key = function, structure, tiles.rows.y.shape, self._placement, count
                arguments = *data, jax.device_get(example)
                build = partial(_compile, function, structure, arguments, count is not None)
                self._ready[count] = partial(_shared(key, build), *data)
        return self._ready[count]


@contextmanager
def _settings() -> Iterator[None]:
    """What the programs assume, whatever the user has set. It holds in this thread only."""
    with (
        # A GPU would otherwise round matrix products to 10 bits, which swamps the energy error.
        jax.default_matmul_precision("highest"),
        jax.enable_x64(False),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
        jax.debug_nans(False),  # a step that overflows is undone
        jax.debug_infs(False),
    ):
        yield


def _shared(key: Any, build: Callable[[], Any]) -> Any:
    with _lock:
        if key not in _programs:
            # In a thread of its own, because Ctrl-C can't reach a thread inside the compiler.
            pool = ThreadPoolExecutor(1)
            _programs[key] = pool.submit(build)
            pool.shutdown(wait=False)
        _programs.move_to_end(key)
        program = _programs[key]
        while len(_programs) > _KEPT_PROGRAMS:
            _programs.popitem(last=False)
    try:
        return results_of([program], meanwhile=lambda: progress("Compiling"))[0]
    finally:
        if program.done() and program.exception():
            _programs.pop(key, None)


def _compile(function: Callable[..., Any], structure: Any, arguments: Any, batched: bool) -> Any:
    def network_program(*arguments: Any) -> Any:
        return function(structure, *arguments)

    traced = jax.vmap(network_program, (None, None, 0)) if batched else network_program
    with _settings():
        lowered = jax.jit(traced).lower(*arguments)
        options = _CPU_OPTIONS
        while True:
            try:
                return lowered.compile(options)
            except jax.errors.JaxRuntimeError as error:  # a later XLA may not know an option
                known = {name: own for name, own in options.items() if name not in str(error)}
                if known == options:
                    raise
                options = known
