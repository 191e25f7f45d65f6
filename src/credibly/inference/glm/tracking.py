"""Cheap posterior draws from rows that change a little each time, as in data augmentation."""

import numpy as np

from credibly.inference.glm.mode import Mode, starting_mode, stepped
from credibly.inference.glm.problem import Problem
from credibly.inference.glm.rows import Rows
from credibly.posterior.linear.draws import LinearDraws

LONGEST_STEP = 0.5  # in a linked hyperparameter, whose curvature is measured only once
MIRRORED_PAIRS = 4  # of draws of the mean, over which the likelihood is averaged


class Tracker:
    """Laplace's approximation, in the scales too. A Newton step takes it from table to table."""

    def __init__(self, problem: Problem, rows: Rows, rng: np.random.Generator) -> None:
        self.problem, self.rng, latent = problem, rng, problem.latent
        problem.coordinates.require_room()
        self.mode, self.doubt = starting_mode(latent, rows), np.zeros((1, latent.size))
        if problem.likelihood.has_funnels:  # see `find_restricted_mode`
            assert rows.members is not None
            z = rng.standard_normal((MIRRORED_PAIRS, latent.size))
            self.doubt = self.mode.factor.colour(np.vstack([z, -z])) * rows.members[0]
        self.root = np.linalg.cholesky(np.linalg.inv(self.mode.hyper_precision()))

    def draw(self, rows: Rows) -> LinearDraws:
        latent, hyper, one_pass = self.problem.latent, self.mode.hyper, rows.expand_over(self.doubt)
        mode = Mode.at(latent, one_pass, self.mode.theta, hyper)
        if not self.problem.likelihood.is_gaussian:  # where a full step may overshoot
            mode = stepped(mode, one_pass, mode.newton_step(hyper)[0], hyper)
        if len(hyper):
            step = self.root @ (self.root.T @ mode.marginal(hyper)[1])
            hyper = hyper + step / max(np.abs(step).max() / LONGEST_STEP, 1)
        drawn = hyper + self.root @ self.rng.standard_normal(len(hyper))
        given = mode.conditional(drawn[None])
        z = self.rng.standard_normal(given.whitened.shape)
        theta = mode.theta + given.factor.colour(given.whitened + z)
        self.mode = Mode(latent, mode.expansion, hyper)
        return self.problem.posterior(np.append(theta, drawn)[None, None], None)
