"""Auto's file, and its time to predict, beside CatBoost's. It needs `pip install catboost`.

python benchmarks/auto_light.py
"""

import tempfile
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
from auto_designs import churn
from catboost import CatBoostClassifier
from common import best_seconds, print_header, print_row

import credibly as cr

ROWS, TEST_ROWS = 3000, 20_000


def figures(model, save, X, y):
    with tempfile.TemporaryDirectory() as folder:
        save(path := str(Path(folder, "model")))
        size = Path(path).stat().st_size
    one, many = (best_seconds(lambda k=k: model.predict_proba(X[:k]), 30) for k in (1, 2000))
    score = np.log(model.predict_proba(X)[np.arange(len(y)), y * 1]).mean()
    return f"{size / 1e6:.2f}", f"{1000 * one:.2f}", f"{1000 * many:.1f}", f"{score:.4f}"


def main():
    X, y = churn(np.random.default_rng(0), ROWS + TEST_ROWS)
    train, test = (X[:ROWS], y[:ROWS]), (X[ROWS:], y[ROWS:])
    print_header(["Model", "MB", "One row (ms)", "2,000 rows (ms)", "Log score"])
    texts = list(X.select_dtypes(exclude="number"))
    peer = CatBoostClassifier(cat_features=texts, verbose=False, allow_writing_files=False)
    print_row(["CatBoost", *figures(peer.fit(*train), peer.save_model, *test)])
    model = cr.AutoClassifier(random_state=0).fit(*train)
    print_row(["Auto", *figures(model, model.save, *test)])
    with patch("credibly.auto.spec.lightened", lambda fit, _: fit):
        whole = cr.AutoClassifier(random_state=0).fit(*train)
    print_row(["Auto with all its draws", *figures(whole, whole.save, *test)])
    print(model.weights_)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main()
