"""Each draw's average over rows, in bounded memory and at a cost that is linear in the rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from credibly.posterior.base import Sampled
from credibly.posterior.blocks import tails
from credibly.runtime import single_threaded_blas, thread_map
from credibly.tables.encoded import Encoded

WORK = 2**23  # rows × draws × `Sampled.work`, beyond which the rows are subsampled
FEWEST_DRAWS = 8  # in a subsample
BLOCK_CELLS = 2**20
POOLED_DRAWS = 4000


class Averager:
    """Where every row under every draw is too much, both are split into subsamples, and each
    subsample of draws sees one of rows. Every row and every draw then still counts once in the
    mean. The subsamples are moved to that mean, so what is left of their differences widens an
    interval a little and does not shift it. Equally many rows are split alike, so that scenarios
    can be compared.
    """

    def __init__(self, posterior: Sampled, n_jobs: int | None, joint: bool = True) -> None:
        self.posterior, self.n_jobs, self.joint = posterior, n_jobs, joint
        self._subsamples: dict[int, list[Sampled]] = {}

    def expected(self, rows: Encoded, weights: np.ndarray | None = None) -> np.ndarray:
        """(outcomes, draws): the average of the rows' expected targets."""
        shares = np.full(len(rows), 1 / len(rows)) if weights is None else weights / weights.sum()
        if (average := self.posterior.expected_at_once(rows, shares)) is not None:
            return average
        rows = rows.with_independent_draws() if self.joint else rows
        return self.of(
            lambda subsample, chosen: subsample.expected(rows.take(chosen)), len(rows), weights
        )

    def of(
        self,
        values: Callable[[Sampled, np.ndarray], np.ndarray],
        count: int,
        weights: np.ndarray | None = None,
        cost: int = 1,
        seed: int = 0,
    ) -> np.ndarray:
        """(…, draws): the average of `count` (items, …, draws) `values`, which take a posterior
        and the items' positions. An item costs as much as `cost` rows."""
        size = self.posterior.size
        needed = count * cost * size * self.posterior.work / WORK
        subsamples = self.subsamples(max(1, min(int(np.ceil(needed)), size // FEWEST_DRAWS, count)))
        order = np.random.default_rng(seed).permutation(count)
        shares = np.full(count, 1 / count) if weights is None else weights / weights.sum()
        split = [np.sort(order[turn :: len(subsamples)]) for turn in range(len(subsamples))]
        step = max(1, BLOCK_CELLS // (cost * subsamples[0].width))

        def of_subsample(turn: int) -> np.ndarray:
            blocks = (split[turn][at : at + step] for at in range(0, len(split[turn]), step))
            total: Any = sum(
                np.tensordot(shares[b], values(subsamples[turn], b), 1) for b in blocks
            )
            return total

        with single_threaded_blas:
            totals = thread_map(of_subsample, range(len(subsamples)), self.n_jobs)
        if len(subsamples) == 1:
            return totals[0]
        mean = sum(total.mean(axis=-1, keepdims=True) for total in totals)
        averages = np.empty((*totals[0].shape[:-1], size))
        for turn, total in enumerate(totals):
            spread = (total - total.mean(axis=-1, keepdims=True)) / shares[split[turn]].sum()
            averages[..., turn :: len(subsamples)] = (
                mean + spread / (1 - 1 / total.shape[-1]) ** 0.5
            )
        return averages

    def subsamples(self, count: int) -> list[Sampled]:
        if count not in self._subsamples:
            every = np.arange(self.posterior.size)
            self._subsamples = dict(
                list(self._subsamples.items())[-3:]
            )  # each is a copy of all the draws
            self._subsamples[count] = [
                self.posterior.some_draws(every[turn::count], turn if self.joint else None)
                for turn in range(count)
            ]
        return self._subsamples[count]


def pooled(parts: Sequence[np.ndarray], weights: Sequence[float]) -> np.ndarray:
    """Equally weighted (…, draws) for a mixture of models, with the mixture's own mean."""
    if len(parts) == 1:
        return parts[0]
    pairs = list(zip(parts, weights, strict=True))
    chosen = [
        part[..., np.linspace(0, part.shape[-1] - 1, round(weight * POOLED_DRAWS)).astype(int)]
        for part, weight in pairs
    ]
    draws = np.concatenate(chosen, axis=-1)
    mean = sum(weight * part.mean(axis=-1, keepdims=True) for part, weight in pairs)
    return draws + (mean - draws.mean(axis=-1, keepdims=True))


def described(draws: np.ndarray, level: float) -> dict[str, np.ndarray]:
    """Of (…, draws). A single one is a mode, which says nothing of the uncertainty."""
    lower, upper = np.quantile(draws, tails(level), axis=-1)
    doubt = {"sd": draws.std(axis=-1), "lower": lower, "upper": upper}
    known = 1.0 if draws.shape[-1] > 1 else np.nan
    return {"mean": draws.mean(axis=-1)} | {name: known * figure for name, figure in doubt.items()}
