"""What the terms for time share: a state for each time of each series, and paths beyond those."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from credibly.matrices import lower_inverse
from credibly.model.formula.constructors import Call, Reader
from credibly.model.formula.frame import ModelFrame
from credibly.model.formula.functions import arguments_of
from credibly.model.formula.syntax import Node
from credibly.model.priors import HalfCauchy, HalfNormal
from credibly.model.priors.coefficients import CoefficientPrior
from credibly.model.priors.markov import Dynamics, MarkovPrior
from credibly.model.terms.base import Matrix, Term, TermContext, TermDraws, levels_in_turn
from credibly.model.terms.varying import Varying
from credibly.model.timeline import Located, Timeline
from credibly.model.unknown_cells import normal_scores
from credibly.tables.encoded import Encoded

State = tuple[int, np.ndarray]  # a tick, and the (x, outputs, draws) state there
MOST_KEPT_CELLS = 2**24  # 128 MB


@dataclass(frozen=True)
class Markov(Term, Dynamics):
    """The first part of a state adds to eta."""

    name: str
    timeline: Timeline
    scale: HalfNormal | HalfCauchy

    is_linear = False
    parts: ClassVar[tuple[str, ...]]  # of a state, as its labels end
    backwards: ClassVar[tuple[int, ...]]  # their signs when time runs the other way

    @property
    def block_size(self) -> int:
        return len(self.parts)

    @cached_property
    def prior(self) -> CoefficientPrior:  # type: ignore[override]
        gaps = self.timeline.gaps
        covariance = MarkovPrior(self, gaps)
        return CoefficientPrior.standard(len(gaps) * self.block_size, covariance=covariance)

    @cached_property
    def labels(self) -> list[str]:
        stem = f"{self.kind}({self.timeline.name})"
        return [f"{stem}[{state}{part}]" for state in self.timeline.labels for part in self.parts]

    @property
    def sources(self) -> list[frozenset[str]]:
        return [self.timeline.sources]

    def places_in_band(self, other: Term) -> np.ndarray | None:
        """A group's coefficients lie midway along its series. That widens the band by half the
        series' length, which must be less than they would widen the dense border."""
        line, starts = self.timeline, self.timeline.starts
        if isinstance(other, Markov) and other.timeline.name == line.name:
            return np.arange(len(line.gaps))
        if isinstance(other, Varying) and line.grouping and other.name == line.grouping.name:
            is_narrower = np.diff(starts).max() * self.block_size / 2 < len(other.labels)
            return (starts[:-1] + starts[1:] - 1) / 2 if is_narrower else None
        return None

    def locate(self, rows: Encoded) -> Located:
        return self.timeline.locate(rows)

    def matrix(self, rows: Encoded) -> Matrix:
        """A row whose series or time is new has no entry."""
        at = self.locate(rows)
        shares = np.column_stack([at.earlier_share, 1 - at.earlier_share]) * at.is_seen[:, None]
        columns, held = (at.later[:, None] + [-1, 0]) * self.block_size, shares > 0
        cells = shares[held], columns[held], np.append(0, held.sum(axis=1).cumsum())
        return sparse.csr_array(cells, (len(rows), len(self.prior.mean)))

    def extended(self, frame: ModelFrame, context: TermContext, growth: float) -> Self:
        return replace(self, timeline=self.timeline.extended(frame))

    def has_unknowns(self, rows: Encoded) -> bool:
        return not self.locate(rows).is_seen.all() or bool(self.timeline.lacking(rows).any())

    def add_unknowns(self, eta: np.ndarray, rows: Encoded, draws: TermDraws) -> None:
        at, paths = self.locate(rows), Paths.of(self, draws)
        new = np.flatnonzero(~at.is_seen)
        keys = np.column_stack([at.series, at.ticks, at.apart])[new]
        _, firsts, which = np.unique(keys, axis=0, return_index=True, return_inverse=True)
        states = np.empty((len(firsts), *eta.shape[1:]))
        for place, row in enumerate(new[firsts].tolist()):
            series, tick = int(at.series[row]), int(at.ticks[row])
            if series < 0:
                state = paths.of_a_new_series(at.apart[row], tick)
            else:
                state = paths.of_a_seen_series(series, tick, int(at.later[row]))
            states[place] = state[0]
        eta[new] += states[which.ravel()]
        if not rows.as_fitted and (lacking := self.timeline.lacking(rows)).any():
            eta[lacking] += levels_in_turn(draws.coefficients[:: self.block_size])


