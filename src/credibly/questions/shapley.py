"""Shapley contributions (Štrumbelj & Kononenko 2014), for each posterior draw.

A coalition of columns takes its cells from the row that is explained, and the other columns take
theirs from a row of the background. The coalition's worth is the average prediction for those.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache

import numpy as np

from credibly.posterior.base import Sampled
from credibly.posterior.fit import Fit
from credibly.questions.averages import WORK, Averager
from credibly.questions.population import outcomes_of
from credibly.questions.scenarios import spliced
from credibly.tables.encode import MISSING, NEW
from credibly.tables.encoded import Encoded

MOST_ENUMERATED = 6  # columns, whose coalitions can all be tried
FEWEST_GAMES = 250  # in a round
REPLAYED = 50
MOST_ROUNDS = 16
TOLERANCE = 0.1  # the sampling error that is aimed at, as a share of the posterior sd


class Explainer:
    """Of a single model. Columns that do not interact are explained apart, which is exact."""

    def __init__(self, fit: Fit, background: Encoded) -> None:
        self.fit, self.encoding, self.background = fit, fit.encoding, background
        self.outcomes = len(outcomes_of(fit))
        self.posterior = fit.posterior.for_scenarios()
        self.averager = Averager(self.posterior, fit.spec.n_jobs, joint=False)
        self.all_draws = self.averager.subsamples(1)[0]
        place = {name: at for at, name in enumerate(self.encoding.column_names)}
        sets = _merged(self.posterior.interacting(self.encoding))
        self.sets = sorted(sorted(place[name] for name in names) for names in sets)
        # Any row will do for the columns outside a set, if it only adds a constant to each draw.
        best = int(background.flags[:, [NEW, MISSING]].sum(axis=1).argmin())
        other = self._completed(background.take(slice(best, best + 1)), 0)
        self.other = replace(
            other, unknowns=(), groups=tuple(codes.clip(0) for codes in other.groups)
        )
        # At a new time that constant is itself drawn, and differently by each averager.
        independent = Averager(self.posterior, fit.spec.n_jobs)
        alone = [at for (at, *more) in self.sets if not more]
        others = self.other.take(np.zeros(len(background), int))
        gap = self.all_draws.expected(self.other)[0] - independent.expected(others) if alone else 0
        self.usual = {at: independent.expected(self._only(at, background)) + gap for at in alone}

    def contributions(self, rows: Encoded) -> tuple[np.ndarray, np.ndarray]:
        """(rows, columns, outcomes, draws), and the sampling errors of their means."""
        shares = np.zeros(
            (len(rows), len(self.encoding.columns), self.outcomes, self.posterior.size)
        )
        errors = np.zeros(shares.shape[:3])
        for columns in self.sets:
            if len(columns) == 1:
                shares[:, columns[0]] = self.all_draws.expected(self._only(columns[0], rows))
                shares[:, columns[0]] -= self.usual[columns[0]]
                continue
            for index in range(len(rows)):
                row = rows.take(slice(index, index + 1))
                shares[index, columns], errors[index, columns] = self._together(columns, row)
        return shares, errors

    def baseline(self) -> np.ndarray:
        """(outcomes,): the average prediction, as `predict` gives it unless that is costly."""
        fitted, rows = self.fit.posterior, self.background
        if len(rows) * fitted.width * self.posterior.work > 2 * WORK:
            return self.averager.expected(rows).mean(axis=-1)
        return (
            fitted.mean(rows, self.fit.spec.n_jobs)
            .reshape(len(rows), -1)
            .mean(axis=0)[-self.outcomes :]
        )

    def _only(self, column: int, rows: Encoded) -> Encoded:
        """The `other` row, with that column's cell from each of the `rows`."""
        taken = np.ones((len(rows), len(self.encoding.columns)), bool)
        taken[:, column] = False
        mixed = spliced(self.encoding, rows, self.other.take(np.zeros(len(rows), int)), taken)
        return replace(mixed, seen=rows.values)

    def _together(self, columns: list[int], row: Encoded) -> tuple[np.ndarray, np.ndarray]:
        """A round has a game with each row of the background. Rounds are added until the error
        of their mean, which a few games played twice reveal, is small beside the posterior's sd."""
        count, cost = len(self.background), _coalitions(len(columns))
        if len(columns) <= MOST_ENUMERATED and not (row.unknowns or self.background.unknowns):
            draws = self.averager.of(self._games(columns, row, 0, count), count, cost=cost)
            return draws, np.zeros(draws.shape[:2])
        count *= math.ceil(FEWEST_GAMES / count)

        def played(seed: int) -> np.ndarray:
            return self.averager.of(self._games(columns, row, seed, count), count, None, cost, seed)

        draws, replayed = played(0), np.linspace(0, count - 1, REPLAYED).astype(int)
        few = self.posterior.some_draws(
            np.arange(0, self.posterior.size, 1 + self.posterior.size // 10), None
        )
        first, second = (self._games(columns, row, seed, count)(few, replayed) for seed in (0, 1))
        error = np.sqrt(np.mean((first - second).mean(axis=-1) ** 2, axis=0) / 2 / count)
        doubt = draws.std(axis=-1) if draws.shape[-1] > 1 else 0.1 * draws
        excess = np.linalg.norm(error) / max(TOLERANCE * float(np.linalg.norm(doubt)), 1e-300)
        rounds = math.ceil(min(max(excess, 1), MOST_ROUNDS**0.5) ** 2)
        return sum(map(played, range(1, rounds)), draws) / rounds, error / rounds**0.5

    def _games(
        self, columns: list[int], row: Encoded, seed: int, count: int
    ) -> Callable[[Sampled, np.ndarray], np.ndarray]:
        """What gives the (games, columns, outcomes, draws) shares in some of `count` games."""
        rng, size = np.random.default_rng([1, seed]), len(columns)
        ours = self.posterior.completed(row.take(np.zeros(count, int)), rng)
        theirs = self._completed(
            self.background.take(np.arange(count) % len(self.background)), seed
        )
        ranks = None if size <= MOST_ENUMERATED else rng.random((count, size)).argsort(axis=1)
        coalitions = _coalitions(size)

        def games(subsample: Sampled, chosen: np.ndarray) -> np.ndarray:
            masks = _every(size)[0][None] if ranks is None else _walks(ranks[chosen])
            taken = np.zeros((len(chosen), coalitions, len(self.encoding.columns)), bool)
            taken[..., columns], each = masks, chosen.repeat(coalitions)
            mixed = spliced(
                self.encoding, theirs.take(each), ours.take(each), taken.reshape(len(each), -1)
            )
            worths = subsample.expected(mixed)
            worths = worths.reshape(len(chosen), coalitions, -1)
            shares = _every(size)[1] @ worths if ranks is None else _gains(worths, ranks[chosen])
            return shares.reshape(len(chosen), size, -1, subsample.size)

        return games

    def _completed(self, rows: Encoded, seed: int) -> Encoded:
        completed = self.posterior.completed(rows, np.random.default_rng([2, seed]))
        return replace(completed, filled_in=())


def _coalitions(size: int) -> int:
    """In a game between so many columns."""
    return 2**size if size <= MOST_ENUMERATED else 2 * size


@cache
def _every(size: int) -> tuple[np.ndarray, np.ndarray]:
    """All (coalitions, columns) masks, and the (columns, coalitions) weights of their worths."""
    masks = (np.arange(2**size)[:, None] >> np.arange(size)) % 2 == 1
    others = masks.sum(axis=1) - masks.T  # in the coalition, beside each column
    ways = np.array([math.comb(size - 1, k) for k in range(size)])
    return masks, np.where(masks.T, 1, -1) / (size * ways[others])


def _walks(ranks: np.ndarray) -> np.ndarray:
    """(games, 2·columns, columns) masks. The columns join in the order of their `ranks`, and leave
    in the same order. The way back is the reverse order's way there, which makes the pair exact
    for interactions of two columns."""
    steps = np.arange(ranks.shape[1])[:, None]
    return np.concatenate([ranks[:, None] < steps, ranks[:, None] >= steps], axis=1)


def _gains(worths: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """(games, columns, …): what each column adds on joining, and takes away on leaving."""
    joining, leaving = np.split(np.roll(worths, -1, axis=1) - worths, 2, axis=1)
    return np.take_along_axis((joining - leaving) / 2, ranks[..., None], axis=1)


def _merged(sets: Iterable[set[str]]) -> list[set[str]]:
    """Those that share a member are made one."""
    of_member: dict[str, set[str]] = {}
    for names in sets:
        joined = names.union(*(of_member.get(name, ()) for name in names))
        of_member |= dict.fromkeys(joined, joined)
    return list({id(names): names for names in of_member.values()}.values())
