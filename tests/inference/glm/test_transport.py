from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse

from credibly.inference.glm.mode import find_mode
from credibly.inference.glm.transport import Transport
from credibly.matrices import as_dense
from credibly.model.families import StudentT
from tests.inference.glm.problems import KINDS, make


def differences(function, point, step=1e-5):
    moves = step * np.eye(len(point))
    return (function(point + moves) - function(point - moves)) / (2 * step)


@pytest.fixture(params=KINDS)
def parts(request, rng):
    problem, arrays = make(request.param, rng)
    arrays = arrays._replace(weights=rng.uniform(0.5, 2, len(arrays.y)))
    rows = problem.coordinates.rows(arrays)
    return problem, arrays, rows, find_mode(problem.latent, rows.expand)


def test_gradient_inverse_and_jacobian(parts, rng):
    problem, _, rows, mode = parts
    latent = problem.latent
    transport = Transport.of(mode, np.linalg.inv(mode.hyper_precision()))
    z = rng.normal(size=(2, latent.size + len(mode.hyper)))
    value, gradient = transport.gradient(rows, z, True)
    whole = transport.log_density(rows, z)
    assert value[0] - value[1] == pytest.approx(whole[0] - whole[1])
    numeric = differences(lambda at: transport.log_density(rows, at), z[0])
    np.testing.assert_allclose(gradient[0], numeric, atol=1e-5)
    np.testing.assert_allclose(transport.coordinates(transport.points(z)), z, atol=1e-8)
    theta, hyper = np.split(transport.points(z[:1]), [latent.size], axis=1)
    plain = rows.values(theta, hyper[:, : latent.auxiliary]) + latent.log_prior(theta, hyper)
    jacobian = np.linalg.slogdet(differences(transport.points, z[0]))[1]
    assert whole[0] == pytest.approx(plain[0] + latent.log_hyperprior(hyper)[0] + jacobian)


def test_the_scales_maximise_the_evidence(parts):
    mode = parts[3]
    assert mode.converged
    assert np.abs(mode.marginal(mode.hyper)[1]).max() < 5e-3
    away = mode.hyper + 0.2
    numeric = differences(lambda at: np.array([mode.marginal(one)[0] for one in at]), away)
    np.testing.assert_allclose(mode.marginal(away)[1], numeric, atol=1e-5)


def test_expansions_add_up_over_chunks_sparse_or_dense(parts):
    problem, arrays, rows, mode = parts
    at = (mode.theta, mode.hyper[: problem.latent.auxiliary])

    def chunk(span, form):
        matrices = {key: matrix[span] for key, matrix in arrays.matrices.items()}
        matrices["coef"] = form(matrices["coef"])
        part = type(arrays)(matrices, *(part[span] for part in arrays[1:4]))
        return problem.coordinates.rows(part).expand(*at)

    summed, whole = (
        chunk(slice(4), np.array) + chunk(slice(4, 10), sparse.csr_array),
        rows.expand(*at),
    )
    for name in ("value", "gradient", "information", "auxiliary_gradient", "auxiliary_information"):
        expected = as_dense(getattr(whole, name))
        np.testing.assert_allclose(as_dense(getattr(summed, name)), expected, atol=1e-7)
    if not isinstance(problem.model.family, StudentT):
        own = np.tile(at[1], (len(mode.theta), 1))
        numeric = differences(lambda theta: rows.gradient(theta, own, False)[1], mode.theta)
        np.testing.assert_allclose(as_dense(whole.information), -numeric, atol=1e-5)


def test_single_precision_is_exact_enough_and_is_refused_where_it_is_not(rng):
    problem, arrays = make("wide logistic", rng, count=50_000)
    rows, none = problem.coordinates.rows(arrays), np.zeros((16, 0))
    theta = 2 + 0.05 * rng.normal(size=(16, problem.latent.size))
    single = rows.fastest(theta, none)
    assert single.dtype is np.float32
    assert np.ptp(single.values(theta, none) - rows.values(theta, none)) < 5e-3
    # Two large columns that nearly cancel.
    dense = rows.dense.copy()
    dense[:, 1:3] += [1e6, -1e6]
    theta[:, 2] = theta[:, 1]
    assert replace(rows, dense=dense).fastest(theta, none).dtype is np.float64
