"""Bayesian neural networks for tables."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from credibly.estimators.base import Classifier, Estimator, Regressor
from credibly.network.posterior.draws import NetworkPosterior
from credibly.network.spec import NetworkSpec
from credibly.network.weights import checked_layers, fit_of_weights, in_user_units


class _Network(Estimator):
    _spec_type = NetworkSpec

    def hidden_features(self, X: Any) -> np.ndarray:
        """The learnt basis: the last hidden layer's values, (rows, units).

        They are those at the mode. A sampler's units mean something else in each draw, so there
        they are those of one draw: the first chain's last.
        """
        return self._posterior.hidden_features(self._fitted.encode(X))

    @property
    def coefs_(self) -> list[np.ndarray]:
        """The weights at the best mode, (inputs, units) for each layer, in the data's own units.

        They give the model's output wherever its scaling is a straight line: for inputs within
        4 sd of their mean, and for a target above any warp's upper knot.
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
        if len(self._posterior.model.scaling.ramps.column):
            raise AttributeError("With knots, the first layer is no matrix on the data's columns.")
        *hidden, last = in_user_units(self._posterior)
        return [*hidden, self._listed_logits(last) if isinstance(self, Classifier) else last]

    @classmethod
    def _of_layers(cls, layers: list[np.ndarray], classes: Any, **more: Any) -> Self:
        arguments = {"hidden": tuple(map(len, layers[:-1])), "standardize": False, "method": "map"}
        model = cls(**arguments, **more)
        model._state = fit_of_weights(model._spec(), layers, classes)
        return model


@dataclass(kw_only=True, eq=False, repr=False)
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
        family: "student_t", or any other that `LinearRegressor` takes.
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
        zeros: "hurdle" gives the network a second output, for whether a count or an amount is 0.
        trials: For "binomial", the column of X that holds each row's number of trials.
        knots: At how many of its quantiles each numeric column may bend before the first layer.
            A few help with thresholds and skewed columns.
        cluster: The column of X that tells the independent units, for cluster-robust effects.
        weighting: What `sample_weight` means: "counts", "survey" weights, or "auto" to tell.
    """

    hidden: Any = None
    activation: str = "silu"
    bias: bool = True
    standardize: bool = True
    prior: Any = None
    noise: Any = None
    family: str = "student_t"
    exposure: Any = None
    varying_noise: bool | None = None
    warp: str | None = "auto"
    device: str = "auto"
    method: str = "auto"
    chains: int | None = None
    warmup: int | None = None
    draws: int | None = None
    random_state: Any = None
    verbose: int = 0
    n_jobs: int | None = -1
    zeros: str | None = None
    trials: Any = None
    knots: int = 0
    cluster: Any = None
    weighting: str = "auto"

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
        more = {"bias": intercepts is not None, "family": "gaussian", "noise": float(noise)}
        return cls._of_layers(layers, None, activation=activation, **more)


@dataclass(kw_only=True, eq=False, repr=False)
class NetworkClassifier(Classifier, _Network):
    """A Bayesian neural network for two or more classes.

    The arguments are those of `NetworkRegressor`. Two classes share one logit, for `classes_[1]`;
    more use softmax.
    """

    hidden: Any = None
    activation: str = "silu"
    bias: bool = True
    standardize: bool = True
    prior: Any = None
    device: str = "auto"
    method: str = "auto"
    chains: int | None = None
    warmup: int | None = None
    draws: int | None = None
    random_state: Any = None
    verbose: int = 0
    n_jobs: int | None = -1
    knots: int = 0
    cluster: Any = None
    weighting: str = "auto"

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
        return cls._of_layers(layers, classes, activation=activation, bias=intercepts is not None)
