"""No fit runs silently on a terminal, or for ever."""

import sys

import numpy as np
import pytest

import credibly as cr
from credibly import display
from credibly.inference import chains


@pytest.mark.parametrize(("is_terminal", "wait"), [(True, 0), (True, 60), (False, 0)])
def test_a_long_fit_shows_on_a_terminal_alone(rng, capsys, monkeypatch, is_terminal, wait):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr(display, "QUIET_SECONDS", wait)
    monkeypatch.setattr(display, "REDRAW_SECONDS", 0)
    cr.LinearClassifier(warmup=20).fit(rng.normal(size=(40, 2)), np.arange(40) % 2)
    shown = capsys.readouterr().err
    if is_terminal and not wait:
        assert "Sampling: 50%" in shown
        assert "\n" not in shown
        assert shown.split("\r")[-2].isspace()
    else:
        assert shown == ""


def test_a_run_that_takes_too_long_gives_up_and_names_the_cause(rng, monkeypatch):
    monkeypatch.setattr(chains, "PATIENCE", 0)
    _, found = chains.run_chains(
        lambda count, _: rng.normal(size=(4, count, 1)).cumsum(axis=1),
        lambda draws: (draws, ["group_correlation[g, a, b]"]),
        None,
    )
    assert "after 500 steps each" in found.problems[0]
    assert "write || in place of |" in found.problems[0]
