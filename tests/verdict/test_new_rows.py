"""Rows that are unlike the training rows, though each value is in range."""

import pandas as pd
import pytest

import credibly as cr


def people(rng, rows):
    height = rng.normal(170, 10, rows)
    weight = 70 + (height - 170) + rng.normal(0, 3, rows)
    return pd.DataFrame({"height": height, "weight": weight, "sex": rng.choice(["f", "m"], rows)})


NEW = pd.DataFrame({"height": [190, 190, 400], "weight": [90, 50, 50], "sex": "f"})


@pytest.mark.parametrize("model", [cr.LinearRegressor(), cr.LinearClassifier(method="laplace")])
def test_a_rare_combination_is_unusual(model, rng, tmp_path):
    model.fit(people(rng, 500), rng.integers(0, 2, 500)).save(tmp_path / "model")
    for own in (model, cr.load(tmp_path / "model")):
        flags = own.predict_dist(NEW).flags
        assert flags["unusual"].tolist() == [False, True, False]
        assert flags["outside_range"].tolist() == [False, False, True]


@pytest.mark.parametrize("draw", ["normal", "lognormal", "exponential"])
@pytest.mark.parametrize("rows", [40, 2000])
def test_rows_like_the_training_rows_seldom_are(draw, rows, rng):
    X = getattr(rng, draw)(size=(rows + 5000, 6))
    model = cr.LinearRegressor().fit(X[:rows], rng.normal(size=rows))
    assert model.predict_dist(X[rows:]).flags["unusual"].mean() < 0.01


def test_updates_widen_what_is_usual(rng):
    model = cr.LinearRegressor().fit(people(rng, 300), rng.normal(size=300))
    later = people(rng, 600).assign(weight=rng.normal(70, 10, 600))
    assert not model.partial_fit(later, rng.normal(size=600)).predict_dist(NEW).flags["unusual"][1]
