"""Draws of a network, and what they predict. All in NumPy: nothing here compiles."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd

from credibly.model.ceiling import capped
from credibly.model.families import Numeric
from credibly.model.families.base import NOISE, Params
from credibly.model.families.zeros import ZERO
from credibly.model.unknown_cells import ImputationScores, normal_scores
from credibly.network.model.density import Parameters, family_params, parameters, size_of
from credibly.network.model.function import ACTIVATIONS, affine, forward, hidden_features
from credibly.network.model.model import NetworkModel
from credibly.network.model.priors import prior_positions
from credibly.network.posterior.level import LaterLevel
from credibly.network.posterior.warped import WarpedMixture, noise_nodes
from credibly.posterior.base import (
    Draws,
    Posterior,
    Sampled,
    described,
    evenly_in_chains,
    mixture_of,
)
from credibly.posterior.convergence import convergence
from credibly.posterior.correction import Correction
from credibly.storage.state import stored
from credibly.tables.encoded import Encoded, MissingValue
from credibly.tables.encoding import Encoding

_CACHED_CELLS = 2**16  # draws × units × rows that go through the layers at once


@stored("network_effects")
@dataclass(frozen=True)
class InputEffects:
    """What each encoded column does to the prediction; see `input_effects`."""

    names: tuple[str, ...]
    draws: np.ndarray  # (chain, draw, column)
    importance: np.ndarray
    sensitivity: np.ndarray  # how far one sd of the column typically moves the network's output
    classes: tuple[str, ...] = ()  # of more than two, the one that each effect is about

    def compared(self) -> "InputEffects":
        """Without the columns that no contrast is about, such as the indicators of gaps."""
        kept = ~np.isnan(self.draws[0, 0])
        names, classes = tuple(compress(self.names, kept)), tuple(compress(self.classes, kept))
        figures = self.draws[..., kept], self.importance[kept], self.sensitivity[kept]
        return InputEffects(names, *figures, classes)


@stored("posterior/network", joint_seed=None)
@dataclass(frozen=True)
class NetworkPosterior(Sampled):
    """Arrays have a leading axis of draws, one chain after another."""

    model: NetworkModel
    layers: tuple[np.ndarray, ...]  # (draws, outputs, inputs + 1); float32 unless they are modes
    raw_noise: np.ndarray
    shapes: np.ndarray  # (draws, the family's shapes), through their links
    chains: int
    input_effects: InputEffects | None = None
    mode: tuple[np.ndarray, ...] = ()  # the layers at the best mode, if the method found one
    joint_seed: int | None = None  # gives each unknown cell draws of its own
    later: LaterLevel | None = None

    @classmethod
    def of_positions(
        cls, model: NetworkModel, positions: np.ndarray, dtype: type = np.float32
    ) -> Self:
        """From the positions, (chain, draw, dimension), that a method found."""
        flat = positions.reshape(-1, positions.shape[2])
        drawn = [parameters(model.structure, model.constants, q.astype(float), np) for q in flat]
        layers, noises, shapes = zip(*drawn, strict=True)
        stacked = tuple[np.ndarray, ...](
            np.array(each, dtype) for each in zip(*layers, strict=True)
        )
        return cls(model, stacked, np.array(noises), np.array(shapes), len(positions))

    @property
    def size(self) -> int:
        return len(self.raw_noise)

    @property
    def work(self) -> float:
        return sum(self.model.structure.widths[1:])

    def some_draws(self, chosen: np.ndarray, joint_seed: int | None) -> Self:
        layers = tuple(layer[chosen] for layer in self.layers)
        others = {"raw_noise": self.raw_noise[chosen], "shapes": self.shapes[chosen]}
        return replace(self, layers=layers, **others, chains=1, joint_seed=joint_seed)

    def thinned_to(self, count: int) -> Self:
        chosen = evenly_in_chains(self.chains, self.size, count)
        return replace(self.some_draws(chosen.ravel(), None), chains=self.chains)

    @property
    def width(self) -> int:
        widths = self.model.structure.widths
        return max(self.size * widths[-1], widths[0])

    def predictive(self, rows: Encoded) -> Any:
        latent, warp = self.latent(rows), self.model.warp
        if not self.family.in_target_units:
            return latent
        if warp.knots:
            return WarpedMixture(latent, warp, self.nodes)
        p = latent.params
        scaled = {**p, "eta": warp.target(p["eta"]), NOISE: warp.scale * p[NOISE]}
        return replace(latent, params=scaled)

    def latent(self, rows: Encoded) -> Any:
        """The mixture on the network's own scale, before any warp."""
        outputs = self.outputs(rows).swapaxes(0, 1)
        p = self.params(outputs, size_of(rows)[:, None, None])
        if self.later and self.family.has_noise:
            share = np.where(self.later.is_later(rows.dense()), self.later.noise_left, 1)
            p = {**p, NOISE: p[NOISE] * share[:, None, None]}
        return mixture_of(self.family, p)

    def params(
        self, outputs: np.ndarray, size: np.ndarray | float, draws: slice | np.ndarray = slice(None)
    ) -> Params:
        """The family's, from the (rows, outputs, draws) outputs of those draws."""
        values = Parameters([], self.raw_noise[draws], self.shapes[draws].T)
        structure, output = self.model.structure, self.model.constants.output
        return family_params(structure, output, values, outputs, size, np)

    def outputs(self, rows: Encoded) -> np.ndarray:
        """(outputs, rows, draws), widened where cells are unknown or outside the training range."""
        values = rows.dense()
        if self.later is None or not (is_later := self.later.is_later(values)).any():
            return self._widened(self._outputs(rows, values), rows, values)
        stopped = self.later.stopped(values, is_later)
        outputs = self._widened(self._outputs(rows, stopped), rows, stopped)
        outputs[0, is_later] += self.later.at(values[is_later], self.size, self.joint_seed)
        return outputs

    def drifting(self) -> set[str]:
        return {self.later.name} if self.later else set()

    def _outputs(self, rows: Encoded, values: np.ndarray) -> np.ndarray:
        structure = self.model.structure
        x, shifts = self.model.scaling.inputs(values), list(self._unknown_shifts(rows))
        outputs = np.empty((structure.widths[-1], len(rows), self.size))
        step = max(1, _CACHED_CELLS // (max(1, len(rows)) * max(structure.widths[1:])))
        for start in range(0, self.size, step):
            chosen = slice(start, start + step)
            first, *rest = (layer.astype(float) for layer in self.layers_of(chosen))
            # One product serves all draws, since they share the inputs.
            summed = affine(first.reshape(-1, first.shape[2]), x).reshape(*first.shape[:2], -1)
            for mask, shift in shifts:
                summed[-len(shift[chosen]) :, :, mask] += shift[chosen]
            outputs[:, :, chosen] = self.onward(summed, rest).transpose(1, 2, 0)
        return outputs

    def _widened(self, outputs: np.ndarray, rows: Encoded, values: np.ndarray) -> np.ndarray:
        """A network goes on in a straight line, and its draws agree on that line far more than they
        should. So an extra sd grows with the distance (Kristiadi et al. 2021)."""
        outputs[0] = capped(outputs[0], self.model.ceiling)
        if self.input_effects is None:
            return outputs
        sensitivity, excess = self.input_effects.sensitivity, self.model.scaling.excess(values)
        sd = 1.5 * np.linalg.norm(sensitivity * excess * (excess / (1 + excess)), axis=1)
        for unknown in rows.unknowns:
            sd = np.hypot(sd, unknown.rows * self._unknown_sd(unknown))
        for index in range(self.model.structure.means if sd.any() else 0):
            extra = sd if index else self._within_reach(sd)
            outputs[index] += extra[:, None] * normal_scores((self.size,), (0, index))
        return outputs

    def _unknown_sd(self, unknown: MissingValue) -> float:
        """Beyond what the weights give. A constant column has none, and takes a typical one's."""
        is_constant = unknown.levels and not self.model.scaling.sd[unknown.columns].any()
        return np.mean(self._effects.sensitivity**2) ** 0.5 if is_constant else 0.0

    def _within_reach(self, sd: np.ndarray) -> np.ndarray:
        """On a log scale, doubt raises the mean by exp(sd²/2). So there it levels off at an sd of
        1, which widens a 90% interval fivefold each way."""
        warp = self.model.warp
        if not (warp.knots or self.family.grows_exponentially):
            return sd
        return np.tanh(sd * warp.scale) / warp.scale

    def hidden_features(self, rows: Encoded) -> np.ndarray:
        """(rows, units): the last hidden layer at the mode, or at the first chain's last draw."""
        layers = self.mode or [layer[self.size // self.chains - 1] for layer in self.layers]
        structure, scaling = self.model.structure, self.model.scaling
        if len(layers) == 1:
            return scaling.inputs(rows.dense())[: scaling.count].T
        return hidden_features(layers, scaling.inputs(rows.dense()), structure.activation, np).T

    def layers_of(self, draws: slice | np.ndarray) -> list[np.ndarray]:
        """The layers that `onward` needs for those draws."""
        return [layer[draws] for layer in self.layers]

    def onward(self, summed: np.ndarray, later_layers: list[np.ndarray]) -> np.ndarray:
        """The outputs, from the first layer's sums."""
        if not later_layers:
            return summed
        activation = self.model.structure.activation
        return forward(later_layers, ACTIVATIONS[activation].value(summed, np), activation, np)

    @cached_property
    def nodes(self) -> np.ndarray:
        """The quadrature nodes of each draw's noise, for means under a warp."""
        assert isinstance(self.family, Numeric)
        return noise_nodes(self.family, self._shapes, self.size)

    @property
    def _shapes(self) -> dict[str, np.ndarray]:
        linked = zip(self.family.shapes, self.shapes.T, strict=True)
        return {shape.name: shape.link.inverse(values, np) for shape, values in linked}

    @property
    def _effects(self) -> InputEffects:
        if self.input_effects is None:
            raise ValueError(
                "A network from from_weights has seen no rows, so its inputs have no effects to "
                "summarise. Its weights are in coefs_ and intercepts_."
            )
        return self.input_effects

    def summary(self, level: float) -> pd.DataFrame:
        effects = self._effects.compared()
        table = pd.DataFrame(described(effects.draws, level), index=list(effects.names))
        if self.size == 1:
            table = table.assign(sd=np.nan, lower=np.nan, upper=np.nan)
        table["importance"] = effects.importance
        if not self.mode:
            table = table.assign(**convergence(effects.draws)._asdict())
        return table.assign(**{"class": effects.classes}) if effects.classes else table

    def by_design(self, table: pd.DataFrame, correction: Correction, level: float) -> pd.DataFrame:
        table.attrs["notes"] = [
            "These are the network's own figures, which its prior shrinks. effects corrects them."
        ]
        return table

    def columns(self, encoding: Encoding) -> pd.DataFrame:
        table = pd.DataFrame(encoding.features).set_index("name")
        return table.assign(sd=self.model.scaling.sd, importance=self._effects.importance)

    def traces(self) -> dict[str, np.ndarray]:
        effects = self._effects.compared()
        return dict(zip(effects.names, effects.draws.transpose(2, 0, 1), strict=True))

    def draws(self) -> Draws:
        structure, scaling = self.model.structure, self.model.scaling
        variables, dims = {}, dict[str, tuple[str, ...]]()
        for index, layer in enumerate(self.layers):
            into = "feature" if index == 0 else f"unit_{index - 1}"
            variables[f"weights_{index}"] = layer[..., : len(scaling.centre) if index == 0 else -1]
            variables[f"biases_{index}"] = layer[..., -1]
            dims[f"weights_{index}"] = (f"unit_{index}", into)
            dims[f"biases_{index}"] = (f"unit_{index}",)
        if len(scaling.ramps.column):
            variables["ramp_weights"] = self.layers[0][..., len(scaling.centre) : scaling.count]
            dims["ramp_weights"] = ("unit_0", "ramp")
        variables |= {name: draws for name, draws in self._shapes.items() if name != ZERO}
        if self.family.has_noise and not structure.varying_noise and not self.model.warp.knots:
            noise = self.params(np.zeros((structure.widths[-1], self.size)), 0.0)[NOISE][0]
            variables[NOISE] = self.model.warp.scale * noise
        by_chain = {k: v.reshape(self.chains, -1, *v.shape[1:]) for k, v in variables.items()}
        coords = {"feature": self.input_effects.names} if self.input_effects else {}
        return Draws(by_chain, dims, coords)

    def prior(self, size: int, rng: np.random.Generator) -> "NetworkPosterior":
        positions = prior_positions(self.model.structure, self.model.constants, size, rng)
        return NetworkPosterior.of_positions(self.model, positions[None])

    def sample(
        self, rows: Encoded, size: int, noise: bool, rng: np.random.Generator, n_jobs: int | None
    ) -> np.ndarray:
        joint = replace(self, joint_seed=int(rng.integers(2**63)))
        return Posterior.sample(joint, rows.with_independent_draws(), size, noise, rng, n_jobs)

    def _unknown_shifts(self, rows: Encoded) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Masks of rows, and what unknown cells add to their sums: (draws, units, 1 or rows)."""
        scaling, scores = self.model.scaling, self._imputation_scores
        for unknown in (unknown for unknown in rows.unknowns if unknown.levels):
            factor = unknown.factor(scaling.sd) / scaling.scale[unknown.columns, None]
            for mask, z in scores.of_levels(unknown, len(unknown.columns)):
                yield mask, self._first_weights(unknown.columns) @ (factor @ z).T[..., None]
        if numbers := [unknown for unknown in rows.unknowns if not unknown.levels]:
            columns = np.array([unknown.columns[0] for unknown in numbers])
            missing = np.column_stack([unknown.rows for unknown in numbers])
            moves = (missing * (scaling.sd / scaling.scale)[columns])[..., None]
            moves, incomplete = moves * scores.of_numbers(numbers), missing.sum(axis=1) > 0
            yield incomplete, self._first_weights(columns) @ moves[incomplete].T

    def _first_weights(self, columns: np.ndarray) -> np.ndarray:
        return self.model.scaling.straightened(self.layers[0], columns)

    @cached_property
    def _imputation_scores(self) -> ImputationScores:
        return ImputationScores(self.model.scaling.correlation, self.size, self.joint_seed)
