"""Unadjusted microcanonical Langevin steps (Robnik, De Luca, Silverstein & Seljak 2023).

The chain moves at unit speed; the gradient turns its direction, and a little noise is mixed in.
There is no Metropolis test, so draws carry a bias that the step size controls.

BlackJAX has this kernel with a diagonal preconditioner only. Here each weight matrix is also
rotated, a wild step is undone, and the noise is an argument, which keeps a random number
generator out of the compiled program.
"""

import jax.numpy as jnp

from credibly.model.parameters import Array


def refresh(direction: Array, noise: Array, time: Array) -> Array:
    """Mix in `noise`, so that a share exp(−time) of the direction is remembered."""
    mixed = direction + jnp.sqrt(jnp.expm1(2 * time) / direction.size) * noise
    return mixed / jnp.sqrt(mixed @ mixed)


def update_velocity(direction: Array, gradient: Array, time: Array) -> tuple[Array, Array]:
    """The direction u after `time` under a constant gradient, and the change in kinetic energy.

    After Ver Steeg & Galstyan (2021). With e = gradient/|gradient|, δ = time·|gradient|/(d − 1)
    and ζ = exp(−δ):
    u' = (2ζu + (1 − ζ)(1 + ζ + (1 − ζ) u·e) e) / N, where N = 1 + u·e + (1 − u·e) ζ²,
    and the energy changes by (d − 1)(δ + log(N/2)).
    """
    freedom = direction.size - 1
    strength = jnp.sqrt(gradient @ gradient) + 1e-20
    along = direction @ gradient / strength
    delta = time * strength / freedom
    zeta = jnp.exp(-delta)
    norm = 1 + along + (1 - along) * zeta**2
    weight = (1 - zeta) * (1 + zeta + (1 - zeta) * along) / strength
    return (2 * zeta * direction + weight * gradient) / norm, freedom * (delta + jnp.log(norm / 2))
