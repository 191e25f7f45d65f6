"""Bayesian neural networks for tables."""

import math
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from credibly.estimators.base import Classifier, Estimator, Regressor, require_choice, require_count
from credibly.estimators.fitted import Outcome
from credibly.estimators.network.methods import AT_MODE, SAMPLERS, run_method
from credibly.estimators.network.setup import Choices, Setup, set_up
from credibly.estimators.network.weights import checked_layers, fitted_from, in_user_units
from credibly.inference.network.problem import Effort
from credibly.model.families import family_named
from credibly.model.network.function import ACTIVATIONS
from credibly.model.network.priors import NetworkPrior
from credibly.model.priors import ARD, Horseshoe, NoisePrior, Normal
from credibly.posterior.diagnostics import with_problems
from credibly.posterior.network.draws import NetworkPosterior
from credibly.posterior.network.effects import network_effects
from credibly.runtime import progress
from credibly.tables.training import Training


class _Network(Estimator):
    hidden: Any
    activation: str
    bias: bool
    standardize: bool
    prior: Any
    device: str
    method: str
    chains: int | None
    warmup: int | None
    draws: int | None

    def hidden_features(self, X: Any) -> np.ndarray:
        """The learnt basis: the last hidden layer's values, (rows, units).

        They are those at the mode. A sampler's units mean something else in each draw, so there
        they are those of one draw: the first chain's last.
        """
        return self._posterior.hidden_features(self._encode(X))

    @property
    def coefs_(self) -> list[np.ndarray]:
        """The weights at the best mode, (inputs, units) for each layer, in the data's own units.

        They give the model's output wherever its scaling is a straight line: for inputs within
        4 sd of their mean, and for a target above any warp's bend.
        """
        return [layer[:, :-1].T for layer in self._layers()]

    @property
    def intercepts_(self) -> list[np.ndarray]:
        """The biases that go with `coefs_`."""
        return [layer[:, -1] for layer in self._layers()]

    @property
    def _posterior(self) -> NetworkPosterior:
        posterior = self._outcome.posterior
        assert isinstance(posterior, NetworkPosterior)
        return posterior

    def _layers(self) -> list[np.ndarray]:
        if not self._posterior.mode:
            raise AttributeError(
                f"Under method={self.method_!r} there is no one set of weights. Fit with "
                'method="map" or "laplace", or take the draws from to_datatree().'
            )
        return in_user_units(self._posterior)

    @classmethod
    def _shaped_like(cls, layers: list[np.ndarray], activation: str, **more: Any) -> Self:
        hidden = tuple(map(len, layers[:-1]))
        arguments = {"hidden": hidden, "activation": activation, "standardize": False}
        model = cls(**arguments, method="map", **more)
        model._check_parameters()
        return model

    def _check_parameters(self) -> None:
        require_choice("method", self.method, ("auto", *AT_MODE, *SAMPLERS))
        require_choice("device", self.device, ("auto", "cpu", "gpu"))
        self._choices()
        if self.method in AT_MODE and isinstance(self.prior, Horseshoe):
            raise ValueError(
                f"method={self.method!r} can't serve a Horseshoe, whose density has no finite "
                'mode. Use method="mcmc", or prior=ARD().'
            )
        if self.method in AT_MODE and self.device == "gpu":
            raise ValueError(
                f"method={self.method!r} works in float64 on the CPU, and can't use a GPU. Use "
                'device="cpu", or method="mcmc".'
            )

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
        choices = Choices(hidden, self.activation, bool(self.bias), bool(self.standardize), prior)
        # A mode under a fixed prior minimises the loss of the rows as given.
        literal = self.method in AT_MODE and isinstance(prior, Normal)
        return replace(choices, discount_copies=not literal)

    def _infer(self, data: Training, rng: np.random.Generator) -> Outcome:
        progress("Preparing")
        choices = self._choices()
        setup = set_up(data, choices, rng)
        effort = Effort(self.chains, self.warmup, self.draws, self.n_jobs, self.device)
        outcome = run_method(self.method, setup, effort, rng)
        assert isinstance(outcome.posterior, NetworkPosterior)
        effects = network_effects(
            outcome.posterior,
            setup.rows.dense(),
            setup.problem.rows.weight,
            data.encoding.features,
            data.target.classes,
            rng,
            self.n_jobs,
        )
        return replace(
            outcome,
            posterior=replace(outcome.posterior, effects=effects),
            diagnostics=with_problems(outcome.diagnostics, *setup.problems),
            notes=(*setup.notes, *outcome.notes),
            priors=_priors_in_force(choices, setup),
        )


