"""The program as a process: what it imports, and how it ends."""

import os
import select
import signal
import subprocess
import sys

import pytest

PROGRAM = [sys.executable, "-m", "credibly"]
FIT = ["fit", "houses.csv", "--target", "price"]


def imported(arguments, folder):
    command = [sys.executable, "-X", "importtime", *PROGRAM[1:], *arguments]
    log = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr
    return {line.rpartition("|")[2].strip() for line in log.splitlines()}


def test_help_imports_nothing_heavy(tmp_path):
    modules = imported(["--help"], tmp_path)
    assert "typer" in modules
    assert not {"numpy", "pandas", "sklearn", "jax"} & modules


def test_a_linear_fit_never_imports_jax(tmp_path, houses):
    modules = imported([*FIT, "--model", "linear"], tmp_path)
    assert "sklearn" in modules
    assert not {"jax", "matplotlib"} & modules


def test_predict_imports_nothing_slow(tmp_path, houses, credibly):
    credibly(*FIT, "--model", "linear", "--out", "m")
    modules = imported(["predict", "m", FIT[1]], tmp_path)
    assert "pandas" in modules
    assert not {"sklearn", "joblib", "scipy.stats", "scipy.optimize"} & modules


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_progress_shows_on_a_terminal_and_ctrl_c_stops_it(tmp_path, houses):
    (tmp_path / "m").write_text("the earlier model")
    screen, terminal = os.openpty()
    process = subprocess.Popen(
        [*PROGRAM, *FIT, "--model", "network", "--out", "m"],
        cwd=tmp_path,
        stdout=subprocess.DEVNULL,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm", "XDG_CACHE_HOME": str(tmp_path / "cache")},
    )
    shown = b""
    while b"Compiling" not in shown and b"Warming" not in shown:
        assert select.select([screen], [], [], 120)[0], shown
        shown += os.read(screen, 4096)
    process.send_signal(signal.SIGINT)

    assert process.wait(30) == 130
    while select.select([screen], [], [], 0)[0]:
        shown += os.read(screen, 4096)
    assert b"Stopped" in shown
    assert b"Traceback" not in shown
    assert (tmp_path / "m").read_text() == "the earlier model"
    os.close(screen), os.close(terminal)


def test_a_closed_pipe_is_no_traceback(tmp_path, houses, credibly):
    credibly(*FIT, "--model", "linear", "--out", "m")
    for arguments in (["predict", "m", "houses.csv"], ["show", "m"]):
        process = subprocess.Popen(
            [*PROGRAM, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)
        process.stderr.close()
