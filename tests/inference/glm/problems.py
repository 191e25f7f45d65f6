"""Small problems of every kind, for the tests of the engine."""

import numpy as np
from scipy import sparse

from credibly.inference.glm.coordinates import Observations
from credibly.inference.glm.problem import Problem
from credibly.model.families import family_named
from credibly.model.families.classes import class_family
from credibly.model.formula.variables import Factor, Grouping
from credibly.model.linear import LinearModel
from credibly.model.moments import Moments
from credibly.model.priors import HalfCauchy, HalfNormal, InverseGamma, Normal
from credibly.model.priors.groups import CovariancePrior
from credibly.model.terms.design import Design
from credibly.model.terms.varying import Varying, usual_group_scale
from credibly.posterior.linear.draws import LinearDraws
from credibly.tables.targets import Target

# name: family, classes, the levels of each grouping, columns
KINDS = {
    "logistic": (None, 2, (), 2),
    "wide logistic": (None, 2, (), 14),
    "grouped softmax": (None, 3, (3,), 2),
    "crossed gaussian": ("gaussian", 0, (2, 4), 2),
    "student_t": ("student_t", 0, (), 2),
    "grouped poisson": ("poisson", 0, (3,), 1),
    "negative_binomial": ("negative_binomial", 0, (), 1),
}


def model_of(name, classes, levels, width, sd, prior, intercept_prior):
    """With proper priors that owe nothing to y."""
    family = family_named(name) if name else class_family("abc"[:classes])
    names, ones = tuple(f"x{j}" for j in range(width)), np.ones(width)
    factors = [Factor(f"g{j}", tuple(map(str, range(k))), grouping=j) for j, k in enumerate(levels)]
    scale = HalfCauchy(1.0) if family.has_noise else HalfNormal(usual_group_scale(family))
    spread = CovariancePrior((scale,), (1,), 1.0)
    return LinearModel.of(
        family,
        Design(names, names, ("number",) * width, ones > 0, None),
        Moments(1.0, 0.1 * ones, sd**2 * ones),
        Target("y", 1.0, 0.0, 1.0),
        prior=prior,
        intercept_prior=intercept_prior,
        noise=InverseGamma(3, 2) if family.has_noise else None,
        others=[Varying(Grouping((factor,)), spread, relative=True) for factor in factors],
    ).with_independent_terms()


def observed_by(model, matrix, y, rng):
    """With a random level of each grouping for each row."""
    matrices = {"intercept": np.ones((len(matrix), 1)), "coef": matrix}
    for term in model.others:
        levels = np.eye(len(term.levels))
        matrices[term.key] = sparse.csr_array(levels[rng.integers(0, len(levels), len(matrix))])
    return Observations(matrices, y, None, np.zeros(len(matrix)))


def make(kind, rng, count=10):
    """A problem, and rows for it."""
    family, classes, levels, width = KINDS[kind]
    model = model_of(family, classes, levels, width, 4, None, Normal(0.3, 1))
    matrix = rng.normal(size=(count, width))
    y = rng.integers(0, classes or 5, count).astype(int if classes else float)
    return Problem(model, count, wide_matrix=matrix), observed_by(model, matrix, y, rng)


def auxiliary_of(family, rng):
    """σ and the shape from their priors, as the model defines them."""
    sigma = np.sqrt(2 / rng.gamma(3)) if family.has_noise else 1.0
    shape = 2 + rng.gamma(2, 10) if family.has_noise else rng.exponential() ** -2
    named = {"noise_scale": sigma} if family.has_noise else {}
    return sigma, named | {parameter.name: shape for parameter in family.shapes}


def targets_of(family, eta, auxiliary, rng):
    """`eta` is (outputs, rows)."""
    if hasattr(family, "sample"):
        return family.sample(rng, {"eta": eta[0], **auxiliary})
    if len(eta) == 1:
        return (rng.logistic(size=eta.shape[1]) < eta[0]).astype(int)
    return (eta + rng.gumbel(size=eta.shape)).argmax(axis=0)


def point_of(problem, coefficients, auxiliary, scales):
    parts = (
        {key: np.array([[value]]) for key, value in part.items()}
        for part in (coefficients, auxiliary, scales)
    )
    return problem.points(LinearDraws(problem.model, *parts))
