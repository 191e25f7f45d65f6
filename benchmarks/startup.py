"""Whole commands against the time that Python takes to import pandas and SciPy."""

import subprocess
import sys
import tempfile
from pathlib import Path

from common import best_seconds, print_header, print_row, reference_data


def seconds(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return best_seconds(lambda: subprocess.run(command, check=True, capture_output=True), 7)


def main():
    table = reference_data() / "uci" / "concrete.csv"
    imports = "import pandas, scipy.linalg, scipy.sparse, scipy.special"
    commands = {f"`{imports}`": ("-c", imports), "`credibly --help`": ("-m", "credibly", "--help")}
    with tempfile.TemporaryDirectory() as folder:
        few = Path(folder, "few.csv")
        few.write_text("".join(table.read_text().splitlines(True)[:4]))
        fit = "-m", "credibly", "fit", table, "--target", "strength", "--model"
        for model in ("linear", "auto"):
            path = Path(folder, model)
            subprocess.run(
                [sys.executable, *fit, model, "--out", path], capture_output=True, check=True
            )
            commands[f"`credibly predict`, 3 rows, {model}"] = (
                "-m",
                "credibly",
                "predict",
                path,
                few,
            )
        commands["`credibly fit --model linear` on concrete"] = *fit, "linear"
        taken = {name: seconds(*command) for name, command in commands.items()}
    print_header(["Command", "Seconds", "Ratio"])
    for name, own in taken.items():
        print_row([name, f"{own:.2f}", f"{own / taken[f'`{imports}`']:.2f}"])


if __name__ == "__main__":
    main()
