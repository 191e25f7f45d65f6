"""Control characters in users' text are spelt out wherever a terminal may show them."""

import os
import sys

import numpy as np
import pandas as pd
import pytest

import credibly as cr
from credibly.cli.main import run

TITLE = "\x1b]0;title\x07"


@pytest.fixture
def table(rng):
    x = rng.normal(size=120)
    table = pd.DataFrame({f"x{TITLE}": x, "g": [f"a{TITLE}", "b\x9b2J", "c"] * 40})
    return table.assign(y=3 * x**2 + rng.normal(size=120), kind=[f"u{TITLE}", "v"] * 60)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no pseudo-terminals")
def test_predictions_are_escaped_on_a_terminal_and_whole_in_a_file(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cr.fit("kind ~ y", table, method="laplace", random_state=0).save("m")
    table[:2].to_csv("t.csv", index=False)
    command = ["predict", "m", "t.csv", "--keep=g"]
    reader, terminal = os.openpty()
    with open(terminal, "w") as screen, open(reader, "rb", 0) as shown:
        monkeypatch.setattr(sys, "stdout", screen)
        for out in ([], [f"--out={os.ttyname(terminal)}"]):
            assert run([*command, *out]) == 0
            text = shown.read(4000).decode()
            assert r"p_u\x1b]0;title\x07" in text
            assert not {"\x1b", "\x07", "\x9b"} & set(text)
        assert run([*command, "--out=p.csv"]) == 0
    assert pd.read_csv("p.csv")["g"].tolist() == table["g"][:2].tolist()


def test_so_is_what_python_prints(table):
    model = cr.fit("y ~ . + (1 | g)", table, method="laplace", random_state=0)
    with pytest.warns(cr.EffectWarning) as warned:
        summary = model.summary()
    with pytest.raises(cr.DataError) as refused:
        cr.fit(f"y ~ log(`x{TITLE}`)", table)
    tables = cr.effects(model, table), model.group_effects(), cr.explain(model, table, 0)
    for printed in (summary, model, warned[0].message, refused.value, *tables, model.shortlist()):
        assert not {"\x1b", "\x07", "\x9b"} & set(str(printed))
    assert np.isfinite(summary.loc[f"x{TITLE}", "mean"])
