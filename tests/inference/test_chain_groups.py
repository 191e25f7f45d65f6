"""Chains that sample in groups, in turn or in a process each."""

import numpy as np
import pytest

import credibly as cr
from credibly.inference import chains
from credibly.inference.shrinkage import kernel

pytestmark = pytest.mark.filterwarnings("ignore::credibly.FitWarning")


@pytest.fixture
def fitted(rng):
    X = rng.normal(size=(40, 4))
    y = 2 * X[:, 0] + rng.normal(size=40)
    return lambda **more: cr.LinearRegressor(prior=cr.Horseshoe(), random_state=0, **more).fit(X, y)


def test_groups_of_chains_find_the_same_posterior(fitted, monkeypatch):
    together = fitted().summary()
    monkeypatch.setattr(kernel, "GROUP_WORK", 0)
    apart = fitted(n_jobs=1).summary()
    error = together["sd"] * np.sqrt(1 / together["ess_bulk"] + 1 / apart["ess_bulk"])
    assert (abs(apart["mean"] - together["mean"]) < 4 * error).all()
    assert (apart["mean"] != together["mean"]).all()


def test_the_draws_depend_on_neither_processes_nor_segments(fitted, monkeypatch):
    monkeypatch.setattr(kernel, "GROUP_WORK", 0)
    in_turn = fitted(n_jobs=1, chains=3, draws=25).to_datatree()["posterior"]
    monkeypatch.setattr(chains, "WORTH_PROCESSES", 0)
    monkeypatch.setattr(chains, "SEGMENTS", 7)
    at_once = fitted(n_jobs=2, chains=3, draws=25).to_datatree()["posterior"]
    assert in_turn.equals(at_once)
    noise = at_once["noise_scale"].values
    assert len(np.unique(noise[:, -1])) == 3
