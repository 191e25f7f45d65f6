"""Plots of a model's parameters."""

import numpy as np
from matplotlib.axes import Axes

from credibly.estimators.base import Estimator
from credibly.posterior.convergence import convergence
from credibly.posterior.fit import Fit, fit_of
from credibly.reporting.grids import percent
from credibly.reporting.overview import summary_of
from credibly.reporting.plots.style import MAIN, MUTED, PALETTE, axes, intervals, label, legend
from credibly.tables.cells import level_text
from credibly.words import listed

PRIOR_DRAWS, PRIOR_CELLS = 20_000, 10**7


def coefficients(
    model: Estimator,
    *,
    level: float = 0.9,
    standardize: bool = False,
    most: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Coefficients with their intervals; for a network, the rows of its summary.

    Args:
        model: A fitted estimator. Of Auto, the heaviest candidate is shown.
        level: The probability inside each interval.
        standardize: Show the effect of one sd of each column, rather than of one unit.
        most: Show no more than this many, those whose one sd has the largest effect.
        ax: Where to draw; a new figure if left out.
    """
    _, fit = fit_of(model).leader
    table = summary_of(fit, level)[["mean", "lower", "upper"]]
    sds = _column_sds(fit, table.index.tolist())
    table, sds = table[sds > 0], sds[sds > 0]
    largest = np.argsort(-np.abs(table["mean"].to_numpy() * sds), kind="stable")[:most]
    table = table.mul(sds if standardize else 1, axis=0).iloc[largest]
    ax = intervals(axes(ax), table.index.tolist(), table["mean"], table["lower"], table["upper"])
    ax.set_xlabel(
        f"effect per {'sd' if standardize else 'unit'}, with its {percent(level)} interval"
    )
    return ax


def prior_and_posterior(
    model: Estimator, name: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """What the data changed: the prior and the posterior of one parameter.

    Args:
        model: A fitted linear estimator with proper priors.
        name: A name from `coef_names_`, "intercept" or "noise_scale"; left out, the coefficient
            that is most clearly not zero.
        ax: Where to draw; a new figure if left out.
    """
    _, fit = fit_of(model).leader
    if not (posterior := fit.posterior).has_coefficients:
        raise ValueError(
            "A network's weights mean nothing one by one. To see its prior, plot "
            "model.sample(X, size, prior=True)."
        )
    after = posterior.traces()
    size = min(PRIOR_DRAWS, max(PRIOR_CELLS // len(after), 200))
    before = posterior.prior(size, np.random.default_rng(0)).traces()
    if name is None:
        names = [key for key, sd in zip(after, _column_sds(fit, list(after)), strict=True) if sd]
        name = max(
            names or after, key=lambda key: abs(after[key].mean()) / (after[key].std() or np.inf)
        )
    drawn = _chosen(after, name).ravel()
    low, high = min(drawn.min(), 0), max(drawn.max(), 0)
    margin = 0.3 * (high - low) or 1.0
    ax, shapes, least = axes(ax), [], 1e-3 * margin  # so that a certain value still shows
    for draws, ends, colour in (
        (before[name].ravel(), (low - margin, high + margin), MUTED),
        (drawn, (drawn.min() - least, drawn.max() + least), MAIN),
    ):
        counts, edges = np.histogram(draws, 30, ends)
        density = counts / len(draws) / np.diff(edges)
        shapes.append(ax.stairs(density, edges, fill=True, color=colour, alpha=0.7))
    ax.set(xlabel=label(name), ylabel="density", xlim=(low - margin, high + margin))
    ax.set_ylim(0, 1.2 * density.max())  # a prior with a learnt scale has a spike at zero
    legend(ax, shapes, ["prior", "posterior"])
    return ax


def traces(model: Estimator, name: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Each chain's draws of one parameter, in order. Chains that agree look like one fuzzy band.

    Args:
        model: A sampled estimator. Of Auto, the heaviest candidate is shown.
        name: A parameter, or for a network an input, whose average effect is traced. Left out,
            the one with the worst R-hat.
        ax: Where to draw; a new figure if left out.
    """
    _, fit = fit_of(model).leader
    if (method := fit.outcome.method) in ("exact", "map", "laplace"):
        raise ValueError(f"A model fitted by method={method!r} has no chains to trace.")
    named = fit.posterior.traces()
    if name is None:
        r_hat = convergence(np.stack(list(named.values()), axis=2)).r_hat
        name = list(named)[np.nan_to_num(r_hat).argmax()]
    draws, ax = _chosen(named, name), axes(ax)
    kept = np.arange(0, draws.shape[1], 1 + draws.shape[1] // 300)
    for index, chain in enumerate(draws):
        ax.plot(kept, chain[kept], color=PALETTE[index % len(PALETTE)], linewidth=0.6, alpha=0.7)
    ax.set(xlabel="draw", ylabel=label(name))
    return ax


def _chosen(named: dict[str, np.ndarray], name: str) -> np.ndarray:
    if name not in named:
        raise ValueError(f"name must be one of {listed(list(named))}; got {name!r}.")
    return named[name]


def _column_sds(fit: Fit, names: list[str]) -> np.ndarray:
    """The sd of the column behind each effect; 1 for a category, and 0 for other parameters."""
    columns = fit.posterior.columns(fit.encoding)
    known = columns["sd"].mask(columns["role"].isin(["level", "missing", "boolean"]), 1.0).to_dict()
    labels = [] if fit.target.classes is None else fit.target.classes.tolist()
    classes = list(map(level_text, labels))

    def of(name: str) -> float:
        name = next((name[len(c) + 2 :] for c in classes if name.startswith(f"{c}: ")), name)
        return known.get(name, known.get(name.rpartition(" vs [")[0], 0.0))

    return np.array([of(name) for name in names])
