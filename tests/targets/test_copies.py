"""A copy of a fitted model answers as the model does, whatever its family is made from."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest

import credibly as cr


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("count ~ x", {"family": "negative_binomial"}),
        ("count ~ x", {"family": "poisson", "zeros": "hurdle"}),
        ("count ~ x", {"family": "poisson", "link": "identity"}),
        ("time ~ x", {"event": "ended"}),
        ("time ~ x", {"family": "gamma", "prior": {"shape": cr.HalfNormal(3)}}),
        ("grade ~ x", {"ordered": True, "link": "probit"}),
    ],
    ids=str,
)
def test_a_pickle_or_a_deep_copy_predicts_the_same(formula, options, rng):
    table = pd.DataFrame({"x": rng.normal(size=60), "time": rng.weibull(1.5, 60)})
    table = table.assign(count=rng.poisson(1, 60), ended=np.arange(60) % 4 > 0)
    model = cr.fit(formula, table.assign(grade=np.arange(60) % 3), method="map", **options)
    answer = "predict_proba" if "ordered" in options else "predict"
    expected = getattr(model, answer)(table)
    for other in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(getattr(other, answer)(table), expected)
