"""Fit boosted trees to the rows as a network would see them: with its families and its warp."""

from dataclasses import dataclass, fields
from typing import Any, NoReturn

import numpy as np

from credibly.fitting.rows import TrainingRows
from credibly.network.arguments import NetworkArguments
from credibly.network.inference.problem import LogPosterior
from credibly.network.posterior.draws import InputEffects
from credibly.network.setup import Setup, set_up
from credibly.posterior.evidence import HELD_OUT, NoEvidenceError
from credibly.posterior.outcome import Outcome
from credibly.runtime import single_threaded_blas
from credibly.storage.state import stored
from credibly.trees.boosting import Splits, boost
from credibly.trees.calibration import Calibration
from credibly.trees.forest import bag_without
from credibly.trees.posterior import TreesPosterior

BAGS, DRAWS = 5, 64
LEVELS, NOISE_LEVELS, ROWS_A_LEAF = (3, 6), 2, 6  # a tree's depth, for the mean and for the noise
FEW_INPUTS = 0.2  # different rows of inputs, as a share of all
KEPT = "classify", "family", "exposure", "zeros", "group_by", "cluster", "weighting", "random_state"


@stored(
    "spec/trees", **{arg.name: None for arg in fields(NetworkArguments) if arg.name not in KEPT}
)
@dataclass(frozen=True, kw_only=True)
class TreesSpec(NetworkArguments):
    """`group_by` only keeps each group's rows in the same bags."""

    hidden: Any = ()

    kind, module = "Trees", "credibly.estimators.trees"

    @property
    def noise_varies(self) -> bool:
        return self.response.has_noise

    def infer(self, rows: TrainingRows, rng: np.random.Generator) -> Outcome:
        setup = set_up(rows.data, self, rng)
        problem, values, left_out_by = _in_bags(setup, rng)
        structure, weights, splits = problem.structure, problem.rows.weight, Splits.of(values)
        levels = int(np.clip(np.log2(len(values) / ROWS_A_LEAF), *LEVELS))
        sums, means = np.zeros((structure.widths[-1], len(values))), structure.means
        stages, boosted = [(slice(0, means), levels), (slice(means, None), NOISE_LEVELS)], []
        with single_threaded_blas, np.errstate(over="ignore"):
            for outputs, depth in stages[: 1 + structure.varying_noise]:
                likelihood = Calibration(problem, sums.copy()).likelihood(outputs)
                shape = BAGS, len(sums[outputs]), depth
                boosted.append(boost(values, weights, left_out_by, splits, likelihood, shape, rng))
                sums[outputs] = boosted[-1].out_of_bag
            layer, shapes = _draws(Calibration(problem, sums), rng)
        shares = boosted[0].gains / max(boosted[0].gains.sum(), 1e-300)
        names = tuple(feature.name for feature in rows.data.encoding.features)
        effects = InputEffects(
            names, np.zeros((0, 0, len(names))), shares, sums[0].std() * shares**0.5
        )
        forests = tuple(stage.forest for stage in boosted)
        posterior = TreesPosterior(
            setup.model, (layer,), np.zeros(DRAWS), shapes, 1, effects, forests=forests
        )
        trees = f"{BAGS} bags of {forests[0].splits.shape[2]} trees, each of {levels} levels"
        outcome = Outcome(posterior, "boosting", priors=(f"{trees}, calibrated out of bag",))
        return outcome.with_problems(*setup.problems).with_notes(*setup.notes)

    def evidence(self, *_: object) -> NoReturn:
        raise NoEvidenceError(f"Boosted trees have no evidence. {HELD_OUT}")


def _in_bags(setup: Setup, rng: np.random.Generator) -> tuple[LogPosterior, np.ndarray, np.ndarray]:
    """The rows, their values, and the bag that leaves each out.

    Where few inputs recur, as in a designed trial, new rows will have those same inputs. So there
    each observation goes its own way, and a row that stands for several is split.
    """
    problem, values, weights = setup.problem, setup.data.rows.dense(), setup.problem.rows.weight
    if setup.data.rows.groups or len(np.unique(values, axis=0)) > FEW_INPUTS * weights.sum():
        return problem, values, bag_without(setup.data.rows, BAGS)
    copies = np.ceil(weights).astype(int)
    parts = rng.multinomial(copies, np.full(BAGS, 1 / BAGS)) * (weights / copies)[:, None]
    rows, bags = np.nonzero(parts)
    problem = problem.take(rows)
    problem = problem._replace(rows=problem.rows._replace(weight=parts[rows, bags]))
    return problem, values[rows], bags


def _draws(calibration: Calibration, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Of the last layer and of the shapes, in mirrored pairs, so that they average to the mode."""
    mode, covariance = calibration.laplace()
    z = rng.standard_normal((DRAWS // 2, BAGS + len(mode)))
    of_bags, of_layer = np.split(np.vstack([z, -z]), [BAGS], axis=1)
    shares = 1 / BAGS + (of_bags - of_bags.mean(axis=1, keepdims=True)) / (BAGS - 1) ** 0.5
    positions = mode + of_layer @ np.linalg.cholesky(covariance).T
    intercepts, slopes, shapes = map(np.array, zip(*map(calibration.layer, positions), strict=True))
    return np.dstack([slopes[..., None] * shares[:, None], intercepts]), shapes
