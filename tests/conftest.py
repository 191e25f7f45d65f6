import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def reference_data():
    folder = os.environ.get("CREDIBLY_REFERENCE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("CREDIBLY_REFERENCE_DATA does not name the folder of reference tables")
    return Path(folder)


@pytest.fixture
def rng():
    return np.random.default_rng(0)
