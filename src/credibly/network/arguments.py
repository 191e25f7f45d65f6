"""A network estimator's arguments: their checks, and what those left out stand for."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from credibly.fitting.pipeline import SingleSpec
from credibly.model.priors import ARD, Horseshoe, Normal
from credibly.model.priors.scale import check_noise
from credibly.network.model.function import ACTIVATIONS
from credibly.network.model.priors import NetworkPrior
from credibly.words import require_choice, require_count

AT_MODE, SAMPLERS = ("map", "laplace"), ("mcmc", "nuts", "minibatch")


@dataclass(frozen=True, kw_only=True)
class NetworkArguments(SingleSpec):
    hidden: Any = None
    activation: Any = "silu"
    bias: Any = True
    standardize: Any = True
    varying_noise: Any = None
    warp: Any = "auto"
    device: Any = "auto"
    knots: Any = 0
    least_inputs: int = 0  # no argument: see `InputScaling.least_width`

    kind = "Network"

    @property
    def weight_prior(self) -> NetworkPrior:
        return ARD() if self.prior is None else self.prior

    @property
    def layer_sizes(self) -> list[Any]:
        """As they were given, one for each layer."""
        return list(self.hidden) if np.ndim(self.hidden) else [self.hidden]

    @property
    def noise_varies(self) -> bool:
        if self.varying_noise is not None:
            return bool(self.varying_noise)
        # At a mode, a noise that may vary shrinks onto the rows that happen to be fitted well.
        # Under a link, it would also take the mean with it.
        additive = self.response.has_noise and self.response.family_for(None).in_target_units
        return additive and self.noise is None and self.method not in AT_MODE

    def check(self) -> None:
        super().check()
        require_choice("method", self.method, ("auto", *AT_MODE, *SAMPLERS))
        require_choice("device", self.device, ("auto", "cpu", "gpu"))
        require_choice("activation", self.activation, ACTIVATIONS)
        require_choice("warp", self.warp, ("auto", None))
        for size in () if self.hidden is None else self.layer_sizes:
            require_count("Each size in hidden", size, 1)
        require_count("knots", self.knots, 0)
        for name in ("bias", "standardize"):
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise ValueError(f"{name} must be True or False; got {getattr(self, name)!r}.")
        self._check_noise()
        if self.family == "cox":
            raise ValueError('family="cox" is for a linear model, which takes smooths too.')
        if self.zeros == "inflated":
            raise ValueError('A network takes zeros="hurdle". For "inflated", use a linear model.')
        if not isinstance(prior := self.weight_prior, NetworkPrior):
            raise ValueError(
                f"A network's prior must be Normal, Hierarchical, ARD or Horseshoe; got {prior!r}."
            )
        if isinstance(prior, Normal) and prior.covariance is not None:
            raise ValueError("A network's Normal prior takes a scale, not a covariance.")
        if self.method in AT_MODE and isinstance(prior, Horseshoe):
            raise ValueError(
                f"method={self.method!r} can't serve a Horseshoe, whose density has no finite "
                'mode. Use method="mcmc", or prior=ARD().'
            )
        if self.method in AT_MODE and self.device == "gpu":
            raise ValueError(
                f"method={self.method!r} works in float64 on the CPU, and can't use a GPU. Use "
                'device="cpu", or method="mcmc".'
            )

    def _check_noise(self) -> None:
        varying = self.varying_noise
        if not (varying is None or isinstance(varying, bool | np.bool_)):
            raise ValueError(f"varying_noise must be True, False or None; got {varying!r}.")
        if not self.response.has_noise and (self.noise is not None or varying):
            raise ValueError(
                f"family={self.family!r} has no noise scale: leave noise and varying_noise as None."
            )
        check_noise(self.noise)
        if isinstance(self.noise, Real) and varying:
            raise ValueError("A known noise can't vary. Give a prior as noise, or None.")
