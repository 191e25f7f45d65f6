import numpy as np
import pytest
from scipy.integrate import cumulative_trapezoid, trapezoid

from credibly.model.families import FAMILIES
from credibly.network.model.warp import Warp
from credibly.network.posterior.warped import WarpedMixture, noise_nodes
from credibly.posterior.mixtures import DrawMixture


@pytest.mark.parametrize("name", ["gaussian", "student_t"])
def test_moments_and_quantiles_match_the_integrated_density(name):
    family, shape = FAMILIES[name], np.array([4.0, 9.0])
    y = np.geomspace(1e-6, 1e4, 40001)
    eta, scale = (np.tile(row, (len(y), 1)) for row in ([-0.3, 0.4], [0.5, 0.8]))
    warp = Warp(0.0, -1.0, 1.2, (1e-9, 5.0))
    shapes = {parameter.name: shape for parameter in family.shapes}
    latent = DrawMixture(family, {"eta": eta, "noise_scale": scale, **shapes})
    many = WarpedMixture(latent, warp, noise_nodes(family, shapes, len(shape)))
    density, one = np.exp(many.logpdf(y)), many.take(np.array([0]))

    mean = trapezoid(y * density, y)
    assert trapezoid(density, y) == pytest.approx(1, abs=1e-4)
    assert one.mean()[0] == pytest.approx(mean, rel=1e-3)
    variance = one.model_variance() + one.noise_variance()
    assert variance[0] == pytest.approx(trapezoid((y - mean) ** 2 * density, y), rel=5e-3)
    cdf = cumulative_trapezoid(density, y, initial=0)
    assert one.quantile(np.array([0.95]))[0] == pytest.approx(np.interp(0.95, cdf, y), rel=1e-3)
    np.testing.assert_allclose(many.cdf(y), cdf, atol=1e-4)
