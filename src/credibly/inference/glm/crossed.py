"""Collapsed Gibbs sampling of many groups under Gaussian noise (Papaspiliopoulos, Roberts & Zanella
2020). A step takes a time that is linear in the rows, however the groupings cross or nest.

Each large grouping is drawn in turn, jointly with the fixed effects and the small groupings, which
it would otherwise hold in place. Each scale is then drawn twice: given its coefficients, and given
those over the scale. One mixes well where the other does not (Yu & Meng 2011).
"""

import math
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import sparse

from credibly.inference.glm.arrow import Arrow
from credibly.inference.glm.latent import Latent, Precision
from credibly.inference.glm.leads import BlockDiagonal
from credibly.inference.glm.mode import refuse_collinear
from credibly.inference.glm.rows import Rows
from credibly.inference.kernel import Info, Kernel, Points, Schedule, Tuning, accepts
from credibly.matrices import as_dense
from credibly.runtime import stop_if_interrupted, thread_map

SCHEDULE = Schedule(chains=4, warmup=40, draws=300, most_draws=600, doublings=5)
SMALL = 150  # levels, up to which a grouping is drawn beside each large one
THREAD_CELLS = 10**6  # of the information, from which chains are worth a thread each


class LargeGrouping(NamedTuple):
    """One large grouping, and then the small part of θ."""

    span: slice
    arrow: Arrow
    others: dict[
        int, sparse.csr_array
    ]  # by each other large grouping's place, the information across


