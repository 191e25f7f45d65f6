"""Cross-validated log loss of the default network and four scikit-learn classifiers.

    python benchmarks/network_classes.py [SET ...] [--only network|peers]

Five shuffled, stratified folds. The network takes each table as it is read. The peers have
scikit-learn's defaults, after imputation, scaling and one-hot encoding; the iteration limits of
logistic regression and the MLP are raised, and the MLP is scored with and without early stopping.
"""

import argparse
import warnings
from typing import Any

import numpy as np
import pandas as pd
from common import print_header, print_row, reference_data
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import credibly as cr


def peer(model: Any) -> Any:
    numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
    levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False, max_categories=50)
    columns = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")), remainder=levels
    )
    return make_pipeline(columns, model)


PEERS = {
    "logistic": [peer(LogisticRegression(max_iter=2000))],
    "forest": [peer(RandomForestClassifier(random_state=0))],
    "boosting": [peer(HistGradientBoostingClassifier(random_state=0))],
    "MLP": [
        peer(MLPClassifier(max_iter=500, early_stopping=True, random_state=0)),
        peer(MLPClassifier(random_state=0)),
    ],
}


def loss(model: Any, X: pd.DataFrame, y: pd.Series) -> float:
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        return log_loss(y, cross_val_predict(model, X, y, cv=folds, method="predict_proba"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="*", help="default: all")
    parser.add_argument("--only", choices=["network", "peers"])
    parser.add_argument("--jobs", type=int, default=-1, help="the network's cores; default: all")
    arguments = parser.parse_args()
    folder = reference_data() / "classification"
    network = {"network": [cr.NetworkClassifier(random_state=0, n_jobs=arguments.jobs)]}
    models = {"network": network, "peers": PEERS, None: network | PEERS}[arguments.only]
    print_header(["set", "rows", *models])
    for name in arguments.sets or sorted(path.stem for path in folder.glob("*.csv")):
        table = cr.read_table(folder / f"{name}.csv")
        X, y = table.iloc[:, :-1], np.asarray(table.iloc[:, -1].astype(str))
        losses = (min(loss(model, X, y) for model in variants) for variants in models.values())
        print_row([name, f"{len(y):,}", *(f"{value:.3f}" for value in losses)])


if __name__ == "__main__":
    main()
