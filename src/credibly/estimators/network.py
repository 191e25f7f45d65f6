"""Bayesian neural networks for tables."""

import importlib
import math
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from credibly.estimators.base import Classifier, Estimator, Regressor, require_choice, require_count
from credibly.estimators.fitted import Outcome
from credibly.estimators.network_setup import Choices, Setup, set_up
from credibly.inference.network.problem import Effort
from credibly.model.families import family_named
from credibly.model.network import ACTIVATIONS
from credibly.model.network_priors import NetworkPrior
from credibly.model.priors import ARD, NoisePrior, Normal
from credibly.posterior.diagnostics import with_problems
from credibly.posterior.network import NetworkPosterior
from credibly.posterior.network_diagnostics import diagnose
from credibly.posterior.network_effects import network_effects
from credibly.runtime import progress, single_threaded_blas
from credibly.tables.training import Training

# Each module has `sample(problem, effort, rng) -> Found`. It is imported, with JAX, when it runs.
METHODS = {"mcmc": "credibly.inference.network.mcmc"}

_DIAGNOSED_ROWS = 128


class _Network(Estimator):
    hidden: Any
    activation: str
    bias: bool
    standardize: bool
    prior: Any
    method: str
    chains: int | None
    warmup: int | None
    draws: int | None

    def _check_parameters(self) -> None:
        require_choice("method", self.method, ("auto", *METHODS))
        self._choices()

    def _choices(self) -> Choices:
        require_choice("activation", self.activation, ACTIVATIONS)
        for name in ("bias", "standardize"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise ValueError(f"{name} must be True or False; got {getattr(self, name)!r}.")
        prior = ARD() if self.prior is None else self.prior
        if not isinstance(prior, NetworkPrior):
            raise ValueError(
                f"A network's prior must be Normal, Hierarchical, ARD or Horseshoe; got {prior!r}."
            )
        if isinstance(prior, Normal) and prior.covariance is not None:
            raise ValueError("A network's Normal prior takes a scale, not a covariance.")
        hidden = _layer_sizes(self.hidden)
        return Choices(hidden, self.activation, bool(self.bias), bool(self.standardize), prior)

    def _infer(self, data: Training, rng: np.random.Generator) -> Outcome:
        progress("Preparing")
        choices, method = self._choices(), "mcmc" if self.method == "auto" else self.method
        setup = set_up(data, choices, rng)
        effort = Effort(self.chains, self.warmup, self.draws, self.n_jobs)
        found = importlib.import_module(METHODS[method]).sample(setup.problem, effort, rng)
        posterior = NetworkPosterior.of_positions(setup.model, found.positions)
        checked = rng.permutation(len(setup.y))[:_DIAGNOSED_ROWS]
        with single_threaded_blas:
            diagnostics = diagnose(posterior, setup.rows.take(checked), setup.y[checked])
        effects = network_effects(
            posterior,
            setup.rows.dense(),
            setup.problem.rows.weight,
            data.encoding.features,
            data.target.classes,
            rng,
            self.n_jobs,
        )
        return Outcome(
            replace(posterior, effects=effects),
            method,
            with_problems(diagnostics, *setup.problems, *found.problems),
            (*setup.notes, *found.notes),
            _priors_in_force(choices, setup),
        )


class NetworkRegressor(Regressor, _Network):
    """A Bayesian neural network for a numeric target.

    Parameters
    ----------
    hidden : int, sequence of int, or None
        The units of each hidden layer. None is two layers, wider for more rows.
    activation : {"silu", "relu", "gelu", "tanh", "sigmoid", "identity"}
    bias : bool
        Whether units have biases.
    standardize : bool
        Whether the prior acts on standardised inputs and target, or on the numbers as given.
    prior : Normal, Hierarchical, ARD, Horseshoe or None
        None is `ARD()`: a learnt scale for each layer and each input.
    noise : float, HalfNormal, HalfCauchy, InverseGamma, Flat or None
        A known noise scale or a prior on it, in the target's units. None learns it.
    family : {"student_t", "gaussian", "poisson", "negative_binomial"}
    exposure : column name or None
        The column of X that a count is proportional to.
    varying_noise : bool or None
        Whether the noise scale depends on the inputs. None allows it unless `noise` is given.
    warp : "auto" or None
        Whether a positive or skewed target may be modelled on a log-like scale. It never is when
        `noise` is given, or without `standardize`.
    method : {"auto", "mcmc"}
    chains, warmup, draws : int or None
        Independent chains, the steps that each takes first, and the draws that each keeps.
    random_state, verbose, n_jobs
        As in scikit-learn. The result does not depend on `n_jobs`.
    """

    def __init__(
        self,
        *,
        hidden: Any = None,
        activation: str = "silu",
        bias: bool = True,
        standardize: bool = True,
        prior: Any = None,
        noise: Any = None,
        family: str = "student_t",
        exposure: Any = None,
        varying_noise: bool | None = None,
        warp: str | None = "auto",
        method: str = "auto",
        chains: int | None = None,
        warmup: int | None = None,
        draws: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.hidden = hidden
        self.activation = activation
        self.bias = bias
        self.standardize = standardize
        self.prior = prior
        self.noise = noise
        self.family = family
        self.exposure = exposure
        self.varying_noise = varying_noise
        self.warp = warp
        self.method = method
        self.chains = chains
        self.warmup = warmup
        self.draws = draws
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def _choices(self) -> Choices:
        require_choice("warp", self.warp, ("auto", None))
        if not (self.varying_noise is None or isinstance(self.varying_noise, bool | np.bool_)):
            raise ValueError(
                f"varying_noise must be True, False or None; got {self.varying_noise!r}."
            )
        noise, counts = self.noise, family_named(self.family).counts
        if counts and (noise is not None or self.varying_noise):
            raise ValueError(
                f"family={self.family!r} has no noise scale: leave noise and varying_noise as None."
            )
        if isinstance(noise, Real) and 0 <= float(noise) < math.inf:
            noise = float(noise)
            if self.varying_noise:
                raise ValueError("A known noise can't vary. Give a prior as noise, or None.")
        elif not (noise is None or isinstance(noise, NoisePrior)):
            raise ValueError(
                "noise must be a number that is not negative, HalfNormal, HalfCauchy, "
                f"InverseGamma, Flat or None; got {noise!r}."
            )
        learnt = noise is None and not counts
        return replace(
            super()._choices(),
            family=self.family,
            noise=noise,
            varying_noise=learnt if self.varying_noise is None else bool(self.varying_noise),
            warp=learnt and self.warp is not None,
        )


class NetworkClassifier(Classifier, _Network):
    """A Bayesian neural network for two or more classes.

    Two classes share one logit, for `classes_[1]`; more use softmax. The parameters are those of
    `NetworkRegressor` that are not about the noise or the target.
    """

    def __init__(
        self,
        *,
        hidden: Any = None,
        activation: str = "silu",
        bias: bool = True,
        standardize: bool = True,
        prior: Any = None,
        method: str = "auto",
        chains: int | None = None,
        warmup: int | None = None,
        draws: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.hidden = hidden
        self.activation = activation
        self.bias = bias
        self.standardize = standardize
        self.prior = prior
        self.method = method
        self.chains = chains
        self.warmup = warmup
        self.draws = draws
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs


def _layer_sizes(hidden: Any) -> tuple[int, ...] | None:
    if hidden is None:
        return None
    sizes: list[Any] = (
        [hidden] if isinstance(hidden, Integral) or not np.ndim(hidden) else list(hidden)
    )
    for size in sizes:
        require_count("Each size in hidden", size, 1)
    return tuple(map(int, sizes))


def _priors_in_force(choices: Choices, setup: Setup) -> tuple[str, ...]:
    structure = setup.model.structure
    layers = " → ".join(map(str, (len(setup.model.scaling.centre), *structure.widths[1:])))
    data = "standardised data" if choices.standardize else "the data as given"
    lines = [f"weights of a {layers} {structure.activation} network: {choices.prior!r}, on {data}"]
    if structure.family is not None and structure.family.has_scale:
        scale = "a learnt scale" if choices.noise is None else f"the scale {choices.noise!r}"
        varying = " that may vary with the inputs" if structure.varying_noise else ""
        lines.append(f"noise: {structure.family_name}, with {scale}{varying}")
    return tuple(lines)
