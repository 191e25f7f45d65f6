"""Microcanonical Langevin chains, on all rows or on minibatches: how long they are, and where they
run, which is in threads, on a cluster, or as one batch on a GPU."""

from collections.abc import Callable, Iterator
from itertools import repeat

import numpy as np

from credibly.errors import DataError
from credibly.inference.chains import Effort
from credibly.network.inference.chain import Chain, Moves, Plan, Result
from credibly.network.inference.gradient import TILE
from credibly.network.inference.kernel import BLOCK, ChainState, Move, Trace, advance
from credibly.network.inference.problem import LogPosterior, SamplerRun
from credibly.network.inference.program import Program
from credibly.runtime import progress, require_memory, single_threaded_blas, task_map

CHAINS = 4
_MOST_STEPS, _FEWEST_STEPS, _STEPS_A_ROW = 5000, 1500, 20
_MOST_MINIBATCH_STEPS, _FEWEST_MINIBATCH_STEPS, _MINIBATCH_ADAM_STEPS = 9000, 3000, 400
_BATCH_ROWS, _FEWEST_BATCHES = 2048, 8
_CALL_WORK = 2e9  # rows × weights × steps in one call: a few tenths of a second
_ATTEMPTS = 3
_REMEDY = "Keep standardize=True and the default prior, and look for extreme values in the table."


def sample(problem: LogPosterior, effort: Effort, rng: np.random.Generator) -> SamplerRun:
    """On all rows. Costly steps are taken fewer times, so the work grows slowly with the table."""
    rows = len(problem.rows.y)
    steps = _MOST_STEPS * _sharpness(problem) * min(1.0, (problem.work / 2e7) ** -0.3)
    steps = max(_FEWEST_STEPS, min(steps, _STEPS_A_ROW * rows))
    steps = max(_FEWEST_STEPS / 3, steps * effort.share)
    warmup = round(0.45 * steps) if effort.warmup is None else effort.warmup
    adam = min(1000, max(round(warmup / 4), min(warmup // 2, 300)))
    # On few rows or on classes Adam would go on to overfit, which Langevin steps are slow to undo.
    adam = min(adam, max(40, rows**2 // 40))
    if effort.share < 1:  # a short run has less time to undo it
        adam = min(adam, max(30, round(4 * effort.share * rows / problem.columns)))
    if problem.structure.classifies:
        adam //= 3
    draws = effort.draws or round(_default_draws(problem) * effort.share**0.5)
    spacing = max(8, round(0.55 * steps / (100 if effort.draws else draws)))
    plan = Plan(adam, warmup - adam, draws, spacing, _steps_a_call(problem.work))
    return _run(problem, effort, plan, rng)


def sample_minibatches(
    problem: LogPosterior, effort: Effort, rng: np.random.Generator
) -> SamplerRun:
    """The work does not grow with the rows, but for a batch twice as large on very many.

    A minibatch's error is, to the chain, one more random turn of its direction. As the speed is
    fixed that does not heat it, provided that the error is alike in all directions. The metric is
    learnt from those same gradients, and so makes it alike. BlackJAX's stochastic-gradient kernels
    have neither a preconditioner nor a rule for the step.
    """
    rows, weights = len(problem.rows.y), problem.structure.weight_count
    if rows < _FEWEST_BATCHES * TILE:
        run = sample(problem, effort, rng)
        run.notes.append(f"With only {rows:,} distinct rows, each minibatch holds them all.")
        return run
    batch = 2 * _BATCH_ROWS if rows > 100 * _BATCH_ROWS else _BATCH_ROWS
    batch = min(batch, rows // _FEWEST_BATCHES // TILE * TILE)
    steps = _MOST_MINIBATCH_STEPS * _sharpness(problem) * min(1.0, (weights / 3000) ** -0.3)
    steps = max(_FEWEST_MINIBATCH_STEPS, steps)
    warmup = round(0.55 * steps) if effort.warmup is None else effort.warmup
    adam = min(_MINIBATCH_ADAM_STEPS, warmup // 2)
    draws = effort.draws or _default_draws(problem)
    spacing = round(0.45 * steps / (100 if effort.draws else draws))
    plan = Plan(adam, warmup - adam, draws, spacing, _steps_a_call(batch * weights), batch)
    return _run(problem.take(rng.permutation(rows)), effort, plan, rng)


def _sharpness(problem: LogPosterior) -> float:
    """A class tells far less than a precise number, so its chains settle in half the steps."""
    return 0.5 if problem.structure.classifies else 1.0


def _default_draws(problem: LogPosterior) -> int:
    return 100 if problem.structure.weight_count < 20_000 else 40


def _steps_a_call(work: float) -> int:
    return int(np.clip(_CALL_WORK // work, 1, BLOCK))


def _run(problem: LogPosterior, effort: Effort, plan: Plan, rng: np.random.Generator) -> SamplerRun:
    """A chain that freezes or runs away starts again, and is left out if it must be."""
    structure, chains = problem.structure, effort.chains or CHAINS
    require_memory(
        chains * structure.dimension * (16 * plan.draws + 128 * BLOCK),
        f"Sampling a network of {structure.weight_count:,} weights",
        "Use fewer hidden units, columns or draws.",
    )
    program = Program(advance, problem, effort.device, plan.batch)
    steps = plan.adam + plan.warmup + plan.draws * plan.spacing
    seed, done = int(rng.integers(2**63)), [0] * chains

    def attempts(index: int) -> Moves[tuple[np.ndarray | None, int]]:
        def report(taken: int) -> None:
            done[index] = min(done[index] + taken, steps)
            progress("Sampling", sum(done) / (chains * steps))

        for attempt in range(_ATTEMPTS):
            rng = np.random.default_rng([seed, index, attempt])
            batches = _epochs(program, rng) if plan.batch else repeat(0)
            draws = yield from Chain(problem, plan, batches, rng, report, 4.0**attempt).run()
            if draws is not None:
                break
        return draws, attempt

    def alone(index: int) -> tuple[np.ndarray | None, int]:
        return _drive(lambda moves: [program(moves[0])], [attempts(index)])[0]

    if program.batched:
        results = _drive(program.together, [attempts(index) for index in range(chains)])
    else:
        results = task_map(alone, range(chains), effort.n_jobs)
    sound = [draws for draws, _ in results if draws is not None]
    if not sound:
        raise DataError(f"Every chain froze or ran away, in {_ATTEMPTS} attempts each. {_REMEDY}")
    run, failed = SamplerRun(np.stack(sound), [], []), f"of {chains} chains froze or ran away"
    if restarted := sum(draws is not None and attempt > 0 for draws, attempt in results):
        run.notes.append(f"{restarted} {failed}, and started again with shorter steps.")
    if lost := chains - len(sound):
        run.problems.append(f"{lost} {failed}, and had to be left out. {_REMEDY}")
    return run


def _drive(
    make: Callable[[list[Move]], list[tuple[ChainState, Trace]]], chains: list[Moves[Result]]
) -> list[Result]:
    """What each chain returns. One that has ended stands still, so the batch keeps its shape."""
    results: dict[int, Result] = {}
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


def _epochs(program: Program, rng: np.random.Generator) -> Iterator[int]:
    """The first tile of each minibatch. Within an epoch their errors all but cancel."""
    tiles, batch = int(program.tiles.count), int(program.tiles.batch)
    while True:
        starts = rng.integers(tiles) + batch * rng.permutation(round(tiles / batch))
        yield from (starts % tiles).tolist()
