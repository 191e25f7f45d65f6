"""The rate of the network's gradient against this machine's `sgemm`, each on one core.

    python benchmarks/network_gradient.py

A gradient is counted as 6 × rows × weights operations. It is timed as the sampler compiles it.
"""

import jax
import numpy as np
from common import best_seconds, print_header, print_row
from threadpoolctl import threadpool_limits

from credibly.model.families import FAMILIES
from credibly.model.priors import ARD
from credibly.network.inference.gradient import value_and_gradient
from credibly.network.inference.problem import LogPosterior
from credibly.network.inference.program import Program
from credibly.network.model.density import Output, RowArrays, Structure
from credibly.network.model.priors import prior_constants

NAMES = list("abcdefgh")


def gradient_rate(rows: int, width: int, rng: np.random.Generator) -> float:
    structure, used = (
        Structure((8, width, width, 2), "silu", FAMILIES["student_t"], True),
        np.ones(8, bool),
    )
    constants = prior_constants(
        ARD(), structure, Output(), names=NAMES, sources=NAMES, used=used, bias=True, rows=rows
    )
    data = RowArrays(
        rng.normal(size=(8, rows)), rng.normal(size=rows), np.ones(rows), np.zeros(rows)
    )
    problem = LogPosterior(structure, constants, data)
    program = Program(value_and_gradient, problem)
    position = rng.normal(size=structure.dimension).astype(np.float32)
    return 6 * problem.work / best_seconds(lambda: jax.block_until_ready(program(position)), 30)


def main() -> None:
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(2048, 2048)).astype(np.float32)
    with threadpool_limits(1):
        sgemm = 2 * 2048**3 / best_seconds(lambda: matrix @ matrix, 8)
    print_header(["rows", "width", "GFLOP/s", f"share of sgemm's {sgemm / 1e9:.0f}"])
    for rows, width in [(1_000, 16), (10_000, 32), (40_000, 64)]:
        rate = gradient_rate(rows, width, rng)
        print_row([f"{rows:,}", width, f"{rate / 1e9:.0f}", f"{rate / sgemm:.0%}"])


if __name__ == "__main__":
    main()
