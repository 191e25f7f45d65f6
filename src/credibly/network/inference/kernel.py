"""The one compiled loop of a chain. Its steps are Adam's at first, and Langevin's after.

Both kinds shift the position and then take the gradient there. So they share the gradient's code,
which takes longer to compile than a small network takes to fit. Optax would compile it again.

Adam works in the metric's rotated axes (Vyas et al. 2024), and brings a chain from its random start
to the bulk of the posterior.

In a microcanonical Langevin step (Robnik, De Luca, Silverstein & Seljak 2023) the chain moves at
unit speed, the gradient turns its direction, and a little noise is mixed in. There is no Metropolis
test, so draws carry a bias that the step size controls. BlackJAX has this kernel with a diagonal
preconditioner only. Here each weight matrix is also rotated, a wild step is undone, and the noise
is an argument, which keeps a random number generator out of the compiled program.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp

from credibly.model.parameters import Array
from credibly.network.inference.gradient import Tiles, value_and_gradient
from credibly.network.inference.metric import Metric, to_position, to_whitened
from credibly.network.model.density import Constants, Structure

BLOCK = 32  # the most steps of one move
MEAN_RATE, SQUARE_RATE = 0.1, 0.04  # Adam's 1 − β₁ and 1 − β₂
RETREAT = 0.9  # out of an overflow, Adam shrinks the position towards the prior's mean


class ChainState(NamedTuple):
    """`direction` and `square` are in the metric's coordinates."""

    position: Array
    direction: Array  # a unit vector; for Adam, the mean gradient
    square: Array  # Adam's mean squared gradient
    log_density: Array
    gradient: Array


class Trace(NamedTuple):
    """What each step met, whether or not it was undone."""

    gradients: Array  # (steps, dimension)
    energy_errors: Array  # (steps,)


class Move(NamedTuple):
    """The next `steps` steps. Each has a row of `noise` and an entry of `batches`."""

    state: ChainState
    metric: Metric
    step_size: Array
    length: Array  # the distance over which the direction is forgotten
    most_error: Array  # a step whose energy error is larger is undone
    noise: Array  # of unit variance
    batches: Array  # the first tile of each minibatch
    steps: Array
    rates: Array  # Adam's, for each coordinate; all 0 for Langevin steps


def advance(
    structure: Structure, constants: Constants, tiles: Tiles, move: Move
) -> tuple[ChainState, Trace]:
    """Make the move."""
    metric, size, optimising = move.metric, move.step_size, move.rates.max() > 0
    rates = jnp.where(optimising, move.rates, 1.0)

    def step(
        index: Array, carry: tuple[ChainState, Array, Trace]
    ) -> tuple[ChainState, Array, Trace]:
        old, old_force, trace = carry
        direction, first_change = _turned(old.direction, old_force, size / 2)
        adam_shift = jnp.clip(old.direction / jnp.sqrt(old.square + 1e-12), -1, 1)
        shift = jnp.where(optimising, adam_shift, direction)
        position = old.position + size * rates * to_position(metric, shift, jnp)
        log_density, gradient = value_and_gradient(
            structure, constants, tiles, position, move.batches[index]
        )
        force = to_whitened(metric, gradient * (rates > 0), jnp)
        direction, second_change = _turned(direction, force, size / 2)
        error = first_change + second_change - (log_density - old.log_density)

        kept = jnp.where(optimising, jnp.isfinite(force @ force), jnp.abs(error) < move.most_error)
        taken = ChainState(position, direction, old.square, log_density, gradient)
        undone = old._replace(
            position=jnp.where(optimising, RETREAT, 1.0) * old.position, direction=-old.direction
        )
        new, force = jax.tree.map(partial(jnp.where, kept), (taken, force), (undone, old_force))

        mean = old.direction + MEAN_RATE * (force - old.direction)
        square = old.square + SQUARE_RATE * (force * force - old.square)
        direction = _refreshed(new.direction, move.noise[index], size / move.length)
        trace = Trace(trace.gradients.at[index].set(gradient), trace[1].at[index].set(error))
        new = new._replace(direction=jnp.where(optimising, mean, direction), square=square)
        return new, force, trace

    empty = Trace(jnp.zeros_like(move.noise), jnp.zeros_like(move.noise[:, 0]))
    force = to_whitened(metric, move.state.gradient, jnp)
    state, _, trace = jax.lax.fori_loop(0, move.steps, step, (move.state, force, empty))
    return state, trace


def _refreshed(direction: Array, noise: Array, time: Array) -> Array:
    """Mix in `noise`, so that a share exp(−time) of the direction is remembered."""
    mixed = direction + jnp.sqrt(jnp.expm1(2 * time) / direction.size) * noise
    return mixed / jnp.sqrt(mixed @ mixed)


def _turned(direction: Array, gradient: Array, time: Array) -> tuple[Array, Array]:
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
