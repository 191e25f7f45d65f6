"""From a network estimator's arguments to its posterior, by the method that they choose."""

import math
from dataclasses import dataclass, replace

import numpy as np

from credibly.fitting.rows import TrainingRows
from credibly.model.families.support import family_from_zero
from credibly.model.priors import Horseshoe
from credibly.network.arguments import AT_MODE, NetworkArguments
from credibly.network.drift import later_level
from credibly.network.inference.mode import find_modes
from credibly.network.model.priors import describe
from credibly.network.posterior.diagnostics import diagnose
from credibly.network.posterior.draws import NetworkPosterior
from credibly.network.posterior.effects import input_effects
from credibly.network.posterior.linearised import LinearisedPosterior
from credibly.network.setup import Setup, set_up
from credibly.network.targets import spike
from credibly.posterior.diagnostics import Diagnostics
from credibly.posterior.evidence import HELD_OUT, Evidence, NoEvidenceError
from credibly.posterior.fit import Fit
from credibly.posterior.outcome import Outcome
from credibly.runtime import forked_from_jax, progress, single_threaded_blas
from credibly.storage.state import stored
from credibly.tables.encoding import Encoding
from credibly.tables.targets import target_numbers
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
    def fit(
        self, labelled: Labelled, classes: np.ndarray | None = None, like: Encoding | None = None
    ) -> Fit:
        """No continuous noise describes a pile of zeros, so the default yields to a hurdle."""
        is_default = self.family == "student_t" and not (self.zeros or self.is_member)
        if is_default and self.noise is None and self.varying_noise is None:
            y = target_numbers(labelled.y)
            pile = spike(y, np.ones(len(y)) if labelled.weights is None else labelled.weights)
            if pile and pile[0] == y.min() == 0:
                family = family_from_zero(y)
                fit = replace(self, family=family, zeros="hurdle").fit(labelled, classes, like)
                note = f"{pile[1]:.0%} of the targets are 0, so the family is a {family} hurdle."
                return replace(fit, spec=self, outcome=fit.outcome.with_notes(note))
        return super().fit(labelled, classes, like)

    def infer(self, rows: TrainingRows, rng: np.random.Generator) -> Outcome:
        progress("Preparing")
        setup = set_up(rows.data, self, rng)
        outcome = (self._at_mode if self.method in AT_MODE else self._sampled)(setup, rng)
        posterior = outcome.posterior
        assert isinstance(posterior, NetworkPosterior)
        effects = input_effects(posterior, setup.data, rng, self.n_jobs, rough=self.is_fold)
        posterior = replace(posterior, input_effects=effects)
        if date := rows.data.encoding.drifting:
            posterior = replace(posterior, later=later_level(posterior, rows.data, date, rng, self))
        outcome = outcome.with_problems(*setup.problems).with_notes(*setup.notes)
        return replace(outcome, posterior=posterior, priors=self._priors_in_force(setup))

    @property
    def follows_drift(self) -> bool:
        return True

    def evidence(self, fit: Fit, labelled: Labelled, data: Training) -> Evidence:
        if isinstance(self.prior, Horseshoe):
            raise NoEvidenceError(f"Laplace can't serve a network under Horseshoe. {HELD_OUT}")
        value = replace(self, device="cpu").outcome_by("laplace", fit, labelled).log_evidence
        assert value is not None
        return Evidence(value, math.nan, "laplace (rough)")

    def _sampled(self, setup: Setup, rng: np.random.Generator) -> Outcome:
        if forked_from_jax():
            raise ValueError(
                "A network can't be sampled in a fork of a process that has already run JAX: it "
                'would hang. Start workers with multiprocessing.get_context("spawn"), or through '
                "joblib."
            )
        # JAX and BlackJAX are slow to import, so each waits until it is needed.
        from credibly.network.inference import mcmc

        method, rows = self.method, len(setup.data.y)
        if method == "auto":
            method = "minibatch" if rows >= MINIBATCH_ROWS else "mcmc"
        sample = mcmc.sample_minibatches if method == "minibatch" else mcmc.sample
        if method == "nuts":
            from credibly.network.inference import nuts

            sample = nuts.sample
        run = sample(setup.problem, replace(self.effort, device=self.device), rng)
        posterior = NetworkPosterior.of_positions(setup.model, run.positions)
        checked = setup.data.take(rng.permutation(rows)[:_DIAGNOSED_ROWS])
        with single_threaded_blas:
            diagnostics = diagnose(posterior, checked.rows, checked.y)
        outcome = Outcome(posterior, method, replace(diagnostics, divergences=run.divergences))
        return outcome.with_notes(*run.notes).with_problems(*run.problems)

    def _at_mode(self, setup: Setup, rng: np.random.Generator) -> Outcome:
        model, weights = setup.model, setup.problem.rows.weight
        modes = find_modes(setup.problem, self.effort, rng)
        best, problems = modes[0], list[str]()
        layers = tuple(setup.problem.parameters(best.position).layers)
        if not all(mode.converged for mode in (modes if self.method == "map" else [best])):
            problems.append(
                "The search for the mode was still climbing when it stopped. Use a narrower prior "
                'or fewer hidden units, or method="mcmc".'
            )
        interpolates = best.hessian.full and best.hessian.determined().sum() > 0.9 * weights.sum()
        if interpolates and model.family.has_noise and model.constants.output.noise_unit > 0:
            problems.append(
                "The mode passes through nearly every row, so it can't tell the noise from the "
                'signal. Use method="mcmc", or give noise.'
            )
        if self.method == "map":
            positions = np.array([mode.position for mode in modes])[:, None]
            ensemble = replace(NetworkPosterior.of_positions(model, positions, float), mode=layers)
            return Outcome(ensemble, "map", Diagnostics.of(problems, chains=len(modes)))
        with single_threaded_blas:
            positions = best.laplace_draws(self.draws, rng)[None]
        outcome = Outcome(
            replace(LinearisedPosterior.of_positions(model, positions), mode=layers),
            "laplace",
            Diagnostics.of(problems),
            log_evidence=float(best.log_evidence + weights @ model.warp.log_jacobian(setup.data.y)),
            evidence_caveat="rough",
        )
        note = (
            "The network is too large for its whole Hessian, so only the last layer is uncertain."
        )
        return outcome if best.hessian.full else outcome.with_notes(note)

    def _priors_in_force(self, setup: Setup) -> tuple[str, ...]:
        structure, family = setup.model.structure, setup.model.family
        layers = " → ".join(map(str, (len(setup.model.scaling.centre), *structure.widths[1:])))
        data = "standardised data" if self.standardize else "the data as given"
        prior = describe(self.weight_prior, setup.model.constants)
        lines = [f"weights of a {layers} {structure.activation} network, on {data} ~ {prior}"]
        if family.has_noise:
            scale = "a learnt scale" if self.noise is None else f"the scale {self.noise!r}"
            varying = " that may vary with the inputs" if structure.varying_noise else ""
            lines.append(f"noise: {family.name}, with {scale}{varying}")
        return (*lines, *(shape.prior for shape in family.shapes))
