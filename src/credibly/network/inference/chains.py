"""Run independent chains: in threads, on a cluster, or as one batch on a GPU."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np

from credibly.errors import DataError
from credibly.inference.chains import Effort
from credibly.network.inference.chain import Moves, Plan, run_chain
from credibly.network.inference.gradient import Tiles, value_and_gradient
from credibly.network.inference.moves import BLOCK, Move, State, Trace, advance
from credibly.network.inference.problem import Found, Problem
from credibly.network.inference.program import Program
from credibly.network.inference.tuner import Tuner
from credibly.network.model.density import Constants, Structure
from credibly.runtime import progress, require_memory, single_threaded_blas, task_map

_ATTEMPTS = 3
_WILD = 30.0  # sd of the target
_REMEDY = "Keep standardize=True and the default prior, and look for extreme values in the table."


def run_chains(
    problem: Problem,
    effort: Effort,
    plan: Plan,
    new_tuner: Callable[[float], Tuner],
    rng: np.random.Generator,
) -> Found:
    """A chain that freezes or runs away starts again, and is left out if it must be.

    `new_tuner(caution)` makes a tuner whose steps are shorter for a larger `caution`.
    """
    structure = problem.structure
    # A wild target pulls so hard on the tails that the metric all but freezes them. Until they
    # gave way, a varying noise would swell around that row, and widen its neighbours' intervals.
    y, unit = problem.rows.y, problem.constants.output.noise_unit
    plan = replace(plan, heavy_tails=bool(0 < _WILD * unit < np.abs(y - np.median(y)).max()))
    require_memory(
        plan.chains * structure.dimension * (16 * plan.draws + 128 * BLOCK),
        f"Sampling a network of {structure.weight_count:,} weights",
        "Use fewer hidden units, columns or draws.",
    )
    program = Program(make_move, problem, effort.device, plan.batch)
    rows, tile = len(problem.rows.y), program.tile
    seed, done = int(rng.integers(2**63)), [0] * plan.chains

    def attempts(chain: int) -> Moves[tuple[np.ndarray | None, int]]:
        def report(steps: int) -> None:
            done[chain] = min(done[chain] + steps, plan.steps)
            progress("Sampling", sum(done) / (plan.chains * plan.steps))

        for attempt in range(_ATTEMPTS):
            own, caution = np.random.default_rng([seed, chain, attempt]), 4.0**attempt
            batches = (
                _epochs(-(-rows // tile), plan.batch // tile, own) if plan.batch else repeat(0)
            )
            draws = yield from run_chain(
                structure, plan, new_tuner(caution), batches, own, report, caution
            )
            if draws is not None:
                break
        return draws, attempt

    if program.batched:
        results = _drive(program.together, [attempts(chain) for chain in range(plan.chains)])
    else:
        results = task_map(
            lambda chain: _drive(lambda moves: [program(moves[0])], [attempts(chain)])[0],
            range(plan.chains),
            effort.n_jobs,
        )
    sound = [draws for draws, _ in results if draws is not None]
    if not sound:
        raise DataError(f"Every chain froze or ran away, in {_ATTEMPTS} attempts each. {_REMEDY}")
    restarted = sum(draws is not None and attempt > 0 for draws, attempt in results)
    lost = plan.chains - len(sound)
    of_all = f"of {plan.chains} chains froze or ran away, and"
    return Found(
        np.stack(sound),
        (f"{restarted} {of_all} started again with shorter steps.",) if restarted else (),
        (f"{lost} {of_all} had to be left out. {_REMEDY}",) if lost else (),
    )


def make_move(
    structure: Structure, constants: Constants, tiles: Tiles, move: Move
) -> tuple[State, Trace]:
    return advance(partial(value_and_gradient, structure, constants, tiles), move)


def _drive(make: Callable[[list[Move]], list[Any]], chains: list[Moves[Any]]) -> list[Any]:
    """What each chain returns. One that has ended stands still, so the batch keeps its shape."""
    results: dict[int, Any] = {}
    with single_threaded_blas:
        moves = [next(chain) for chain in chains]
        while len(results) < len(chains):
            for index, made in enumerate(make(moves)):
                if index in results:
                    continue
                try:
                    moves[index] = chains[index].send(made)
                except StopIteration as stop:
                    results[index] = stop.value
                    moves[index] = moves[index]._replace(steps=np.int32(0))
    return [results[index] for index in range(len(chains))]


def _epochs(tiles: int, batch: int, rng: np.random.Generator) -> Iterator[int]:
    """The first tile of each minibatch. Within an epoch their errors all but cancel."""
    while True:
        starts = rng.integers(tiles) + batch * rng.permutation(round(tiles / batch))
        yield from (starts % tiles).tolist()
