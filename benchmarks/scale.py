"""Stream a Parquet table that is larger than the memory it may take.

    python benchmarks/scale.py [--rows 20000000] [--folder DIR]

Each figure is of a whole `credibly` process: its wall time, and its peak resident memory.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import print_header, print_row

COLUMNS, GROUP_ROWS = 20, 1_000_000


def write(path, rows):
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng, names = np.random.default_rng(0), [*(f"x{j}" for j in range(COLUMNS)), "y", "positive"]
    weights, writer = rng.normal(size=COLUMNS) / 4, None
    for start in range(0, rows, GROUP_ROWS):
        X = rng.standard_normal((COLUMNS, min(GROUP_ROWS, rows - start)))
        y = weights @ X + rng.logistic(size=X.shape[1])
        table = pa.table([*X, y, (y > 0).astype(int)], names)
        writer = writer or pq.ParquetWriter(path, table.schema, use_dictionary=False)
        writer.write_table(table)
    writer.close()


def measured(*arguments):
    start, quiet = time.perf_counter(), subprocess.DEVNULL
    command = [sys.executable, "-m", "credibly", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"Failed: {' '.join(command)}")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--folder", help="where to put the tables, which take 180 bytes a row")
    parser.add_argument("--write", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.write:
        return write(arguments.write, arguments.rows)
    print_header(["Command", "Rows", "Seconds", "Peak memory (MB)"])
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        table, model, out = (Path(folder, name) for name in ("t.parquet", "m", "p.parquet"))
        fit = ["fit", table, "--model", "linear", "--out", model]
        regress = [*fit, "--target", "y", "--drop", "positive"]
        for rows in (1000, arguments.rows // 10, arguments.rows):
            # In a process of its own, since a child starts with its parent's peak memory.
            subprocess.run(
                [sys.executable, __file__, f"--rows={rows}", f"--write={table}"], check=True
            )
            commands = {"`fit`, regression": regress}
            if rows == arguments.rows // 10:
                more = Path(folder, "more.parquet")  # a model refuses the rows that it has learnt
                subprocess.run(
                    [sys.executable, __file__, f"--rows={rows - 1}", f"--write={more}"], check=True
                )
                commands |= {
                    "`update`": ["update", model, more],
                    "`predict`": ["predict", model, table, "--out", out],
                    "`fit`, two classes": [*fit, "--target", "positive", "--drop", "y"],
                }
            for name, command in commands.items():
                seconds, peak = measured(*command)
                print_row([name, f"{rows:,}", f"{seconds:.1f}", f"{peak:.0f}"])


if __name__ == "__main__":
    main()
