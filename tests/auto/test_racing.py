"""Where Auto spends its fits."""

import numpy as np
import pytest

import credibly as cr
from credibly.auto import candidates
from credibly.auto.cross_validation import ALL_ROWS, CrossValidation


@pytest.fixture
def fits(monkeypatch):
    """The name and fold of each fit that is made. None is of a network."""
    made, attempt = [], CrossValidation.attempt

    def noted(self, request):
        made.append((request.name, request.fold))
        return attempt(self, request)

    monkeypatch.setattr(CrossValidation, "attempt", noted)
    monkeypatch.setattr(candidates, "FEWEST_NETWORK_ROWS", 10**6)
    return made


def test_a_small_smooth_table_goes_to_a_process_and_a_hopeless_horseshoe_stops(rng, fits):
    X = rng.uniform(-1.5, 1.5, (680, 3))
    y = np.sin(2 * X[:, 0] * X[:, 1]) + 0.1 * rng.normal(size=680)
    model = cr.AutoRegressor(random_state=0).fit(X[:180], y[:180])
    assert model.weights_["gp"] > 0.9
    assert list(model.weights_) == ["linear", "sparse", "gp"]
    assert "Also tried 'additive', which earned no weight." in model.notes_
    assert [fold for name, fold in fits if name == "sparse"] == [0, ALL_ROWS]
    assert "fitted only briefly" in " ".join(model.models_["sparse"].notes_)
    assert np.std(model.predict(X[180:]) - y[180:]) < 0.5 * y.std()


def test_separate_curves_go_to_splines(rng, fits):
    X = rng.uniform(-2, 2, (800, 2))
    y = np.sin(2 * X[:, 0]) + X[:, 1] ** 2 + 0.2 * rng.normal(size=800)
    model = cr.AutoRegressor(random_state=0).fit(X[:300], y[:300])
    assert model.weights_["additive"] > 0.9
    assert np.std(model.predict(X[300:]) - y[300:]) < 0.25


@pytest.mark.parametrize(("cv", "folds"), [(None, [0]), (3, [0, 1, 2])])
def test_folds_stop_once_the_weights_are_settled_unless_they_were_asked_for(rng, fits, cv, folds):
    X = rng.normal(size=(900, 1))
    model = cr.AutoRegressor(cv=cv, random_state=0).fit(X, X[:, 0] + rng.normal(size=900))
    assert [fold for _, fold in fits] == [*folds, ALL_ROWS]
    assert model.held_out_.rows == 300 * len(folds)
