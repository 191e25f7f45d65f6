"""Compiled programs. The data are arguments, so all fits of one structure share a program."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import jax
import numpy as np

from credibly.network.inference.gradient import tile_rows, untiled_rows
from credibly.network.inference.problem import LogPosterior
from credibly.network.model.density import Structure
from credibly.runtime import progress, results_of

Function = Callable[..., Any]  # of trees of arrays

_KEPT_PROGRAMS = 8
_LEAST_GPU_WORK = 1e7  # rows × weights; a smaller step is over before a GPU has launched it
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

_programs: OrderedDict[Hashable, Future[Function]] = OrderedDict()
_lock = threading.Lock()


class Program:
    """`function(structure, constants, tiles, argument)` on one problem, compiled at the first call.

    It pickles without its compiled code, which each worker of a cluster makes for itself.
    """

    def __init__(
        self,
        function: Function,
        problem: LogPosterior,
        device: str = "cpu",
        batch: int | None = None,
    ) -> None:
        self._arguments = function, problem, device, batch
        gpu = gpu_for(device, problem.work)
        # Whether chains are best run `together`, on untiled rows. Otherwise each has a thread.
        self.batched = gpu is not None
        self._device = gpu or jax.devices("cpu")[0]
        tiles = (untiled_rows if self.batched else tile_rows)(problem.rows, batch)
        constants = jax.tree.map(lambda part: np.asarray(part, np.float32), problem.constants)
        self._constants, self.tiles = jax.device_put((constants, tiles), self._device)
        self._compiled: dict[int | None, Function] = {}  # by the number of chains in a batch

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return Program, self._arguments

    def __call__(self, argument: Any, chains: int | None = None) -> Any:
        """With `chains`, the argument's arrays have a leading axis of so many."""
        with _settings():
            if chains not in self._compiled:
                function, structure = self._arguments[0], self._arguments[1].structure
                key = function, structure, self.tiles.rows.y.shape, self._device, chains
                example = self._constants, self.tiles, jax.device_get(argument)
                build = partial(_compile, function, structure, example, chains is not None)
                self._compiled[chains] = _shared(key, build)
            return self._compiled[chains](self._constants, self.tiles, argument)

    def together(self, arguments: list[Any]) -> list[Any]:
        """The result for each of `arguments`, from one batched call."""
        stacked = jax.tree.map(lambda *parts: np.stack(parts), *arguments)
        results = jax.device_get(self(stacked, len(arguments)))
        return [jax.tree.map(lambda part, i=i: part[i], results) for i in range(len(arguments))]


def gpu_for(device: str, work: float) -> Any:
    """JAX's device or None, for the estimator's `device` and a gradient of so much `work`."""
    if device == "cpu" or (device == "auto" and work < _LEAST_GPU_WORK):
        return None
    try:
        return jax.devices("gpu")[0]
    except RuntimeError as error:
        if device == "auto":
            return None
        raise ValueError(
            'device="gpu" was asked for, but JAX finds no GPU here. With an NVIDIA card and its '
            'driver, run: pip install "credibly[cuda]". Otherwise use device="cpu".'
        ) from error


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


def _shared(key: Hashable, build: Callable[[], Function]) -> Function:
    """The program of this `key`, which is built once however many threads ask for it."""
    with _lock:
        if key not in _programs:
            # In a thread of its own, because Ctrl-C can't reach a thread inside the compiler.
            pool = ThreadPoolExecutor(1)
            _programs[key] = pool.submit(build)
            pool.shutdown(wait=False)
        _programs.move_to_end(key)
        program = _programs[key]
        if len(_programs) > _KEPT_PROGRAMS:
            _programs.popitem(last=False)
    try:
        return results_of([program], meanwhile=lambda: progress("Compiling"))[0]
    finally:
        if program.done() and program.exception():
            _programs.pop(key, None)


def _compile(
    function: Function, structure: Structure, example: tuple[Any, ...], batched: bool
) -> Function:
    def network_program(*arguments: Any) -> Any:
        return function(structure, *arguments)

    traced = jax.vmap(network_program, (None, None, 0)) if batched else network_program
    with _settings():
        lowered, options = jax.jit(traced).lower(*example), _CPU_OPTIONS
        while True:
            try:
                return lowered.compile(options)
            except jax.errors.JaxRuntimeError as error:  # a later XLA may not know an option
                known = {name: options[name] for name in options if name not in str(error)}
                if known == options:
                    raise
                options = known
