"""Draws of the intercepts of groups, and what they add to a row's outputs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from credibly.model.linear.groups import spread_prior
from credibly.model.priors import noise_quantile
from credibly.posterior.gap_scores import normal_scores
from credibly.storage.state import stored
from credibly.tables.encoded import Encoded


@stored("group_draws")
@dataclass(frozen=True)
class GroupDraws:
    names: tuple[str, ...]  # of the grouping columns
    levels: tuple[tuple[str, ...], ...]
    effects: np.ndarray  # (chain, draw, outputs, the levels of each column in turn)
    spreads: np.ndarray  # (chain, draw, columns): the sd of the effects, in the units of η

    @cached_property
    def labels(self) -> list[str]:
        pairs = zip(self.names, self.levels, strict=True)
        return [f"{name}[{level}]" for name, levels in pairs for level in levels]

    def mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> "GroupDraws":
        return replace(self, effects=function(self.effects), spreads=function(self.spreads))

    def prior(
        self, family: str | None, sigma: np.ndarray, rng: np.random.Generator
    ) -> "GroupDraws":
        """One chain of draws from the prior, given (size,) noise scales."""
        shares = rng.random((len(sigma), len(self.names)))
        spreads = sigma[:, None] * noise_quantile(spread_prior(family), shares)
        sds = np.repeat(spreads, [len(levels) for levels in self.levels], axis=1)[:, None]
        effects = sds * rng.standard_normal((len(sigma), *self.effects.shape[2:]))
        return replace(self, effects=effects[None], spreads=spreads[None])

    def add_to(self, eta: np.ndarray, rows: Encoded, joint_seed: int | None) -> None:
        """Add to (rows, outputs, draws) η. A new group's effect is drawn from the population.

        Without `joint_seed` all new groups share their draws, so that a row's answer does not
        depend on its neighbours. With it, each has its own.
        """
        start, shape = 0, eta.shape[1:]
        for column, (codes, levels) in enumerate(zip(rows.groups, self.levels, strict=True)):
            known = codes >= 0
            eta[known] += self._by_level[start + codes[known]]
            start += len(levels)
            if known.all():
                continue
            spread = self.spreads[:, :, column].ravel()
            if joint_seed is None:
                eta[~known] += spread * normal_scores(shape, (1, column))
                continue
            new, which = np.unique(rows.new_groups[column][~known], return_inverse=True)
            own = [
                np.random.default_rng([joint_seed, column, code]).normal(size=shape) for code in new
            ]
            eta[~known] += spread * np.array(own)[which]

    @cached_property
    def _by_level(self) -> np.ndarray:
        """(levels, outputs, draws)."""
        return np.ascontiguousarray(self.effects.transpose(3, 2, 0, 1)).reshape(
            *self.effects.shape[:1:-1], self.spreads[..., :1].size
        )
