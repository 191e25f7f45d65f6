"""Whether chains have converged, in figures and in words."""

import math
from collections.abc import Sequence

import numpy as np

from credibly.posterior.convergence import Convergence, convergence
from credibly.posterior.diagnostics import ESS_TARGET, RHAT_LIMIT, Diagnostics
from credibly.runtime import progress

STUCK_SHARE = 0.25  # of a chain's draws in a row, without a move
MANY_PARAMETERS, MOST_RHAT = 100, 1.05
CAUSES = {
    "group_correlation": "The groups say little of their correlations: write || in place of |",
    "group_scale": "The groups say little of this sd: give it a narrower group_prior, or drop it",
    "smooth_scale": "The rows say little of so many curves: keep fewer, or lower k",
    "noise~": "The rows say little of so many noise scales: give noise ~ fewer terms",
}


def r_hat_limit(parameters: int) -> float:
    """Chance alone lifts the largest of many R-hats, as the logarithm of their number.

    Among 1,000, one chain of four may then lie half an sd apart unnoticed. That moves the mean less
    than chance moves the worst of them at the least effective sample size.
    """
    tenfolds = max(math.log10(parameters / MANY_PARAMETERS), 0)
    return round(min(RHAT_LIMIT + 0.02 * tenfolds, MOST_RHAT), 3)


def diagnose(
    values: np.ndarray, names: Sequence[str], thin: int = 1, capped: bool = False
) -> Diagnostics:
    """The worst figures of (chain, draw, parameter) `values`, and any problem in words."""
    chains, length, count = values.shape
    if not np.isfinite(values).all():
        problem = "The sampler gave values that are not finite. Use a narrower prior."
        return Diagnostics.of([problem], chains=chains, draws=length)
    if length < 8:
        problem = f"{length} draws a chain are too few to judge convergence. Leave draws out."
        return Diagnostics.of([problem], chains=chains, draws=length)
    parts = []
    for start in range(0, count, 512):
        progress("Checking convergence", start / count)
        parts.append(convergence(values[:, :, start : start + 512]))
    figures = Convergence(*np.concatenate(parts, axis=1))
    problems = _stuck(values)
    if np.isnan(figures.r_hat).all():
        return Diagnostics.of(problems, chains=chains, draws=length)
    worst = int(np.nanargmax(figures.r_hat))
    ess = np.fmin(figures.ess_bulk, figures.ess_tail)
    least = int(np.nanargmin(ess))
    findings = []
    if figures.r_hat[worst] >= (limit := r_hat_limit(count)):
        findings.append(
            f"R-hat is {figures.r_hat[worst]:.3f} for {names[worst]!r}, and should be below {limit}"
        )
    if ess[least] <= ESS_TARGET:
        findings.append(
            f"the effective sample size is {ess[least]:.0f} for {names[least]!r}, and should be "
            f"above {ESS_TARGET}"
        )
    if findings:
        remedy = "Raise draws, or leave it out to sample until convergence."
        if capped:
            remedy = f"{_cause(names[least])}, or set draws above {length * thin:,}."
        problems.append(
            f"The chains have not converged after {length * thin:,} steps each: "
            f"{'; '.join(findings)}. {remedy}"
        )
    return Diagnostics.of(
        problems,
        float(figures.r_hat[worst]),
        float(np.nanmin(figures.ess_bulk)),
        float(np.nanmin(figures.ess_tail)),
        chains,
        length,
    )


def _cause(name: str) -> str:
    """Why the parameter of that name is apt to mix slowly, and what helps."""
    causes = (cause for start, cause in CAUSES.items() if name.startswith(start))
    return next(causes, "Use a narrower prior or fewer columns")


def _stuck(values: np.ndarray) -> list[str]:
    chains, length, _ = values.shape
    moved = (values[:, 1:] != values[:, :-1]).any(axis=2)
    longest = [np.diff(np.flatnonzero([True, *chain, True])).max() for chain in moved.tolist()]
    stuck = sum(run >= max(8, STUCK_SHARE * length) for run in longest)
    if not stuck:
        return []
    return [
        f"{stuck} of the {chains} chains stood still for up to {max(longest):,} draws, so the "
        "results are not to be trusted. Raise warmup, or use a narrower prior."
    ]


def diverged(divergences: int, steps: int, sampler: str, remedy: str) -> str:
    return (
        f"{divergences:,} of {steps:,} steps of {sampler} diverged, so it may have missed part of "
        f"the posterior. Raise warmup, or use {remedy}."
    )
