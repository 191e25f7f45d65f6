"""The docs' code and the examples run, and print what the docs say that they print."""

import re
import runpy
import shlex
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import credibly as cr
from credibly.cli.main import run

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# A block of code, and the block of text that may follow it at once.
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.M | re.S)
NUMBER = re.compile(r"-?\d+\.?\d*")

pytestmark = pytest.mark.filterwarnings("error::credibly.FitWarning")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(monkeypatch, tmp_path):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


@pytest.mark.parametrize(
    "page", [p for p in PAGES if BLOCK.search(p.read_text("utf-8"))], ids=lambda page: page.name
)
def test_page(page, capsys):
    names = {}
    for language, code, shown in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
        else:
            for line in re.findall("^credibly (.*)", code, re.M):
                assert run(shlex.split(line)) == 0, capsys.readouterr().err
        printed = capsys.readouterr().out
        if shown and "random_state" in code:  # draws differ from one processor to another
            assert NUMBER.sub("#", printed).split() == NUMBER.sub("#", shown).split()
            assert numbers(printed) == pytest.approx(numbers(shown), rel=0.15)
        else:
            assert not shown or printed.split() == shown.split()


def test_the_readme_s_commands_run_on_such_tables_as_it_names(rng, capsys):
    table = pd.DataFrame({"site": np.arange(120) // 10, "drug": np.arange(120) % 2})
    table["age"], amount = rng.normal(50, 10, 120), rng.lognormal(table["drug"] / 2)
    tables = {
        "trial": table.assign(score=rng.normal(table["drug"] + table["site"] % 3)),
        "survey": table.assign(rating=rng.choice(["low", "mid", "high"], 120)),
        "study": table.assign(
            months=amount.clip(max=3), relapsed=np.where(amount < 3, "yes", "no")
        ),
        "assay": table.assign(dose=amount.clip(0.5), side=np.where(amount < 0.5, "left", "none")),
        "houses": table[:30].assign(price=rng.normal(table["age"][:30])),
        "new_houses": table[30:],
        "sales": pd.DataFrame(
            {"month": pd.date_range("2020", periods=40, freq="MS"), "sold": rng.poisson(50, 40)}
        ),
    }
    for name, own in tables.items():
        own.to_csv(f"{name}.csv", index=False)
    text = PAGES[0].read_text("utf-8")
    for line in re.findall("^credibly (.*)", text, re.M):
        assert run(shlex.split(line, comments=True)) == 0, capsys.readouterr().err
    exec(re.search(r"```py\n(.*?)```", text, re.S)[1], {"cr": cr})
    assert cr.load("m.credibly").classes_.tolist() == ["low", "mid", "high"]


def test_every_page_can_be_found_from_the_menu():
    menu = re.findall(r"- (\S+\.md)$", (ROOT / "mkdocs.yml").read_text("utf-8"), re.M)
    assert sorted(ROOT / "docs" / name for name in menu) == PAGES[1:]


def numbers(text):
    return [float(number) for number in NUMBER.findall(text)]


@pytest.mark.parametrize(
    ("name", "lesson"),
    [
        ("coin_and_ab_test", r"better with probability 0\.96"),
        ("lines_tightening", r"After 30 points, the slope is 0\.[456]\d ± 0\.0"),
        ("line_or_parabola", r"says 0\.50(.|\n)* 0\.0[23] to 0\.4[78](.|\n)* 6\.1 to 1"),
        (
            "four_sign_points",
            r"linear: .*0\.5 0\.5 0\.5 0\.5.\ntwo ReLU.*0\.9\d 0\.9\d 0\. +0\. +.\nno .*0\.5 0\.5",
        ),
        # No doubt at the mode, and 0.1 or more otherwise.
        ("weight_decay_is_a_prior", r"map: .* 0\.00\.(\n(laplace|mcmc): .* ± (0\.)?[1-9].*){2}"),
        ("trial_at_many_sites", r"Varying slopes: [01]\.\d to 4\.\d.\n.* 2\.7 alone, and by [12]"),
        ("time_to_relapse", r"relapse: 0\.[67]\d .*\nCensored: .*\(0\.2\d to 0\.4[2-9]"),
        ("revenue_test", r"C is best with probability (0\.9|1\.0)"),
        ("difference_in_differences", r"By state: [12]\.\d \([01]\.\d to [23]\.\d\)"),
        ("readme_picture", r"high vs placebo +[2-5]\.\d(.|\n)* hold (8[6-9]|9[0-4])% of new"),
        ("when_to_refer", r"likelier: 1\.\d\d a patient.*\nLeast expected cost: 0\.[67]"),
        pytest.param(
            "five_signals",
            r"horseshoe: .*\['x50', 'x100', 'x150', 'x200', 'x250'\]",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_example(name, lesson, capsys, monkeypatch):
    monkeypatch.setattr(pyplot, "show", lambda: pyplot.savefig("plot.png"))
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    assert re.search(lesson, capsys.readouterr().out)
    assert Path("plot.png").exists()
