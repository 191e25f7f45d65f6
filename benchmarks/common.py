"""What the benchmarks share: the reference tables, scores and Markdown output."""

import json
import os
import timeit
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd


def reference_data() -> Path:
    folder = os.environ.get("CREDIBLY_REFERENCE_DATA")
    if not folder or not Path(folder).is_dir():
        raise SystemExit("Set CREDIBLY_REFERENCE_DATA to the folder of reference tables.")
    return Path(folder)


def uci_splits(name: str) -> Iterator[tuple[pd.DataFrame, pd.Series, pd.DataFrame, pd.Series]]:
    """Training inputs and target, then test inputs and target, of each standard split."""
    folder = reference_data() / "uci"
    table = pd.read_csv(folder / f"{name}.csv")
    for rows in json.loads((folder / f"{name}.splits.json").read_text()):
        train, test = table.drop(index=rows), table.iloc[rows]
        yield train.iloc[:, :-1], train.iloc[:, -1], test.iloc[:, :-1], test.iloc[:, -1]


def regression_scores(predictive: Any, y: np.ndarray, draws: int = 2000) -> dict[str, float]:
    """Mean log density, RMSE, CRPS (E|Y − y| − E|Y − Y'|/2, from draws) and 90% coverage."""
    sample = np.sort(predictive.rvs(draws, random_state=0), axis=0)
    half_spread = (2 * np.arange(draws) - draws + 1) @ sample / (draws * (draws - 1))
    return {
        "log-likelihood": predictive.logpdf(y).mean(),
        "RMSE": np.sqrt(np.mean((predictive.mean() - y) ** 2)),
        "CRPS": np.mean(np.abs(sample - y).mean(axis=0) - half_spread),
        "90% coverage": np.mean(np.abs(predictive.cdf(y) - 0.5) <= 0.45),
    }


def best_seconds(action: Callable[[], Any], repeats: int = 3) -> float:
    return min(timeit.repeat(action, number=1, repeat=repeats))


def print_header(names: Sequence[str]) -> None:
    print_row(names)
    print_row(["---"] * len(names))


def print_row(cells: Iterable[Any]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
