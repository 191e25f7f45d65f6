"""Kills, full disks and races, on real processes."""

import os
import signal
import subprocess
import sys

import pandas as pd
import pytest

import credibly as cr

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")

FIT = ["fit", "houses.csv", "--target", "price", "--model", "linear", "--out", "m"]
WRITERS = [FIT, ["update", "m", "more.csv"], ["predict", "m", "houses.csv", "--out", "p.csv"]]
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
KILL = "import os; os.fsync = lambda _: os.kill(os.getpid(), 9)"


def started(arguments, prelude="pass"):
    script = f"{prelude}; from credibly.cli.main import main; main()"
    command = [sys.executable, "-B", "-c", script, *arguments]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize("arguments", WRITERS, ids=lambda arguments: arguments[0])
@pytest.mark.parametrize("fault", [FULL_DISK, KILL], ids=["full disk", "kill"])
def test_a_failed_write_leaves_the_earlier_file(credibly, houses, tmp_path, arguments, fault):
    credibly(*FIT, "--drop", "built")
    houses.assign(price=houses["price"] + 1).to_csv("more.csv", index=False)
    (tmp_path / "p.csv").write_text("earlier")
    before = {name: (tmp_path / name).read_bytes() for name in ("m", "p.csv")}
    with started(arguments, fault) as process:
        message = process.stderr.read()

    assert process.returncode == (2 if fault == FULL_DISK else -signal.SIGKILL), message
    assert {name: (tmp_path / name).read_bytes() for name in before} == before
    assert "Traceback" not in message
    credibly(*arguments)  # no stale lock or leftover stands in the way


def test_two_updates_at_once_both_count(credibly, houses):
    credibly(*FIT)
    slow_disk = "import os, time; os.fsync = lambda _: time.sleep(1.5)"
    later = {f"{step}.csv": houses.assign(price=houses["price"] + step) for step in (1, 2)}
    for name, table in later.items():
        table.to_csv(name, index=False)
    for process in [started(["update", "m", name], slow_disk) for name in later]:
        assert (process.communicate()[1].count("Saved"), process.returncode) == (1, 0)
    thrice = pd.concat([houses, *later.values()])
    expected = cr.LinearRegressor().fit(thrice[["area", "town", "built"]], thrice["price"])
    assert cr.load("m").log_evidence_ == pytest.approx(expected.log_evidence_)


def test_a_bad_late_row_leaves_earlier_predictions(credibly, houses, tmp_path, monkeypatch):
    credibly(*FIT)
    monkeypatch.setattr("credibly.tables.reading.reader.BLOCK_BYTES", 2**16)
    long = pd.concat([houses] * 100, ignore_index=True)
    long.assign(area=long.area.where(long.index < 19_999, float("inf"))).to_csv(
        "long.csv", index=False
    )
    (tmp_path / "p.csv").write_text("earlier")

    assert "row 20000" in credibly("predict", "m", "long.csv", "--out", "p.csv", status=2).err
    assert (tmp_path / "p.csv").read_text() == "earlier"
