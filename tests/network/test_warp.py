import numpy as np
import pytest

from credibly.network.model.warp import Warp

WARPS = [Warp(), Warp(0.0, 3.0, 2.0), Warp(-1.0, -0.5, 0.7, (0.05, 4.0))]
Y = np.array([-20, -1, -0.9, 0, 2.5, 3.5, 100.0])


@pytest.mark.parametrize("warp", WARPS)
def test_target_inverts_latent(warp):
    np.testing.assert_allclose(warp.target(warp.latent(Y)), Y, atol=1e-12)


@pytest.mark.parametrize("warp", WARPS)
def test_log_slope_is_the_jacobian(warp):
    slope = (warp.latent(Y + 1e-6) - warp.latent(Y - 1e-6)) / 2e-6
    np.testing.assert_allclose(np.exp(warp.log_jacobian(Y)), slope, rtol=1e-6)
