import numpy as np
import pytest

from credibly.model.families import FAMILIES, Family


@pytest.mark.parametrize("name", FAMILIES)
def test_written_derivatives_match_the_numeric_defaults(name, rng):
    family = FAMILIES[name]
    p = {"eta": rng.normal(size=20_000)} | {shape.name: 4.0 for shape in family.shapes}
    p |= {"noise_scale": 0.7} if family.has_noise else {}
    y = family.sample(rng, p)
    written, numeric = family.gradient(y, p), Family.gradient(family, y, p)
    assert written.keys() == numeric.keys() == p.keys()
    for key in p:
        np.testing.assert_allclose(written[key], numeric[key], atol=1e-6)
    if name == "student_t":  # a positive stand-in, with Fisher's information as its expectation
        assert family.information(y, p).mean() == pytest.approx(5 / 7 / 0.7**2, rel=0.01)
    else:
        numeric = Family.information(family, y, p)
        np.testing.assert_allclose(family.information(y, p), numeric, rtol=1e-4)
