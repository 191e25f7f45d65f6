"""Shapley contributions (Štrumbelj & Kononenko 2014), for each posterior draw.

A coalition of columns takes its cells from the row that is explained, and the other columns take
theirs from a row of the background. The coalition's worth is the average prediction for those.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import cache

import numpy as np

from credibly.estimators.spec import Fit
from credibly.posterior.base import Sampled
from credibly.questions.averages import Averager
from credibly.questions.scenarios import spliced
from credibly.tables.encoded import Encoded

MOST_ENUMERATED = 6  # columns, whose coalitions can all be tried
FEWEST_WALKS = 250  # in a round
MOST_ROUNDS = 16
TOLERANCE = 0.1  # the sampling error that is aimed at, as a share of the posterior sd


class Explainer:
    """Of a single model. Columns that do not interact are explained apart, which is exact."""

    def __init__(self, fit: Fit, background: Encoded) -> None:
        self.encoding, self.background = fit.encoding, background
        self.posterior = fit.posterior.for_scenarios()
        self.averager = Averager(self.posterior, fit.spec.n_jobs, joint=False)
        self.all_draws = self.averager.hands(1)[0]
        place = {name: at for at, name in enumerate(self.encoding.column_names)}
        sets = _merged(self.posterior.interacting(self.encoding))
        self.sets = sorted(sorted(place[name] for name in own) for own in sets)
        # Any row will do for the columns outside a set, as they only add a constant.
        self.other = self._completed(background.take(slice(1)), 0)
        independent = Averager(self.posterior, fit.spec.n_jobs)
        self.usual = {
            at: independent.expected(self._only(at, background))
            for (at, *more) in self.sets
            if not more
        }

    def contributions(self, rows: Encoded) -> tuple[np.ndarray, np.ndarray]:
        """(rows, columns, outcomes, draws), and the sampling errors of their means."""
        outcomes = self.all_draws.expected(self.other).shape[1]
        found = np.zeros((len(rows), len(self.encoding.columns), outcomes, self.posterior.size))
        errors = np.zeros(found.shape[:3])
        for own in self.sets:
            if len(own) == 1:
                found[:, own[0]] = self.all_draws.expected(self._only(own[0], rows))
                found[:, own[0]] -= self.usual[own[0]]
                continue
            for index in range(len(rows)):
                row = rows.take(slice(index, index + 1))
                found[index, own], errors[index, own] = self._together(own, row)
        return found, errors

    def _only(self, column: int, rows: Encoded) -> Encoded:
        """The `other` row, with that column's cell from each of the `rows`."""
        taken = np.ones((len(rows), len(self.encoding.columns)), bool)
        taken[:, column] = False
        mixed = spliced(self.encoding, rows, self.other.take(np.zeros(len(rows), int)), taken)
        return replace(mixed, seen=rows.values)

    def _together(self, columns: list[int], row: Encoded) -> tuple[np.ndarray, np.ndarray]:
        """Rounds go on until their mean is settled."""
        has_gaps = bool(row.unknowns or self.background.unknowns)
        if len(columns) <= MOST_ENUMERATED and not has_gaps:
            draws = self._round(columns, row, 0, len(self.background))
            return draws, np.zeros(draws.shape[:2])
        count = len(self.background) * math.ceil(FEWEST_WALKS / len(self.background))
        total, means = 0.0, list[np.ndarray]()
        while len(means) < MOST_ROUNDS:
            draws = self._round(columns, row, len(means), count)
            total, means = total + draws, [*means, draws.mean(axis=-1)]
            if len(means) > 1:
                draws, error = total / len(means), np.std(means, 0, ddof=1) / len(means) ** 0.5
                doubt = draws.std(axis=-1) if draws.shape[-1] > 1 else 0.1 * draws
                if np.linalg.norm(error) <= TOLERANCE * np.linalg.norm(doubt):
                    break
        return draws, error

    def _round(self, columns: list[int], row: Encoded, seed: int, count: int) -> np.ndarray:
        """(columns, outcomes, draws), with the background's rows in turn for `count` games."""
        rng, size = np.random.default_rng([1, seed]), len(columns)
        ours = self.posterior.completed(row.take(np.zeros(count, int)), rng)
        theirs = self._completed(
            self.background.take(np.arange(count) % len(self.background)), seed
        )
        ranks = None if size <= MOST_ENUMERATED else rng.random((count, size)).argsort(axis=1)
        coalitions = 2**size if ranks is None else 2 * size

        def games(hand: Sampled, some: np.ndarray) -> np.ndarray:
            masks = _every(size)[0][None] if ranks is None else _walks(ranks[some])
            taken = np.zeros((len(some), coalitions, len(self.encoding.columns)), bool)
            taken[..., columns], each = masks, some.repeat(coalitions)
            mixed = spliced(
                self.encoding, theirs.take(each), ours.take(each), taken.reshape(len(each), -1)
            )
            worths = hand.expected(mixed)
            worths = worths.reshape(len(some), coalitions, -1)
            shares = _every(size)[1] @ worths if ranks is None else _gains(worths, ranks[some])
            return shares.reshape(len(some), size, -1, hand.size)

        return self.averager.of(games, count, cost=coalitions, seed=seed)

    def _completed(self, rows: Encoded, seed: int) -> Encoded:
        return self.posterior.completed(rows, np.random.default_rng([2, seed])).as_in_training()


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
    for own in sets:
        joined = own.union(*(of_member.get(name, ()) for name in own))
        of_member |= dict.fromkeys(joined, joined)
    return list({id(own): own for own in of_member.values()}.values())