@dataclass
class Paths:
    """States at new times, given each draw's own at the seen ones. Each is (x, outputs, draws).

    Joint draws are built by halving, as in Lévy's Brownian bridge, with scores that depend only on
    the series and the time. So a path is the same whichever of its times are asked for together.
    """

    term: Markov
    draws: TermDraws
    _known: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, term: Markov, draws: TermDraws) -> "Paths":
        """Joint paths take many halvings, so blocks of rows share them while there is room."""
        known = draws.kept.get("paths", {})
        if len(known) * term.block_size * draws.coefficients[0].size > MOST_KEPT_CELLS:
            known = {}
        if draws.scores.joint_seed is not None:
            draws.kept["paths"] = known
        return cls(term, draws, known)

    def of_a_seen_series(self, series: int, tick: int, later: int) -> np.ndarray:
        line, key = self.term.timeline, (0, series)
        first, end = line.starts[series : series + 2]
        if first == end:
            return self.of_a_new_series(np.array([series, 0]), tick)
        if later in (first, end):
            return self._beyond(key, *self._seen(min(later, end - 1)), tick)
        return self._between(key, self._seen(later - 1), self._seen(later), tick)

    def of_a_new_series(self, apart: np.ndarray, tick: int) -> np.ndarray:
        """It begins at the clock's origin."""
        key = (1, *apart.astype(np.uint64).tolist()) if self._is_joint else (1,)
        if "root" not in self._known:
            self._known["root"] = self.term.first_root(self._hyperparameters)
        first = _times(self._known["root"], self._scores(key, None))
        return self._beyond(key, 0, first, tick) if tick else first

    def _seen(self, index: int) -> State:
        size = self.term.block_size
        state = self.draws.coefficients[index * size : (index + 1) * size]
        return int(self.term.timeline.ticks[index]), state

    def _beyond(self, key: tuple[int, ...], start: int, state: np.ndarray, tick: int) -> np.ndarray:
        if tick < start:
            signs = np.reshape(self.term.backwards, (-1, 1, 1))
            return self._beyond((*key, 1), -start, signs * state, -tick)
        earlier, reach = (start, state), 1 if self._is_joint else tick - start
        while start + reach < tick:
            earlier, reach = self._drawn(key, start + reach, earlier), 2 * reach
        return self._between(key, earlier, self._drawn(key, start + reach, earlier), tick)

    def _between(self, key: tuple[int, ...], earlier: State, later: State, tick: int) -> np.ndarray:
        while later[0] != tick:
            at = (earlier[0] + later[0]) // 2 if self._is_joint else tick
            middle = self._drawn(key, at, earlier, later)
            earlier, later = (middle, later) if at < tick else (earlier, middle)
        return later[1]

    def _drawn(
        self, key: tuple[int, ...], tick: int, earlier: State, later: State | None = None
    ) -> State:
        """Given the states either side."""
        if (key, tick) not in self._known:
            root, *weights = self._bridge(tick - earlier[0], later[0] - tick if later else None)
            state = _times(root, self._scores(key, tick)) + _times(weights[0], earlier[1])
            self._known[key, tick] = state + _times(weights[1], later[1]) if later else state
        return tick, self._known[key, tick]

    def _bridge(self, before: int, after: int | None) -> tuple[np.ndarray, ...]:
        """The root of a state's covariance, and its regression on the neighbours so far off."""
        if (before, after) not in self._known:
            steps = np.array([before, after or 1]) / self.term.timeline.clock.ticks_a_step
            moves, roots = (a.swapaxes(0, 1) for a in self.term.move(self._hyperparameters, steps))
            bridge: tuple[np.ndarray, ...] = roots[0], moves[0]
            if after:
                # With the inverse roots A and B of the two moves S and T, the state has the
                # precision AᵀA + (BT)ᵀBT, and that times its mean is AᵀA·S·earlier + (BT)ᵀB·later.
                a, b = lower_inverse(roots)
                pull = b @ moves[1]
                root = lower_inverse(np.linalg.cholesky(a.mT @ a + pull.mT @ pull)).mT
                weights = a.mT @ a @ moves[0], pull.mT @ b
                bridge = root, *(root @ root.mT @ w for w in weights)
            self._known[before, after] = bridge
        return self._known[before, after]

    def _scores(self, key: tuple[int, ...], tick: int | None) -> np.ndarray:
        """Without a tick, those of a new series' first state."""
        shape = (self.term.block_size, *self.draws.coefficients.shape[1:])
        stream = zlib.crc32(self.term.key.encode()), int(tick is None)
        if self._is_joint:
            seed = [self.draws.scores.joint_seed, *stream, len(key), *key, (tick or 0) % 2**64]
            return np.random.default_rng(seed).standard_normal(shape)  # type: ignore[arg-type]
        if (stream, "scores") not in self._known:
            self._known[stream, "scores"] = normal_scores(shape, (6, *stream))
        return self._known[stream, "scores"]

    @property
    def _is_joint(self) -> bool:
        return self.draws.scores.joint_seed is not None

    @property
    def _hyperparameters(self) -> np.ndarray:
        assert self.draws.scale is not None
        return self.draws.scale


def _times(matrices: np.ndarray, states: np.ndarray) -> np.ndarray:
    return np.einsum("dab,bod->aod", matrices, states)


@dataclass(frozen=True)
class InTime(Call):
    """Written as name(t) for one series, or name(t | g) for one in each group."""

    is_coarse: bool = field(default=False, kw_only=True)  # as a `Timeline` is

    @classmethod
    def of(cls, call: Node, variable: Reader, dot: Sequence[str]) -> Self:
        (given,) = arguments_of(call, "t")
        time, *groups = given.parts if given.kind == "bar" else [given]
        if given.kind == "bar" and given.signs != ("|",):
            given.refuse(f"Write one bar, as in {call.value}(t | g).")
        groups = list(groups[0].parts) if groups and groups[0].kind == "colon" else groups
        for node in (node for node in (time, *groups) if node.kind != "name"):
            node.refuse(
                f"Write {call.value}(t), {call.value}(t | g) or {call.value}(t | g:h), where t is "
                "a column of dates or numbers, and the others tell the series apart."
            )
        return cls(call, (variable(time),), groups=tuple(variable(g).as_factor() for g in groups))

    def laid_out(self, frame: ModelFrame, context: TermContext) -> tuple[str, Timeline]:
        """A term is named by its time alone, unless another of its kind has that too."""
        timeline = Timeline.of(frame, self.variables[0], self.groups, self.is_coarse)
        alike = [c for c in context.beside if type(c) is type(self) and c != self]
        has_twin = any(isinstance(c, Call) and c.variables == self.variables for c in alike)
        return timeline.name if has_twin else timeline.time.label, timeline
