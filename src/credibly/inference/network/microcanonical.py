"""Unadjusted microcanonical Langevin steps (Robnik, De Luca, Silverstein & Seljak 2023).

The chain moves at unit speed; the gradient turns its direction, and a little noise is mixed in.
There is no Metropolis test, so draws carry a bias that the step size controls.

BlackJAX has this kernel with a diagonal preconditioner only. Here each weight matrix is also
rotated, a wild step is undone, and the noise is an argument, which keeps a random number
generator out of the compiled program.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from credibly.inference.network.metric import Metric, to_position, to_whitened
from credibly.model.network import Array


class State(NamedTuple):
    position: Array
    direction: Array  # a unit vector, in the metric's coordinates
    log_density: Array
    gradient: Array


class Tuning(NamedTuple):
    step_size: Array
    length: Array  # distance over which the direction is forgotten
    wild_error: Array  # a step whose energy error is larger is undone


class Trace(NamedTuple):
    """What each step met, whether or not it was undone."""

    gradients: Array  # (steps, dimension)
    energy_errors: Array  # (steps,)


class Move(NamedTuple):
    """The next `steps` leapfrog steps. Each has a row of `noise` and an entry of `batches`."""

    state: State
    metric: Metric
    tuning: Tuning
    noise: Array  # of unit variance
    batches: Array  # which rows the gradient is of
    steps: Array


def advance(
    value_and_gradient: Callable[[Array, Array], tuple[Array, Array]], move: Move
) -> tuple[State, Trace]:
    """Make the move, on the density `value_and_gradient(position, batch)`.

    A step of size 0 is always kept, and so evaluates the density at `state.position`.
    """
    state, metric, tuning, noise, batches, steps = move
    size = tuning.step_size
    mixing = jnp.sqrt(jnp.expm1(2 * size / tuning.length) / state.position.size)

    def step(index: Array, carry: tuple[State, Array, Trace]) -> tuple[State, Array, Trace]:
        old, old_force, trace = carry
        direction, first_change = _turn(old.direction, old_force, size / 2)
        position = old.position + size * to_position(metric, direction, jnp)
        log_density, gradient = value_and_gradient(position, batches[index])
        force = to_whitened(metric, gradient, jnp)
        direction, second_change = _turn(direction, force, size / 2)
        error = first_change + second_change - (log_density - old.log_density)
        keep = (jnp.abs(error) < tuning.wild_error) | (size == 0)
        new, force = jax.tree.map(
            lambda proposed, undone: jnp.where(keep, proposed, undone),
            (State(position, direction, log_density, gradient), force),
            (old._replace(direction=-old.direction), old_force),
        )
        direction = new.direction + mixing * noise[index]
        trace = Trace(trace.gradients.at[index].set(gradient), trace[1].at[index].set(error))
        return new._replace(direction=direction / jnp.sqrt(direction @ direction)), force, trace

    empty = Trace(jnp.zeros_like(noise), jnp.zeros_like(noise[:, 0]))
    force = to_whitened(metric, state.gradient, jnp)
    state, _, trace = jax.lax.fori_loop(0, steps, step, (state, force, empty))
    return state, trace


def _turn(direction: Array, force: Array, time: Array) -> tuple[Array, Array]:
    """The direction u after `time` under a constant force, and the change in kinetic energy.

    With e = force/|force|, δ = time·|force|/(d − 1) and ζ = exp(−δ) (Ver Steeg & Galstyan 2021):
    u' = (2ζu + (1 − ζ)(1 + ζ + (1 − ζ) u·e) e) / N, where N = 1 + u·e + (1 − u·e) ζ²,
    and the energy changes by (d − 1)(δ + log(N/2)).
    """
    freedom = direction.size - 1
    strength = jnp.sqrt(force @ force) + 1e-20
    along = direction @ force / strength
    delta = time * strength / freedom
    zeta = jnp.exp(-delta)
    norm = 1 + along + (1 - along) * zeta**2
    pull = (1 - zeta) * (1 + zeta + (1 - zeta) * along) / strength
    return (2 * zeta * direction + pull * force) / norm, freedom * (delta + jnp.log(norm / 2))
