"""The sampler's one compiled program, shared by all fits of the same structure."""

import threading
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial
from typing import Any

import jax
import numpy as np

from credibly.inference.network.gradient import Tiles, tile_rows, value_and_gradient
from credibly.inference.network.metric import Metric, unit_metric
from credibly.inference.network.microcanonical import State, Trace, Tuning, advance
from credibly.inference.network.problem import Problem
from credibly.model.network import Array
from credibly.model.network_density import Constants, Structure
from credibly.runtime import progress

BLOCK = 32  # the most steps that one call takes
_KEPT_PROGRAMS = 8

Advance = Callable[[State, Metric, Tuning, Array, Array], tuple[State, Trace]]

_programs: OrderedDict[tuple[Structure, int], Future[Any]] = OrderedDict()
_lock = threading.Lock()


def on_device(values: Any) -> Any:
    """Arrays that many calls will use, copied once."""
    return jax.device_put(values, jax.devices("cpu")[0])


def compiled_advance(problem: Problem) -> Advance:
    """`advance` on this posterior. The data are arguments, so other rows need no compilation."""
    structure = problem.structure
    constants = jax.tree.map(lambda numbers: np.asarray(numbers, np.float32), problem.constants)
    constants, tiles = on_device((constants, tile_rows(problem.rows)))
    key = (structure, len(tiles.rows.y))
    with _lock:
        if key not in _programs:
            # In a thread of its own, because Ctrl-C can't reach a thread inside the compiler.
            pool = ThreadPoolExecutor(1)
            _programs[key] = pool.submit(_compile, structure, constants, tiles)
            pool.shutdown(wait=False)
        _programs.move_to_end(key)
        program = _programs[key]
        while len(_programs) > _KEPT_PROGRAMS:
            _programs.popitem(last=False)
    while wait([program], timeout=0.1).not_done:
        progress("Compiling")
    if program.exception():
        _programs.pop(key, None)
    return partial(program.result(), constants, tiles)


def _compile(structure: Structure, constants: Constants, tiles: Tiles) -> Any:
    def network_steps(constants: Constants, tiles: Tiles, *rest: Any) -> tuple[State, Trace]:
        return advance(partial(value_and_gradient, structure, constants, tiles), *rest)

    number, vector = np.float32(0), np.zeros(structure.dimension, np.float32)
    example = (
        State(vector, vector, number, vector),
        unit_metric(structure.shapes, structure.dimension),
        Tuning(number, number, number),
        np.zeros((BLOCK, structure.dimension), np.float32),
        np.int32(0),
    )
    return jax.jit(network_steps).lower(constants, tiles, *example).compile()
