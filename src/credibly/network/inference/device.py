"""Where the chains run."""

from typing import Any, NamedTuple

import jax

_LEAST_GPU_WORK = 1e7  # rows × weights; a smaller step is over before a GPU has launched it


class Placement(NamedTuple):
    device: Any
    batched: bool  # all chains as one batch on untiled rows; else a chain a thread, on tiles


def place(device: str, work: float) -> Placement:
    """The estimator's `device`, for a gradient of `work` rows × weights."""
    if device == "gpu" or (device == "auto" and work >= _LEAST_GPU_WORK):
        try:
            return Placement(jax.devices("gpu")[0], True)
        except RuntimeError as error:
            if device == "gpu":
                raise ValueError(
                    'device="gpu" was asked for, but JAX finds no GPU here. With an NVIDIA card '
                    'and its driver, run: pip install "credibly[cuda]". Otherwise use device="cpu".'
                ) from error
    return Placement(jax.devices("cpu")[0], False)
