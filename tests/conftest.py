import os
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from credibly.posterior.blocks import generator

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--shift-seeds",
        type=int,
        default=0,
        help="Add this to every estimator's seed. Another machine's rounding does much the same.",
    )


@pytest.fixture(scope="session", autouse=True)
def _shifted_seeds(request):
    def shifted(seed):
        return generator(seed + shift if isinstance(seed, int) else seed)

    with pytest.MonkeyPatch.context() as patch:
        if shift := request.config.getoption("--shift-seeds"):
            import credibly.auto.spec  # noqa: F401  (and with it every module that seeds a fit)

            for name, module in list(sys.modules.items()):
                if name.startswith("credibly.") and vars(module).get("generator") is generator:
                    patch.setattr(module, "generator", shifted)
        yield


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("CREDIBLY_REFERENCE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("CREDIBLY_REFERENCE_DATA does not name the folder of reference tables")
    return Path(folder)


@pytest.fixture
def rng():
    return np.random.default_rng(0)
