"""The three methods: `map`, `laplace` and `mcmc`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from credibly.inference.chains import Effort, sample
from credibly.inference.glm.coordinates import Coordinates
from credibly.inference.glm.crossed import CollapsedGroups
from credibly.inference.glm.earlier_rows import EarlierRows
from credibly.inference.glm.independent import Independent
from credibly.inference.glm.laplace import by_laplace
from credibly.inference.glm.latent_gaussian import BlockUpdates
from credibly.inference.glm.mode import (
    MOST_PASSES,
    Mode,
    averaged,
    find_mode,
    find_restricted_mode,
    starting_mode,
)
from credibly.inference.glm.peaks import Rival, heaviest_peak, unvisited
from credibly.inference.glm.problem import Problem
from credibly.inference.glm.quadratic import Quadratic
from credibly.inference.glm.rows import LogLikelihood, Rows
from credibly.inference.glm.split_hmc import SplitHMC
from credibly.inference.glm.warped import WarpedRows
from credibly.inference.kernel import Kernel, Schedule
from credibly.model.moments import Moments
from credibly.model.terms.smooth import Smooth
from credibly.model.terms.varying import Varying
from credibly.posterior.linear.approximate import LinearMode
from credibly.posterior.linear.draws import LinearDraws
from credibly.posterior.outcome import Outcome
from credibly.runtime import single_threaded_blas
from credibly.words import listed

# The chains move as one matrix, so more of them cost less than longer ones.
SCHEDULE = Schedule(chains=8, warmup=150, draws=500)
MANY_PARAMETERS = 1000  # beyond which half as many chains run
CHEAP, AFFORDABLE = 2e6, 1e11  # multiplications: at every step, and a few dozen times
MOST_COLLAPSED_COLUMNS = 150  # of fixed effects, which such a sampler factors at every step
NEARLY_ALL = 0.9  # of a smooth's knots, as its degrees of freedom
NOT_FOUND = (
    f'The mode was not found in {MOST_PASSES} steps. Use a narrower prior, or method="mcmc".'
)


def fit(
    problem: Problem,
    moments: Moments,
    rows_in: Callable[[Coordinates], LogLikelihood],
    method: str,
    effort: Effort,
    rng: np.random.Generator,
    before: Quadratic | None = None,
) -> Outcome:
    """`rows_in` gives the rows in any coordinates. `before` stands for earlier rows."""
    with single_threaded_blas:
        rows, summary = rows_in(problem.coordinates), None
        if method == "mcmc":
            assert isinstance(rows, Rows)
            problem.require_rows_for_noise(1 + 1e-6)  # the intercept takes one
            outcome, mode = _collapsed(problem, rows, effort, rng) or _sampled(
                problem, rows, effort, rng
            )
            outcome = with_degrees_of_freedom(outcome, problem, rows)
        else:
            outcome, mode = _at_the_mode(problem, rows, method, effort, rng, before)
            outcome = with_degrees_of_freedom(outcome, problem, mode)
        if problem.model.updates:
            summary = EarlierRows.of(problem, moments, mode, rows_in, before)
    return replace(outcome, row_summary=summary).with_notes(*_notes(problem, mode))


@dataclass(frozen=True)
class _AfterEarlierRows:
    rows: LogLikelihood
    earlier: Quadratic

    def expand(self, theta: np.ndarray, auxiliary: np.ndarray) -> Quadratic:
        return self.rows.expand(theta, auxiliary) + self.earlier.moved(theta, auxiliary)

    def values(self, theta: np.ndarray, auxiliary: np.ndarray) -> np.ndarray:
        return self.rows.values(theta, auxiliary) + self.earlier.at(theta, auxiliary)[0]


def _at_the_mode(
    problem: Problem,
    rows: LogLikelihood,
    method: str,
    effort: Effort,
    rng: np.random.Generator,
    before: Quadratic | None,
) -> tuple[Outcome, Mode]:
    problem.coordinates.require_room()
    latent = problem.latent
    if before is not None:
        earlier = before.in_terms_of(*problem.coordinates.embedding(), dense=not latent.lead)
        latent, rows = latent.started_at(earlier.auxiliary), _AfterEarlierRows(rows, earlier)
    mode = find_mode(latent, rows.expand)
    if method == "map":
        point = np.concatenate([mode.theta, mode.hyper])[None, None]
        outcome = Outcome(problem.posterior(point, None, LinearMode), "map")
    else:
        outcome = by_laplace(problem, mode, rows.values, effort, rng)
        if problem.likelihood.has_funnels and not outcome.diagnostics.ok and isinstance(rows, Rows):
            # The mode may lie in a funnel, where some level's noise is all but 0.
            mode = find_restricted_mode(latent, rows)
            outcome = by_laplace(problem, mode, rows.values, effort, rng)
            outcome = replace(outcome, evidence_caveat=outcome.evidence_caveat or "rough")
    return outcome if mode.converged else outcome.with_problems(NOT_FOUND), mode


def _sampled(
    problem: Problem, rows: Rows, effort: Effort, rng: np.random.Generator
) -> tuple[Outcome, Mode]:
    problem.coordinates.require_room()
    mode, rivals = starting_mode(problem.latent, rows), list[Rival]()
    if isinstance(rows, WarpedRows):
        mode, rivals = heaviest_peak(mode, rows)
    outcome = _sampled_about(mode, problem, rows, effort, rng)
    if rivals and (missed := unvisited(rivals, problem, outcome)):
        outcome = outcome.with_problems(
            f"The rows contradict the prior of {listed(missed)}. The posterior has a peak near "
            "each, and the chains saw only one. Widen that prior, or leave it out."
        )
    return outcome, mode


def _sampled_about(
    mode: Mode, problem: Problem, rows: Rows, effort: Effort, rng: np.random.Generator
) -> Outcome:
    """Each kernel yields to independent proposals where its map leaves little to correct."""
    schedule = SCHEDULE
    if problem.reported > MANY_PARAMETERS:
        schedule = schedule._replace(chains=schedule.chains // 2)

    def run(kernel: Kernel, points_of: Callable[[np.ndarray], np.ndarray]) -> Outcome:
        def posterior_of(positions: np.ndarray) -> LinearDraws:
            return problem.posterior(np.stack([points_of(chain) for chain in positions]), rng)

        return sample(kernel, posterior_of, problem.reported, effort, rng)

    def is_trusted(independent: Independent, outcome: Outcome) -> bool:
        return independent.covers and (outcome.diagnostics.ok or bool(effort.draws))

    if _factors_afresh(problem):
        blocks = BlockUpdates.about(mode, rows, rng)
        is_cheap = problem.latent.has_paths or mode.factoring_work < CHEAP  # to factor draws twice
        if effort.warmup is None and blocks.is_exact and is_cheap:
            independent = Independent(schedule, blocks.log_density, 0 * mode.hyper, 0)
            if independent.is_suited(rng):
                outcome = run(independent, partial(blocks.with_coefficients, rng=rng))
                if is_trusted(independent, outcome):
                    return outcome
        return run(blocks, np.asarray)
    hmc = SplitHMC.about(mode, rows, schedule, rng)
    if effort.warmup is None and (stand_in := Independent.in_place_of(hmc, rng)):
        outcome = run(stand_in, hmc.transport.points)
        if is_trusted(stand_in, outcome):
            return outcome
    return run(hmc, lambda z: hmc.transport.points(z))  # warm-up replaces the transport


def _collapsed(
    problem: Problem, rows: Rows, effort: Effort, rng: np.random.Generator
) -> tuple[Outcome, Mode] | None:
    """By `CollapsedGroups`, with the expansion about the posterior mean in place of a mode.

    None where it does not serve; or where groups that all but nest have made it creep, and the
    whole precision can be factored instead.
    """
    latent, others = problem.latent, problem.model.others
    are_groups = others and all(isinstance(term, Varying) for term in others) and latent.only_scales
    is_large = latent.factoring_work() >= CHEAP
    is_narrow = len(problem.model.fixed.labels) <= MOST_COLLAPSED_COLUMNS
    if not (problem.likelihood.is_gaussian and are_groups and is_large and is_narrow):
        return None
    kernel = CollapsedGroups(latent, rows, len(others))
    if may_yield := latent.factoring_work() < AFFORDABLE and not effort.draws:
        kernel.schedule = kernel.schedule._replace(doublings=4)
    outcome = sample(kernel, partial(problem.posterior, rng=rng), problem.reported, effort, rng)
    if may_yield and not outcome.diagnostics.ok:
        return None
    assert isinstance(outcome.posterior, LinearDraws)
    theta, hyper = latent.split(problem.points(outcome.posterior.typical())[0])
    return outcome, Mode(latent, kernel.expansion.moved(theta, hyper[: latent.auxiliary]), hyper)


def _factors_afresh(problem: Problem) -> bool:
    """Whether block updates serve, which factor the precision at every proposal.

    They alone can learn a covariance. With Gaussian noise their marginal is exact, and that makes
    them up to a hundred times quicker on small tables. Elsewhere the transport wins, as it factors
    only once: about twice for classes and counts, and more for large crossed groupings.
    """
    latent, has_scales = problem.latent, any(term.prior.learnt for term in problem.model.others)
    is_quicker = problem.likelihood.is_gaussian and has_scales and latent.factoring_work() < CHEAP
    return is_quicker or not latent.only_scales


def with_degrees_of_freedom(outcome: Outcome, problem: Problem, at: Mode | Rows) -> Outcome:
    """Of each smooth, with its straight part: at the mode, or on the rows about the draws."""
    if not any(isinstance(term, Smooth) for term in problem.model.others):
        return outcome
    assert isinstance(outcome.posterior, LinearDraws)
    if isinstance(at, Rows):
        at = averaged(problem.latent, at, problem.points(outcome.posterior))
    outputs, edf, full = problem.latent.outputs, {}, []
    for term, span, *_ in problem.coordinates.placements:
        if isinstance(term, Smooth) and span.stop > span.start:
            name = term.qualified(term.name)
            curved = at.degrees_of_freedom(slice(span.start * outputs, span.stop * outputs))
            edf[name] = 1 + float(curved) / outputs
            if edf[name] > 1 + NEARLY_ALL * len(term.labels) > 3:
                full.append(name)
    if full:
        outcome = outcome.with_notes(
            f"The smooth {listed(full)} uses nearly all its knots, and may need more: raise its k."
        )
    return replace(outcome, edf=edf)


def _notes(problem: Problem, mode: Mode) -> tuple[str, ...]:
    model, notes = problem.model, []
    if model.learns_noise and np.exp(mode.hyper[0]) < 10 * problem.noise_floor:
        notes.append(
            "The rows, or most of them, are fitted without any noise, so the noise scale is held "
            f"near {problem.noise_floor:.1g}."
        )
    if model.family.outputs > 1 and model.fixed.prior.mean.any():
        notes.append("The prior's mean is the same for every class, and so has no effect.")
    return tuple(notes)