class NetworkRegressor(Regressor, _Network):
    """A Bayesian neural network for a numeric target.

    Args:
        hidden: The units of each hidden layer. Left out, two layers that are wider for more rows.
        activation: "silu", "relu", "gelu", "tanh", "sigmoid" or "identity".
        bias: Whether units have biases.
        standardize: Whether the prior acts on standardised inputs and target, or on those given.
        prior: `Normal`, `Hierarchical`, `ARD` or `Horseshoe`. The default is `ARD()`: a learnt
            scale for each layer and each input.
        noise: A known scale, or `HalfNormal`, `HalfCauchy`, `InverseGamma` or `Flat`, in the
            target's units.
        family: "student_t", "gaussian", "poisson" or "negative_binomial".
        exposure: For counts, the column of X that the expected count is proportional to.
        varying_noise: Whether the noise scale depends on the inputs. Left out it may, unless
            `noise` is given or the method is "map" or "laplace".
        warp: "auto" lets a positive or skewed target be modelled on a log-like scale; None forbids
            it. There is no warp when `noise` is given, or without `standardize`.
        device: "auto", "cpu" or "gpu": where the samplers run.
        method: "auto", "map", "laplace", "mcmc", "nuts" or "minibatch". "auto" is "mcmc", or
            "minibatch" on many rows.
        chains: How many independent chains run. Under "map", more than one make a deep ensemble;
            "laplace" takes the best.
        warmup: The steps of each chain that are thrown away.
        draws: The draws kept from each chain.
        random_state: The seed. The same one gives the same result, whatever `n_jobs` is.
        verbose: Whether to write progress to standard error.
        n_jobs: How many cores to use; -1 is all.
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
        device: str = "auto",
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
        self.device = device
        self.method = method
        self.chains = chains
        self.warmup = warmup
        self.draws = draws
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    @classmethod
    def from_weights(
        cls,
        coefs: Sequence[Any],
        intercepts: Sequence[Any] | None = None,
        activation: str = "silu",
        *,
        noise: float = 0.0,
    ) -> Self:
        """A fitted network with these weights, which act on the numbers as given.

        Args:
            coefs: A matrix (inputs, units) for each layer, as in scikit-learn's MLP. The last has
                one unit: the mean.
            intercepts: A vector of biases for each layer, or None for no biases.
            activation: That of the hidden layers.
            noise: The sd of Gaussian noise around the mean.
        """
        layers = checked_layers(coefs, intercepts)
        if len(layers[-1]) != 1:
            raise ValueError(f"A regressor's last layer has 1 unit; got {len(layers[-1])}.")
        model = cls._shaped_like(
            layers, activation, bias=intercepts is not None, family="gaussian", noise=float(noise)
        )
        model._state = fitted_from(layers, activation, None, float(noise))
        return model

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
        # At a mode, a noise that may vary shrinks onto the rows that happen to be fitted well.
        varying = learnt and self.method not in AT_MODE
        return replace(
            super()._choices(),
            family=self.family,
            noise=noise,
            varying_noise=varying if self.varying_noise is None else bool(self.varying_noise),
            warp=learnt and self.warp is not None,
        )


class NetworkClassifier(Classifier, _Network):
    """A Bayesian neural network for two or more classes.

    Two classes share one logit, for `classes_[1]`; more use softmax.

    Args:
        hidden: The units of each hidden layer. Left out, two layers that are wider for more rows.
        activation: "silu", "relu", "gelu", "tanh", "sigmoid" or "identity".
        bias: Whether units have biases.
        standardize: Whether the prior acts on standardised inputs, or on those given.
        prior: `Normal`, `Hierarchical`, `ARD` or `Horseshoe`. The default is `ARD()`.
        device: "auto", "cpu" or "gpu": where the samplers run.
        method: "auto", "map", "laplace", "mcmc", "nuts" or "minibatch".
        chains: How many independent chains run. Under "map", more than one make a deep ensemble.
        warmup: The steps of each chain that are thrown away.
        draws: The draws kept from each chain.
        random_state: The seed. The same one gives the same result, whatever `n_jobs` is.
        verbose: Whether to write progress to standard error.
        n_jobs: How many cores to use; -1 is all.
    """

    def __init__(
        self,
        *,
        hidden: Any = None,
        activation: str = "silu",
        bias: bool = True,
        standardize: bool = True,
        prior: Any = None,
        device: str = "auto",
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
        self.device = device
        self.method = method
        self.chains = chains
        self.warmup = warmup
        self.draws = draws
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    @classmethod
    def from_weights(
        cls,
        coefs: Sequence[Any],
        intercepts: Sequence[Any] | None = None,
        activation: str = "silu",
        *,
        classes: Any = None,
    ) -> Self:
        """A fitted network with these weights, which act on the numbers as given.

        Args:
            coefs: A matrix (inputs, units) for each layer, as in scikit-learn's MLP. The last has
                one unit, the logit of the second class, or one for each class.
            intercepts: A vector of biases for each layer, or None for no biases.
            activation: That of the hidden layers.
            classes: The classes, sorted. The default is 0, 1, ….
        """
        layers = checked_layers(coefs, intercepts)
        count = max(2, len(layers[-1]))
        classes = np.arange(count) if classes is None else np.array(classes)
        if classes.shape != (count,) or not np.array_equal(classes, np.unique(classes)):
            raise ValueError(f"classes must be {count} different values, sorted; got {classes}.")
        model = cls._shaped_like(layers, activation, bias=intercepts is not None)
        model._state = fitted_from(layers, activation, classes)
        return model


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
