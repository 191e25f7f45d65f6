import numpy as np
import pytest

from credibly.model.families import FAMILIES, Family


@pytest.mark.parametrize("name", FAMILIES)
def test_written_derivatives_match_the_numeric_defaults(name, rng):
    family, eta = FAMILIES[name], rng.normal(size=20_000)
    arguments = (family.sample(rng, eta, 0.7, 4.0), eta, 0.7, 4.0)
    for written, numeric in zip(
        family.slopes(*arguments), Family.slopes(family, *arguments), strict=True
    ):
        np.testing.assert_allclose(written, numeric, atol=1e-6)
    if name == "student_t":  # a positive stand-in, with Fisher's information as its expectation
        assert family.curvature(*arguments).mean() == pytest.approx(5 / 7 / 0.7**2, rel=0.01)
    else:
        numeric = Family.curvature(family, *arguments)
        np.testing.assert_allclose(family.curvature(*arguments), numeric, rtol=1e-4)
