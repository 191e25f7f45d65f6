"""Plots of a model's parameters."""

from itertools import product

import numpy as np
from matplotlib.axes import Axes

from credibly.assess.training_rows import require_model
from credibly.estimators.base import Estimator
from credibly.posterior.base import Draws
from credibly.posterior.convergence import convergence
from credibly.posterior.linear.base import LinearPosterior
from credibly.posterior.network.draws import NetworkPosterior
from credibly.reporting.overview import effects, leading_model
from credibly.reporting.plots.style import MAIN, MUTED, PALETTE, axes, intervals, label, legend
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
    """Coefficients with their intervals; for a network, each input's average effect.

    Args:
        model: A fitted estimator. Of Auto, the heaviest candidate is shown.
        level: The probability inside each interval.
        standardize: Show the effect of one sd of each column, rather than of one unit.
        most: Show no more than this many, those whose one sd has the largest effect.
        ax: Where to draw; a new figure if left out.
    """
    model = leading_model(require_model(model))
    table = effects(model, level)[["mean", "lower", "upper"]]
    spreads = _spreads(model, table.index.tolist())
    table, spreads = table[spreads > 0], spreads[spreads > 0]
    largest = np.argsort(-np.abs(table["mean"].to_numpy() * spreads), kind="stable")[:most]
    table = table.mul(spreads if standardize else 1, axis=0).iloc[largest]
    ax = intervals(axes(ax), table.index.tolist(), table["mean"], table["lower"], table["upper"])
    ax.set_xlabel(
        f"effect per {'sd' if standardize else 'unit'}, with its {100 * level:g}% interval"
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
    posterior = leading_model(require_model(model))._outcome.posterior
    if not isinstance(posterior, LinearPosterior):
        raise ValueError(
            "A network's weights mean nothing one by one. To see its prior, plot "
            "model.sample(X, size, prior=True)."
        )
    size = min(PRIOR_DRAWS, max(PRIOR_CELLS // posterior.moments()[0].size, 200))
    before = _named(posterior.prior(size, np.random.default_rng(0)).draws())
    after = {key: draws for key, draws in _named(posterior.draws()).items() if key in before}
    if name is None:
        names = _named(posterior.draws(), "coef")
        name = max(names, key=lambda key: abs(after[key].mean()) / (after[key].std() or np.inf))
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
    model = leading_model(require_model(model))
    posterior = model._outcome.posterior
    if model.method_ in ("exact", "map", "laplace"):
        raise ValueError(f"A model fitted by method={model.method_!r} has no chains to trace.")
    if isinstance(posterior, NetworkPosterior) and posterior.effects:
        named = dict(
            zip(posterior.effects.names, posterior.effects.draws.transpose(2, 0, 1), strict=True)
        )
    else:
        named = _named(posterior.draws())
    if name is None:
        r_hat = convergence(np.stack(list(named.values()), axis=2)).r_hat
        name = list(named)[np.nan_to_num(r_hat).argmax()]
    draws, ax = _chosen(named, name), axes(ax)
    kept = np.arange(0, draws.shape[1], 1 + draws.shape[1] // 300)
    for index, chain in enumerate(draws):
        ax.plot(kept, chain[kept], color=PALETTE[index % len(PALETTE)], linewidth=0.6, alpha=0.7)
    ax.set(xlabel="draw", ylabel=label(name))
    return ax


def _named(draws: Draws, only: str | None = None) -> dict[str, np.ndarray]:
    """(chain, draw) arrays, under the names that `summary` uses."""
    named = {}
    for variable, values in draws.variables.items():
        dims = draws.dims.get(variable, ())
        columns = values.reshape(*values.shape[:2], -1).transpose(2, 0, 1)
        for labels, column in zip(product(*(draws.coords[d] for d in dims)), columns, strict=True):
            at = dict(zip(dims, labels, strict=True))
            prefix = f"{at.pop('class')}: " if "class" in at else ""
            own = "".join(map(str, at.values()))
            name = own if variable in ("coef", "group_effect") else variable + (own and f"[{own}]")
            if only in (None, variable):
                named[prefix + name] = column
    return named


def _chosen(named: dict[str, np.ndarray], name: str) -> np.ndarray:
    if name not in named:
        raise ValueError(f"name must be one of {listed(list(named))}; got {name!r}.")
    return named[name]


def _spreads(model: Estimator, names: list[str]) -> np.ndarray:
    """The sd of the column behind each effect; 1 for a category, and 0 for other parameters."""
    posterior = model._outcome.posterior
    if isinstance(posterior, LinearPosterior):
        columns, roles = posterior.design.names, posterior.design.roles
        spread = posterior.priors.scales.spread
    else:
        assert isinstance(posterior, NetworkPosterior)
        features, spread = model._fitted.encoding.features, posterior.model.scaling.spread
        columns, roles = tuple(f.name for f in features), tuple(f.role for f in features)
    indicators = np.isin(roles, ["level", "missing", "boolean"])
    known = dict(zip(columns, np.where(indicators, 1.0, spread).tolist(), strict=False))
    classes = getattr(posterior, "classes", ())

    def of(name: str) -> float:
        name = next((name[len(c) + 2 :] for c in classes if name.startswith(f"{c}: ")), name)
        return known.get(name, known.get(name.rpartition(" vs [")[0], 0.0))

    return np.array([of(name) for name in names])
