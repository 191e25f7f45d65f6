"""The one compiled loop of a chain. Its steps are Adam's at first, and Langevin's after.

Both kinds shift the position and then take the gradient there. So they share the gradient's code,
which takes longer to compile than a small network takes to fit.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from credibly.model.parameters import Array
from credibly.network.inference import adam, microcanonical
from credibly.network.inference.metric import Metric, to_position, to_whitened

BLOCK = 32  # the most steps of one move


class State(NamedTuple):
    """`direction` and `square` are in the metric's coordinates."""

    position: Array
    direction: Array  # a unit vector; for Adam, the mean gradient
    square: Array  # Adam's mean squared gradient
    log_density: Array
    gradient: Array


class Tuning(NamedTuple):
    step_size: Array
    length: Array  # distance over which the direction is forgotten
    most_error: Array  # a step whose energy error is larger is undone


class Trace(NamedTuple):
    """What each step met, whether or not it was undone."""

    gradients: Array  # (steps, dimension)
    energy_errors: Array  # (steps,)


class Move(NamedTuple):
    """The next `steps` steps. Each has a row of `noise` and an entry of `batches`."""

    state: State
    metric: Metric
    tuning: Tuning
    noise: Array  # of unit variance
    batches: Array  # which rows the gradient is of
    steps: Array
    rates: Array  # Adam's, for each coordinate; all 0 for Langevin steps


def advance(
    value_and_gradient: Callable[[Array, Array], tuple[Array, Array]], move: Move
) -> tuple[State, Trace]:
    """Make the move, on the density `value_and_gradient(position, batch)`."""
    metric, (size, length, most_error) = move.metric, move.tuning
    optimising = move.rates.max() > 0
    rates = jnp.where(optimising, move.rates, 1.0)

    def step(index: Array, carry: tuple[State, Array, Trace]) -> tuple[State, Array, Trace]:
        old, old_force, trace = carry
        direction, first_change = microcanonical.update_velocity(old.direction, old_force, size / 2)
        shift = jnp.where(optimising, adam.shift(old.direction, old.square), direction)
        position = old.position + size * rates * to_position(metric, shift, jnp)
        log_density, gradient = value_and_gradient(position, move.batches[index])
        force = to_whitened(metric, gradient * (rates > 0), jnp)

        direction, second_change = microcanonical.update_velocity(direction, force, size / 2)
        error = first_change + second_change - (log_density - old.log_density)
        new, force = _either(
            jnp.where(optimising, jnp.isfinite(force @ force), jnp.abs(error) < most_error),
            (State(position, direction, old.square, log_density, gradient), force),
            # Out of an overflow, Adam draws back towards the prior's mean.
            (_turned_back(old, jnp.where(optimising, 0.9, 1.0)), old_force),
        )
        mean, square = adam.moments(old.direction, old.square, force)
        direction = microcanonical.refresh(new.direction, move.noise[index], size / length)
        trace = Trace(trace.gradients.at[index].set(gradient), trace[1].at[index].set(error))
        new = new._replace(direction=jnp.where(optimising, mean, direction), square=square)
        return new, force, trace

    empty = Trace(jnp.zeros_like(move.noise), jnp.zeros_like(move.noise[:, 0]))
    force = to_whitened(metric, move.state.gradient, jnp)
    state, _, trace = jax.lax.fori_loop(0, move.steps, step, (move.state, force, empty))
    return state, trace


def _turned_back(state: State, shrink: Array) -> State:
    return state._replace(position=shrink * state.position, direction=-state.direction)


def _either(condition: Array, if_true: Any, if_false: Any) -> Any:
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)
