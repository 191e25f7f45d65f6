"""A network estimator's arguments, and the method that they choose."""

import math
from dataclasses import dataclass, replace

import numpy as np

from credibly.fitting.rows import TrainingRows
from credibly.model.priors import Horseshoe
from credibly.network.arguments import AT_MODE, SAMPLERS, NetworkArguments
from credibly.network.drift import with_later_level
from credibly.network.inference import methods
from credibly.network.model.priors import describe
from credibly.network.posterior.diagnostics import diagnose
from credibly.network.posterior.draws import NetworkPosterior
from credibly.network.posterior.effects import network_effects
from credibly.network.setup import Setup, set_up
from credibly.posterior.evidence import HELD_OUT, Evidence, NoEvidenceError
from credibly.posterior.fit import Fit
from credibly.posterior.outcome import Outcome
from credibly.runtime import progress, single_threaded_blas
from credibly.storage.state import stored
from credibly.tables.training import Labelled, Training

MINIBATCH_ROWS = 25_000  # distinct rows from which "auto" takes minibatches
_DIAGNOSED_ROWS = 128


@stored(
    "spec/network",
    is_fold=None,
    is_member=None,
    effort_share=None,
    damps=None,
    least_inputs=None,
    group_by=None,
    se=None,
    censored=None,
    event=None,
    upper=None,
    entry=None,
    ordered=None,
)
@dataclass(frozen=True, kw_only=True)
class NetworkSpec(NetworkArguments):
    def infer(self, rows: TrainingRows, rng: np.random.Generator) -> Outcome:
        progress("Preparing")
        data = rows.data
        setup, method = set_up(data, self, rng), self.method
        if method == "auto":
            method = "minibatch" if len(setup.y) >= MINIBATCH_ROWS else "mcmc"
        outcome = self._run(method, setup, rng)
        assert isinstance(outcome.posterior, NetworkPosterior)
        effects = network_effects(
            outcome.posterior,
            setup.rows,
            setup.problem.rows.weight,
            data.encoding,
            data.target.classes,
            rng,
            self.n_jobs,
            rough=self.is_fold,
        )
        posterior = replace(outcome.posterior, input_effects=effects)
        if date := data.encoding.drifting:
            posterior = with_later_level(posterior, data, date, rng, self)
        return replace(
            outcome.with_problems(*setup.problems).with_notes(*setup.notes),
            posterior=posterior,
            priors=self._priors_in_force(setup),
        )

    @property
    def follows_drift(self) -> bool:
        return True

    def evidence(self, fit: Fit, labelled: Labelled, data: Training) -> Evidence:
        if isinstance(self.prior, Horseshoe):
            raise NoEvidenceError(f"Laplace can't serve a network under Horseshoe. {HELD_OUT}")
        value = replace(self, device="cpu").outcome_by("laplace", fit, labelled).log_evidence
        assert value is not None
        return Evidence(value, math.nan, "laplace (rough)")

    def _run(self, method: str, setup: Setup, rng: np.random.Generator) -> Outcome:
        model = setup.model
        problem = setup.problem
        effort = replace(self.effort, device=self.device)
        if method in AT_MODE:
            log_jacobian = problem.rows.weight @ model.warp.log_jacobian(setup.y)
            return methods.at_mode(method, model, problem, effort, rng, log_jacobian)
        assert method in SAMPLERS
        found = methods.sampled(method, problem, effort, rng)
        posterior = NetworkPosterior.of_positions(model, found.positions)
        checked = rng.permutation(len(setup.y))[:_DIAGNOSED_ROWS]
        with single_threaded_blas:
            diagnostics = diagnose(posterior, setup.rows.take(checked), setup.y[checked])
        diagnostics = replace(diagnostics, divergences=found.divergences)
        outcome = Outcome(posterior, method, diagnostics)
        return outcome.with_notes(*found.notes).with_problems(*found.problems)

    def _priors_in_force(self, setup: Setup) -> tuple[str, ...]:
        structure, family = setup.model.structure, setup.model.family
        layers = " → ".join(map(str, (len(setup.model.scaling.centre), *structure.widths[1:])))
        data = "standardised data" if self.standardize else "the data as given"
        prior = describe(self.weight_prior, structure, setup.model.constants)
        lines = [f"weights of a {layers} {structure.activation} network, on {data} ~ {prior}"]
        if family.has_noise:
            scale = "a learnt scale" if self.noise is None else f"the scale {self.noise!r}"
            varying = " that may vary with the inputs" * structure.varying_noise
            lines.append(f"noise: {family.name}, with {scale}{varying}")
        return (*lines, *(shape.prior for shape in family.shapes))
