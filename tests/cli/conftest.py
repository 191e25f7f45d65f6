from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from credibly.cli.main import run


@pytest.fixture
def credibly(capsys, monkeypatch, tmp_path):
    """Runs a command in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments, status=0):
        found = run([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert found == status, err
        return SimpleNamespace(out=out, err=err)

    return command


@pytest.fixture
def houses(tmp_path):
    rng, rows = np.random.default_rng(0), 200
    table = pd.DataFrame(
        {
            "house_id": np.arange(rows) + 100,
            "area": rng.uniform(40, 160, rows).round(1),
            "town": rng.choice(["Bern", "Oslo", "Rome"], rows, p=[0.5, 0.3, 0.2]),
            "built": pd.Timestamp("1990-01-01") + pd.to_timedelta(rng.integers(0, 9000, rows), "D"),
        }
    )
    table["price"] = (3 * table.area + 50 * (table.town == "Oslo") + rng.normal(0, 20, rows)).round(
        1
    )
    table.to_csv(tmp_path / "houses.csv", index=False)
    return table
