"""The three methods: `map`, `laplace` and `mcmc`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from credibly.inference.chains import Effort, sample
from credibly.inference.glm.coordinates import Coordinates
from credibly.inference.glm.crossed import CollapsedGroups
from credibly.inference.glm.earlier_rows import EarlierRows
from credibly.inference.glm.independent import Independent
from credibly.inference.glm.laplace import by_laplace
from credibly.inference.glm.latent_gaussian import LatentGaussian
from credibly.inference.glm.mode import MOST_PASSES, Mode, averaged, find_mode, find_restricted_mode
from credibly.inference.glm.peaks import Rival, heaviest_peak
from credibly.inference.glm.problem import Problem
from credibly.inference.glm.quadratic import Quadratic
from credibly.inference.glm.rows import Rows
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
NEARLY_ALL = 0.9
NOT_FOUND = (
    f'The mode was not found in {MOST_PASSES} steps. Use a narrower prior, or method="mcmc".'
)


def fit(
    problem: Problem,
    moments: Moments,
    rows_in: Callable[[Coordinates], Any],
    method: str,
    effort: Effort,
    rng: np.random.Generator,
    before: Quadratic | None = None,
) -> Outcome:
    """`rows_in` gives the `Rows` in any coordinates. `before` stands for earlier rows."""
    if method == "mcmc":
        problem.require_rows_for_noise(1 + 1e-6)  # the intercept takes one
    with single_threaded_blas:
        rows = rows_in(problem.coordinates)
        found = _collapsed(problem, rows, effort, rng) if method == "mcmc" else None
        outcome, mode = found or _from_the_mode(problem, rows, method, effort, rng, before)
        smoothed = with_degrees_of_freedom(outcome, problem, rows if method == "mcmc" else mode)
        outcome, summary = smoothed, None
        if problem.model.updates:
            summary = EarlierRows.of(problem, moments, mode, rows_in, before)
    outcome = outcome if mode.converged or method == "mcmc" else outcome.with_problems(NOT_FOUND)
    return replace(outcome, row_summary=summary).with_notes(*_notes(problem, mode))


def _from_the_mode(
    problem: Problem,
    rows: Any,
    method: str,
    effort: Effort,
    rng: np.random.Generator,
    before: Quadratic | None,
) -> tuple[Outcome, Mode]:
    problem.coordinates.require_room()
    latent, one_pass, values = problem.latent, rows.expand, rows.values
    if before is not None:
        earlier = before.in_terms_of(*problem.coordinates.embedding(), dense=not latent.lead)
        latent = latent.started_at(earlier.auxiliary)

        def one_pass(theta: np.ndarray, auxiliary: np.ndarray) -> Quadratic:
            return rows.expand(theta, auxiliary) + earlier.moved(theta, auxiliary)

        def values(theta: np.ndarray, auxiliary: np.ndarray) -> np.ndarray:
            return rows.values(theta, auxiliary) + earlier.at(theta, auxiliary)[0]

    has_funnels = problem.likelihood.has_funnels
    if method == "mcmc" and has_funnels:
        mode = find_restricted_mode(latent, rows)
    else:
        mode = find_mode(latent, one_pass, rough=method == "mcmc")
    if isinstance(rows, WarpedRows):
        mode, rivals = heaviest_peak(mode, rows)
        outcome = _sampled(problem, mode, rows, effort, rng)
        outcome = outcome.with_problems(*_unvisited(problem, outcome, rivals))
    elif method == "mcmc":
        outcome = _sampled(problem, mode, rows, effort, rng)
    elif method == "laplace":
        outcome = by_laplace(problem, mode, values, effort, rng)
        if has_funnels and not outcome.diagnostics.ok and isinstance(rows, Rows) and not before:
            # The mode may lie in a funnel, where some level's noise is all but 0.
            mode = find_restricted_mode(latent, rows)
            outcome = by_laplace(problem, mode, values, effort, rng)
            outcome = replace(outcome, evidence_caveat=outcome.evidence_caveat or "rough")
    else:
        point = np.concatenate([mode.theta, mode.hyper])[None, None]
        outcome = Outcome(problem.posterior(point, None, LinearMode), "map")
    return outcome, mode


def _sampled(
    problem: Problem, mode: Mode, rows: Rows, effort: Effort, rng: np.random.Generator
) -> Outcome:
    """Each kernel yields to independent proposals where its map leaves little to correct."""
    halved = 1 + (problem.reported > MANY_PARAMETERS)
    schedule, independent = SCHEDULE._replace(chains=SCHEDULE.chains // halved), None

    def run(kernel: Kernel, points_of: Callable[[np.ndarray], np.ndarray]) -> Outcome:
        def posterior_of(positions: np.ndarray) -> LinearDraws:
            return problem.posterior(np.stack([points_of(chain) for chain in positions]), rng)

        posterior, diagnostics = sample(kernel, posterior_of, problem.reported, effort, rng)
        return Outcome(posterior, "mcmc", diagnostics)

    if _factors_afresh(problem):
        blocks = LatentGaussian.about(mode, rows, rng)
        usual, points_of = (
            partial(run, blocks, np.asarray),
            partial(blocks.with_coefficients, rng=rng),
        )
        is_cheap = problem.latent.has_paths or mode.factoring_work < CHEAP
        if effort.warmup is None and blocks.is_exact and is_cheap:  # it factors each draw twice
            independent = Independent(schedule, blocks.log_density, 0 * mode.hyper, 0).if_suited(
                rng
            )
    else:
        hmc = SplitHMC.about(mode, rows, schedule, rng)
        points_of = partial(lambda z: hmc.transport.points(z))  # which warm-up replaces
        usual = partial(run, hmc, points_of)
        independent = Independent.in_place_of(hmc, rng) if effort.warmup is None else None
    if independent:
        outcome = run(independent, points_of)
        if independent.covers and (outcome.diagnostics.ok or effort.draws):
            return outcome
    return usual()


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
    kernel = CollapsedGroups.of(latent, rows, len(others))
    if may_yield := latent.factoring_work() < AFFORDABLE and not effort.draws:
        kernel.schedule = kernel.schedule._replace(doublings=4)
    of_points = partial(problem.posterior, rng=rng)
    posterior, diagnostics = sample(kernel, of_points, problem.reported, effort, rng)
    if may_yield and not diagnostics.ok:
        return None
    theta, hyper = np.split(problem.points(posterior.typical())[0], [problem.latent.size])
    mode = Mode(
        problem.latent, kernel.expansion.moved(theta, hyper[: problem.latent.auxiliary]), hyper
    )
    return Outcome(posterior, "mcmc", diagnostics), mode


def _unvisited(problem: Problem, outcome: Outcome, rivals: list[Rival]) -> list[str]:
    """Where chains do cross between peaks, R-hat tells whether they did so often enough."""
    assert isinstance(outcome.posterior, LinearDraws)
    points = problem.points(outcome.posterior) if rivals else np.empty((0, 0))
    names = {
        own.span.start + place: own.term.qualified(own.term.labels[column])
        for own in problem.coordinates.placements
        if (marginals := own.term.prior.marginals)
        for place, column in zip(own.term.prior.places, marginals.columns, strict=True)
    }
    missed = [names[at] for at, valley in rivals if not np.ptp(np.sign(points[:, at] - valley))]
    problem_found = (
        f"The rows contradict the prior of {listed(missed)}. The posterior has a peak near each, "
        "and the chains saw only one. Widen that prior, or leave it out."
    )
    return [problem_found] * bool(missed)


def _factors_afresh(problem: Problem) -> bool:
    """Whether block updates serve, which factor the precision at every proposal.

    They alone can learn a covariance. With Gaussian noise their marginal is exact, and that makes
    them up to a hundred times quicker on small tables. Elsewhere the transport wins, as it factors
    only once: about twice for classes and counts, and more for large crossed groupings.
    """
    is_gaussian = problem.likelihood.is_gaussian and any(
        t.prior.learnt for t in problem.model.others
    )
    return not problem.latent.only_scales or (
        is_gaussian and problem.latent.factoring_work() < CHEAP
    )


def with_degrees_of_freedom(outcome: Outcome, problem: Problem, at: Mode | Rows) -> Outcome:
    """Of each smooth, with its straight part: at the mode, or on the rows about the draws."""
    if not any(isinstance(term, Smooth) for term in problem.model.others):
        return outcome
    assert isinstance(outcome.posterior, LinearDraws)
    mode = (
        at
        if isinstance(at, Mode)
        else averaged(problem.latent, at, problem.points(outcome.posterior))
    )
    outputs, edf, knots = problem.latent.outputs, {}, {}
    for term, span, *_ in problem.coordinates.placements:
        if isinstance(term, Smooth) and span.stop > span.start:
            found = mode.degrees_of_freedom(slice(span.start * outputs, span.stop * outputs))
            edf[term.qualified(term.name)] = 1 + float(found) / outputs
            knots[term.qualified(term.name)] = len(term.labels)
    full = [name for name, own in edf.items() if own > 1 + NEARLY_ALL * knots[name] > 3]
    note = f"The smooth {listed(full)} uses nearly all its knots, and may need more: raise its k."
    return replace(outcome, edf=edf).with_notes(*[note] * bool(full))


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