class CollapsedGroups(Kernel[Points]):
    schedule = SCHEDULE

    def __init__(self, latent: Latent, rows: Rows, groupings: int) -> None:
        """The first so many blocks of θ are `groupings`, each of intercepts, the largest first."""
        self.latent, self.rows = latent, rows
        self.weight = len(rows.y) if rows.weights is None else rows.weights.sum()
        spans = [block.span for block in latent.blocks[:groupings]]
        self.large = spans[:1] + [span for span in spans[1:] if span.stop - span.start > SMALL]
        self.small = slice(self.large[-1].stop, latent.size)
        self._expand(latent.first_theta, latent.start)
        flat = np.flatnonzero(latent.flat)
        refuse_collinear(as_dense(self.expansion.information[flat][:, flat]))

    def start(self, rng: np.random.Generator, chains: int) -> Points:
        hyper = self.latent.start + rng.normal(0, 0.5, (chains, len(self.latent.start)))
        return Points(np.hstack([np.zeros((chains, self.latent.size)), hyper]))

    def step(self, rng: np.random.Generator, state: Points, tuning: Tuning) -> tuple[Points, Info]:
        """Each half of the chains has random numbers of its own, and so can have a thread."""
        stop_if_interrupted()
        if self.expansion.information.nnz < THREAD_CELLS or len(state.points) < 2:
            return Points(self._swept(state.points, rng)), Info()
        halves = zip(np.array_split(state.points, 2), rng.spawn(2), strict=True)
        swept = thread_map(lambda half: self._swept(*half), halves, self.rows.n_jobs)
        return Points(np.vstack(swept)), Info()

    def position(self, state: Points) -> np.ndarray:
        return state.points

    def adapt(self, state: Points, window: list[Points]) -> Points:
        """Far from the posterior, the squared residuals were measured with few digits to spare."""
        if len(window) > SCHEDULE.warmup // 4:
            self._expand(*self.latent.split(state.points[0]))
        return state

    def _expand(self, theta: np.ndarray, hyper: np.ndarray) -> None:
        auxiliary, small = hyper[: self.latent.auxiliary], self.small
        self.expansion = self.rows.expand(theta, auxiliary).moved(0 * theta, auxiliary)
        information = sparse.csr_array(self.expansion.information)
        self.groupings = []
        for span in self.large:
            head = BlockDiagonal(information.diagonal()[None, None, span])
            arrow = Arrow.joining(head, information[span, small], information[small, small])
            its_rows = sparse.vstack([information[span], information[small]], format="csr")
            others = {j: its_rows[:, other] for j, other in enumerate(self.large) if other != span}
            self.groupings.append(LargeGrouping(span, arrow, others))
        self.nestings = []
        for inner, outer in combinations(range(len(self.large)), 2):
            shared = information[self.large[inner], self.large[outer]]
            if (np.diff(shared.indptr) == 1).all():
                self.nestings.append((inner, outer, shared.indices))

    @np.errstate(all="ignore")
    def _swept(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        points, small, latent = points.copy(), self.small, self.latent
        theta, hyper = latent.split(points)
        precisions, gradient = latent.block_precisions(hyper), self.expansion.gradient
        ratio = self.expansion.precision_ratio(hyper) * np.ones(len(points))
        self._shift_nested(theta, precisions, rng)
        of_small = precisions @ latent.members[small].T
        # θⱼ·information·θₖ, for each pair of blocks. A step fills in those that are final.
        gram = np.zeros((len(points), len(latent.blocks), len(latent.blocks)))
        for k, (span, arrow, others) in enumerate(self.groupings):
            # SciPy multiplies one vector at a time more quickly than a few at once.
            pulls = {
                j: np.array([across @ each for each in theta[:, self.large[j]]])
                for j, across in others.items()
            }
            linear = np.append(gradient[span], gradient[small]) - sum(pulls.values())
            lead = np.broadcast_to(precisions[:, [k]], theta[:, span].shape)
            factor = arrow.factor(Precision(np.hstack([lead, of_small]), [], [], 0 * ratio), ratio)
            z = factor.whiten(ratio[:, None] * linear)
            z += rng.standard_normal(z.shape)
            theta[:, span], theta[:, small] = np.split(factor.colour(z), [factor.lead], axis=1)
            for j in range(k):
                gram[:, j, k] = np.vecdot(pulls[j][:, : factor.lead], theta[:, span])
        by_block = theta[:, small, None] * latent.members[small]
        for k, (span, arrow, _) in enumerate(self.groupings):
            gram[:, k] += np.vecmat(theta[:, span] @ arrow.border, by_block)
            gram[:, k, k] = theta[:, span] ** 2 @ arrow.head.blocks[0, 0] / 2  # type: ignore[union-attr]
        gram += gram.mT + by_block.mT @ self.groupings[0].arrow.corner @ by_block
        self._draw_scales(theta, hyper, gram, rng)
        return points

    def _shift_nested(
        self, theta: np.ndarray, precisions: np.ndarray, rng: np.random.Generator
    ) -> None:
        """In place. Where the rows show that groups nest, they can't tell an outer group's rise
        from its inner ones' fall. The priors alone say how far that goes, and it is drawn exactly.
        """
        for j, k, outer_of in self.nestings:
            inner, outer = theta[:, self.large[j]], theta[:, self.large[k]]
            sums = np.array([np.bincount(outer_of, chain, outer.shape[1]) for chain in inner])
            counts = np.bincount(outer_of, minlength=outer.shape[1])
            precision = precisions[:, [k]] + precisions[:, [j]] * counts
            shift = (precisions[:, [j]] * sums - precisions[:, [k]] * outer) / precision
            shift += rng.standard_normal(shift.shape) / np.sqrt(precision)
            outer += shift
            inner -= shift[:, outer_of]

    def _draw_scales(
        self, theta: np.ndarray, hyper: np.ndarray, gram: np.ndarray, rng: np.random.Generator
    ) -> None:
        """In place. Were each block of θ multiplied by a factor c, the log likelihood would be
        c·linear − c·gram·c/2 and a constant, at the noise of the expansion."""
        latent, expansion = self.latent, self.expansion
        parts = [theta[:, block.span] for block in latent.blocks]
        pulls = [expansion.gradient[block.span] for block in latent.blocks]
        linear = np.column_stack(list(map(np.matmul, parts, pulls)))

        # Given θ, a scale's square would be an inverse gamma, but for its prior.
        sds = np.exp([block.log_sd for block in latent.blocks])
        squares = np.column_stack([np.vecdot(part, part) for part in parts]) / sds**2
        squares = squares @ latent.picks
        counts = np.array([part.shape[1] for part in parts]) @ latent.picks
        if expansion.power:
            half = expansion.half_squares - linear.sum(axis=1) + gram.sum(axis=(1, 2)) / 2
            squares[:, 0] += 2 * half * np.exp(2 * expansion.auxiliary[0])
            counts[0] += self.weight
        proposed = 0.5 * np.log(squares / rng.chisquare(counts, squares.shape))

        def tried(
            index: int, log_scale: np.ndarray, log_ratio: np.ndarray | float = 0.0
        ) -> np.ndarray:
            both = np.vstack([hyper, hyper])
            both[len(hyper) :, index] = log_scale
            here, there = np.split(latent.log_hyperprior(both, only=index), 2)
            taken = accepts(there - here + log_ratio, rng)
            hyper[taken, index] = log_scale[taken]
            return taken

        for index in range(len(counts)):
            tried(index, proposed[:, index])

        # Given θ over its scale, the likelihood is Gaussian in the scale itself.
        ratio, factors = expansion.precision_ratio(hyper), np.ones(linear.shape)
        for index in range(latent.auxiliary, len(counts)):
            scaled, scale = latent.picks[:, index], np.exp(hyper[:, index])
            wide = 4 * math.exp(latent.start[index])  # bounds the proposal, where rows say little
            precision = ratio * (scaled @ gram @ scaled) / scale**2 + wide**-2
            pull = (
                ratio * (linear @ scaled - np.vecdot(scaled @ gram, factors * (1 - scaled))) / scale
            )
            drawn = pull / precision + rng.standard_normal(len(theta)) / np.sqrt(precision)
            log_ratio = (drawn**2 - scale**2) / (2 * wide**2) - np.log(drawn / scale)
            taken = tried(index, np.log(drawn), log_ratio)
            factors[np.ix_(taken, scaled > 0)] = (drawn / scale)[taken, None]
        for part, factor in zip(parts, factors.T, strict=True):
            part *= factor[:, None]
