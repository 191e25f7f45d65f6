import json

import numpy as np
import pandas as pd
import pytest

import credibly as cr


@pytest.fixture
def small_batches(monkeypatch):
    def shrink():
        monkeypatch.setattr("credibly.workflow.streaming.STREAMED_BYTES", 0)
        monkeypatch.setattr("credibly.tables.reading.reader.BLOCK_BYTES", 2**16)
        monkeypatch.setattr("credibly.batches.census.SAMPLE_ROWS", 1000)

    return shrink


@pytest.fixture
def rows(rng):
    size = 12_000
    table = pd.DataFrame(
        {
            "x": np.where(np.arange(size) % 5000 == 4999, np.nan, rng.normal(size=size)),
            "city": np.sort(rng.choice(["Bern", "Lima", "Oslo"], size)),
            "w": rng.integers(0, 3, size),
        }
    )
    signal = table["x"].fillna(0) + (table["city"] == "Oslo")
    return table.assign(y=(signal + rng.normal(size=size)).where(table.index % 1000 > 0))


def saved(rows, kind, folder):
    if kind == "folder":
        (folder / kind).mkdir()
        for k in range(3):
            rows[4000 * k :][:4000].to_parquet(folder / kind / f"{k}.parquet")
    else:
        rows.to_csv(folder / kind, index=False) if kind == "csv" else rows.to_parquet(folder / kind)
    return kind


@pytest.mark.parametrize("kind", ["csv", "parquet", "folder"])
def test_streaming_gives_the_in_memory_result(credibly, small_batches, rows, kind, tmp_path):
    fit = (
        "fit",
        saved(rows, kind, tmp_path),
        "--target",
        "y",
        "--model",
        "linear",
        "--weight",
        "w",
    )
    assert "in batches" not in credibly(*fit, "--out", "whole").err
    whole = credibly("predict", "whole", kind).out
    small_batches()
    result = credibly(*fit, "--out", "streamed", "--report", "r.html")
    found, expected = cr.load("streamed"), cr.load("whole")

    assert "in batches" in result.err
    assert "12 rows without a value" in result.err
    assert "from a sample of 1,000" in result.out
    pd.testing.assert_frame_equal(found.summary(), expected.summary(), rtol=1e-8)
    assert found.log_evidence_ == pytest.approx(expected.log_evidence_, rel=1e-10)
    assert (
        len(credibly("predict", "streamed", kind).out.splitlines()) == whole.count("\n") == 12_001
    )


def test_sorted_classes_stream_by_laplace_and_say_so(credibly, small_batches, rows):
    rows = rows.dropna(subset="y").assign(y=lambda t: (t["y"] > 0).astype(int)).sort_values("y")
    rows.to_csv("rows.csv", index=False)
    small_batches()
    found = json.loads(
        credibly(
            "fit", "rows.csv", "--target", "y", "--model", "linear", "--out", "m", "--json"
        ).out
    )
    expected = cr.LinearClassifier(method="laplace").fit(rows.drop(columns="y"), rows["y"])

    assert (found["task"], found["method"]) == ("classification", "laplace")
    assert any("Newton" in note and "Laplace" in note for note in found["notes"])
    np.testing.assert_allclose(cr.load("m").coef_, expected.coef_, atol=1e-8)


@pytest.mark.parametrize("in_chunks", [False, True])
def test_the_training_file_is_no_update(in_chunks, credibly, rows, small_batches, tmp_path):
    cr.LinearRegressor().fit(rows.dropna()[["x", "city"]], rows.dropna()["y"]).save("m")
    rows.dropna()[::-1].to_csv("again.csv", index=False)
    before = (tmp_path / "m").read_bytes()
    if in_chunks:
        small_batches()
    assert "already learnt" in credibly("update", "m", "again.csv", status=2).err
    assert (tmp_path / "m").read_bytes() == before
