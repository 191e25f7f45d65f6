import numpy as np
import pandas as pd
import pytest

import credibly as cr


@pytest.fixture(scope="module")
def chances():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 1))
    y = np.where(X[:, 0] + rng.logistic(size=200) > 1, "leaves", "stays")
    return cr.LinearClassifier(method="laplace", random_state=0).fit(X, y).predict_dist(X)


def test_a_costlier_miss_lowers_the_threshold(chances):
    expected = np.where(chances.mean()[:, 0] > 1 / 5, "leaves", "stays")
    assert 0 < (expected == "leaves").mean() < 1
    for costs in ({"leaves": 8, "stays": 2}, {"leaves": 4}, [[0, 4], [1, 0]]):
        assert chances.decide(costs).tolist() == expected.tolist()


def test_a_table_may_offer_other_choices_than_the_classes(chances):
    costs = pd.DataFrame({"call": [10, 30], "wait": [0, 100]}, index=["stays", "leaves"])
    expected = np.where(chances.mean()[:, 0] > 10 / 80, "call", "wait")
    assert chances.decide(costs).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        ({"quits": 3}, "'quits', which is no class. The classes are 'leaves' and 'stays'"),
        ({"leaves": -1}, "negative"),
        ({"leaves": "much"}, "finite numbers"),
        ({"leaves": 1, "Leaves": 2}, "more than one cost"),
        ([1, 2], "or be a table"),
        ([[0, 1, 2], [1, 0, 2]], "a row for each true class"),
        (pd.DataFrame({"call": [1]}, index=["stays"]), "a row for each true class"),
    ],
)
def test_costs_that_make_no_sense_are_refused(chances, costs, message):
    with pytest.raises(ValueError, match=message):
        chances.decide(costs)
