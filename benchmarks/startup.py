"""Whole commands against the time that Python takes to import scikit-learn and pandas."""

import subprocess
import sys

from common import best_seconds, print_header, print_row, reference_data


def seconds(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return best_seconds(lambda: subprocess.run(command, check=True, capture_output=True), 4)


def main():
    table = reference_data() / "uci" / "concrete.csv"
    imports = seconds("-c", "import sklearn.linear_model, pandas")
    print_header(["Command", "Seconds", "Ratio"])
    for name, taken in {
        "`import sklearn.linear_model, pandas`": imports,
        "`credibly fit --model linear` on concrete": seconds(
            "-m", "credibly", "fit", table, "--target", "strength", "--model", "linear"
        ),
        "`credibly --help`": seconds("-m", "credibly", "--help"),
    }.items():
        print_row([name, f"{taken:.2f}", f"{taken / imports:.2f}"])


if __name__ == "__main__":
    main()
