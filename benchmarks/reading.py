"""Time `read_table` on clean CSV files against PyArrow's reader alone.

    python benchmarks/reading.py [--megabytes 500] [--repeats 3]

The readers take turns on the same file, and each one's best time counts. PyArrow's time is that of
`pyarrow.csv.read_csv` to an Arrow table; ours includes the conversion to pandas.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv

from credibly.tables.reading import read_table
from credibly.tables.writing import table_writer

ROWS = 100_000


def numbers(rng: np.random.Generator) -> pd.DataFrame:
    return pd.DataFrame({f"x{i}": rng.normal(size=ROWS).round(6) for i in range(20)})


def mixed(rng: np.random.Generator) -> pd.DataFrame:
    """Twelve columns of numbers, some with gaps; an identifier, two categories and a time."""
    frame = pd.DataFrame({f"x{i}": rng.normal(50, 20, ROWS).round(4) for i in range(9)})
    frame.loc[rng.random(ROWS) < 0.05, ["x0", "x1"]] = np.nan
    return frame.assign(
        **{f"count{i}": rng.poisson(10**i, ROWS) for i in range(3)},
        order=[f"A{number:09d}" for number in rng.permutation(ROWS)],
        city=rng.choice(["Oslo", "Bergen", "São Paulo", "Washington, DC"], ROWS),
        paid=rng.choice(["yes", "no"], ROWS),
        time=pd.to_datetime(rng.integers(1.5e9, 1.7e9, ROWS), unit="s"),
    )


def write(path: Path, frame: pd.DataFrame, megabytes: int) -> None:
    with table_writer(path) as writer:
        writer.write(frame)
    rows = path.read_bytes().partition(b"\n")[2]
    with path.open("ab") as file:
        while file.tell() < megabytes * 1e6:
            file.write(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print(f"PyArrow {pyarrow.__version__}, {os.cpu_count()} cores\n")
    print("| Table | MB | Rows × columns | PyArrow (s) | `read_table` (s) | Ratio |")
    print("|---|---|---|---|---|---|")
    for make in (numbers, mixed):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "table.csv")
            write(path, make(np.random.default_rng(0)), arguments.megabytes)
            best = dict.fromkeys((pyarrow.csv.read_csv, read_table), np.inf)
            for _ in range(arguments.repeats):
                for reader in best:
                    start = time.perf_counter()
                    rows, columns = reader(path).shape
                    best[reader] = min(best[reader], time.perf_counter() - start)
            theirs, ours = best.values()
            print(
                f"| {make.__name__} | {path.stat().st_size / 1e6:.0f} | {rows:,} × {columns} "
                f"| {theirs:.2f} | {ours:.2f} | {ours / theirs:.2f} |"
            )


if __name__ == "__main__":
    main()
