"""Draws of a network, and what they predict. All in NumPy: nothing here compiles."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from credibly.model.network.density import Constants, Structure, observe, parameters
from credibly.model.network.function import ACTIVATIONS, affine, forward, hidden_features
from credibly.model.network.inputs import InputScaling
from credibly.model.network.priors import prior_positions
from credibly.model.warp import Warp
from credibly.posterior.base import Draws, Posterior
from credibly.posterior.blocks import tails
from credibly.posterior.classes import ClassMixture
from credibly.posterior.convergence import convergence
from credibly.posterior.gap_scores import GapScores, normal_scores
from credibly.posterior.mixtures import DrawMixture
from credibly.posterior.warped import WarpedMixture, noise_nodes
from credibly.storage.state import stored
from credibly.tables.encoded import Encoded

_CACHED_CELLS = 2**16


@stored("network_model")
@dataclass(frozen=True)
class NetworkModel:
    """A network before any inference: its shape, its prior, and the scaling at either end."""

    structure: Structure
    constants: Constants
    scaling: InputScaling
    warp: Warp


@stored("network_effects")
@dataclass(frozen=True)
class Effects:
    """What each encoded column does to the prediction; see `network_effects`."""

    names: tuple[str, ...]
    draws: np.ndarray  # (chain, draw, column)
    importance: np.ndarray
    reach: np.ndarray  # how far one sd of the column typically moves the network's output
    classes: tuple[str, ...] = ()  # of more than two, the one that each effect is about


@stored("network_posterior")
@dataclass(frozen=True)
class NetworkPosterior(Posterior):
    """Arrays have a leading axis of draws, one chain after another."""

    model: NetworkModel
    layers: tuple[np.ndarray, ...]  # (draws, outputs, inputs + 1); float32 unless they are modes
    noise_level: np.ndarray
    shape: np.ndarray
    chains: int
    effects: Effects | None = None
    mode: tuple[np.ndarray, ...] = ()  # the layers at the best mode, if the method found one
    joint_seed: int | None = None  # gives each unknown cell draws of its own

    @classmethod
    def of_positions(
        cls, model: NetworkModel, positions: np.ndarray, dtype: type = np.float32
    ) -> Self:
        """From the positions, (chain, draw, dimension), that a method found."""
        flat = positions.reshape(-1, positions.shape[2])
        drawn = [parameters(model.structure, model.constants, q.astype(float), np) for q in flat]
        layers, levels, shapes = zip(*drawn, strict=True)
        stacked: tuple[np.ndarray, ...] = tuple(
            np.array(layer, dtype) for layer in zip(*layers, strict=True)
        )
        return cls(model, stacked, np.array(levels), np.array(shapes), len(positions))

    @property
    def size(self) -> int:
        """The number of draws in all."""
        return len(self.shape)

    @property
    def width(self) -> int:
        widths = self.model.structure.widths
        return max(self.size * widths[-1], widths[0])

    def mixture(self, rows: Encoded) -> Any:
        family, warp = self.model.structure.family, self.model.warp
        if family is None:
            return ClassMixture.of_logits(self.outputs(rows).swapaxes(0, 1))
        latent = self.latent(rows)
        if family.counts:
            return latent
        if warp.knots:
            return WarpedMixture(latent, warp, self.nodes)
        return replace(latent, eta=warp.target(latent.eta), scale=warp.scale * latent.scale)

    def latent(self, rows: Encoded) -> DrawMixture:
        """The mixture of a numeric target, on the network's own scale."""
        structure, output = self.model.structure, self.model.constants.output
        assert structure.family is not None
        offset = rows.offset[:, None]
        eta, scale = observe(structure, output, self.outputs(rows), self.noise_level, offset)
        return DrawMixture(structure.family, eta, scale, self.shape)

    def outputs(self, rows: Encoded) -> np.ndarray:
        """(outputs, rows, draws), widened where cells are unknown or outside the training range."""
        structure, values = self.model.structure, rows.dense()
        x, shifts = self.model.scaling.inputs(values), list(self._gap_shifts(rows))
        outputs = np.empty((structure.widths[-1], len(rows), self.size))
        step = max(1, _CACHED_CELLS // (max(1, len(rows)) * max(structure.widths[1:])))
        for start in range(0, self.size, step):
            chosen = slice(start, start + step)
            first, *rest = (layer.astype(float) for layer in self.layers_of(chosen))
            summed = affine(first, x)
            for mask, shift in shifts:
                summed[-len(shift[chosen]) :, :, mask] += shift[chosen]
            outputs[:, :, chosen] = self.onward(summed, rest).transpose(1, 2, 0)
        if self.effects is not None:
            # A network goes on in a straight line, and its draws agree on that line far more than
            # they should. So the spread grows with the distance (Kristiadi et al. 2021).
            excess = self.model.scaling.excess(values)
            spread = 1.5 * np.linalg.norm(
                self.effects.reach * excess * (excess / (1 + excess)), axis=1
            )
            for gap in rows.gaps:  # a constant column has no weights: take it to be a typical one
                if gap.levels and not self.model.scaling.spread[gap.columns].any():
                    spread = np.hypot(spread, gap.rows * np.mean(self.effects.reach**2) ** 0.5)
            for index in range(len(outputs) - structure.varying_noise):
                outputs[index] += spread[:, None] * normal_scores((self.size,), (0, index))
        return outputs

    def hidden_features(self, rows: Encoded) -> np.ndarray:
        """(rows, units): the last hidden layer at the mode, or at the first chain's last draw."""
        layers = self.mode or [layer[self.size // self.chains - 1] for layer in self.layers]
        structure, scaling = self.model.structure, self.model.scaling
        if len(layers) == 1:
            return np.array(scaling.scaled(rows.dense()))
        return hidden_features(layers, scaling.inputs(rows.dense()), structure.activation, np).T

    def layers_of(self, draws: slice | np.ndarray) -> list[np.ndarray]:
        """The layers that `onward` needs for those draws."""
        return [layer[draws] for layer in self.layers]

    def onward(self, summed: np.ndarray, later_layers: list[np.ndarray]) -> np.ndarray:
        """The outputs, from the first layer's sums."""
        if not later_layers:
            return summed
        activation = self.model.structure.activation
        return forward(later_layers, ACTIVATIONS[activation](summed, np), activation, np)

    @cached_property
    def nodes(self) -> np.ndarray:
        """The quadrature nodes of each draw's noise, for means under a warp."""
        assert self.model.structure.family is not None
        return noise_nodes(self.model.structure.family, self.shape)

    def summary(self, level: float) -> pd.DataFrame:
        if self.effects is None:
            raise ValueError(
                "A network from from_weights has seen no rows, so its inputs have no effects to "
                "summarise. Its weights are in coefs_ and intercepts_."
            )
        draws = self.effects.draws
        flat = draws.reshape(-1, draws.shape[2])
        lower, upper = np.quantile(flat, tails(level), axis=0)
        columns = {
            "mean": flat.mean(axis=0),
            "sd": flat.std(axis=0),
            "lower": lower,
            "upper": upper,
        }
        if self.size == 1:
            columns |= dict.fromkeys(("sd", "lower", "upper"), np.full(flat.shape[1], np.nan))
        columns["importance"] = self.effects.importance
        if not self.mode:
            columns |= convergence(draws)._asdict()
        table = pd.DataFrame(columns, index=list(self.effects.names))
        return table.assign(**{"class": self.effects.classes}) if self.effects.classes else table

    def draws(self) -> Draws:
        structure, scaling = self.model.structure, self.model.scaling
        variables, dims = {}, {}
        for index, layer in enumerate(self.layers):
            into = "feature" if index == 0 else f"unit_{index - 1}"
            variables[f"weights_{index}"] = layer[..., : len(scaling.centre) if index == 0 else -1]
            variables[f"biases_{index}"] = layer[..., -1]
            dims[f"weights_{index}"] = (f"unit_{index}", into)
            dims[f"biases_{index}"] = (f"unit_{index}",)  # type: ignore[assignment]
        if (family := structure.family) is not None:
            if family.shape_name:
                variables[family.shape_name] = self.shape
            if family.has_scale and not structure.varying_noise and not self.model.warp.knots:
                centre = np.zeros((1, self.size))
                _, scale = observe(
                    structure, self.model.constants.output, centre, self.noise_level, 0
                )
                variables["noise_scale"] = self.model.warp.scale * scale
        by_chain = {k: v.reshape(self.chains, -1, *v.shape[1:]) for k, v in variables.items()}
        return Draws(by_chain, dict(dims), {"feature": self.effects.names} if self.effects else {})

    def prior(self, size: int, rng: np.random.Generator) -> "NetworkPosterior":
        positions = prior_positions(self.model.structure, self.model.constants, size, rng)
        return NetworkPosterior.of_positions(self.model, positions[None])

    def sample(
        self, rows: Encoded, size: int, noise: bool, rng: np.random.Generator, n_jobs: int | None
    ) -> np.ndarray:
        joint = replace(self, joint_seed=int(rng.integers(2**63)))
        return Posterior.sample(joint, rows.told_apart(), size, noise, rng, n_jobs)

    def _gap_shifts(self, rows: Encoded) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Masks of rows, and what unknown cells add to their sums: (draws, units, 1 or rows)."""
        scaling, scores = self.model.scaling, self._gap_scores
        for gap in (gap for gap in rows.gaps if gap.levels):
            factor = gap.factor(scaling.spread) / scaling.scale[gap.columns, None]
            for mask, z in scores.of_levels(gap, len(gap.columns)):
                yield mask, self._first_weights(gap.columns) @ (factor @ z).T[..., None]
        if numbers := [gap for gap in rows.gaps if not gap.levels]:
            columns = np.array([gap.columns[0] for gap in numbers])
            missing = np.column_stack([gap.rows for gap in numbers])
            moves = (missing * (scaling.spread / scaling.scale)[columns])[..., None]
            moves, gappy = moves * scores.of_numbers(numbers), missing.sum(axis=1) > 0
            yield gappy, self._first_weights(columns) @ moves[gappy].T

    def _first_weights(self, columns: np.ndarray) -> np.ndarray:
        return self.layers[0][..., columns]

    @cached_property
    def _gap_scores(self) -> GapScores:
        return GapScores(self.model.scaling.correlation, self.size, self.joint_seed)
