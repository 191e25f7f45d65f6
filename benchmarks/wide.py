"""Held-out log scores on the wide tables, against cross-validated lasso or L1 logistic regression.

python benchmarks/wide.py [--draws N] [TABLE …]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from common import print_header, print_row, reference_data
from scipy import stats
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LassoCV, LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import credibly as cr


def by_lasso(X, y, new, truth):
    """With a Gaussian of the spread of its held-out residuals."""
    inner = KFold(5, shuffle=True, random_state=0)
    model = make_pipeline(StandardScaler(), LassoCV(cv=inner, eps=0.01)).fit(X, y)
    spread = np.sqrt(model[-1].mse_path_.mean(axis=1).min())
    return stats.norm(model.predict(new), spread).logpdf(truth)


def by_l1_logistic(X, y, new, truth):
    lasso = LogisticRegression(l1_ratio=1, solver="liblinear", random_state=0)
    search = GridSearchCV(lasso, {"C": np.logspace(-2, 3, 11)}, scoring="neg_log_loss")
    chances = make_pipeline(StandardScaler(), search).fit(X, y).predict_proba(new)
    return np.log(chances[np.arange(len(truth)), truth.astype(int)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["eyedata", "riboflavin", "ovarian"])
    parser.add_argument(
        "--draws", type=int, default=250, help="a score needs fewer than R-hat does"
    )
    given = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    warnings.simplefilter("ignore", cr.FitWarning)
    print_header(["Table", "Lasso", "`Horseshoe()`", "Gain", "Default prior", "Gain"])
    for name in given.tables:
        values = pd.read_csv(reference_data() / f"wide/{name}.csv").to_numpy()
        X, y, classes = values[:, :-1], values[:, -1], name == "ovarian"
        folds = (StratifiedKFold if classes else KFold)(5, shuffle=True, random_state=0)
        linear, scores = (
            cr.LinearClassifier if classes else cr.LinearRegressor,
            np.empty((3, len(y))),
        )
        models = [linear(prior=cr.Horseshoe(), draws=given.draws), linear()]
        for train, test in folds.split(X, y):
            peer = by_l1_logistic if classes else by_lasso
            scores[0, test] = peer(X[train], y[train], X[test], y[test])
            for row, model in enumerate(models, 1):
                model.set_params(random_state=0).fit(X[train], y[train])
                scores[row, test] = model.predict_dist(X[test]).logpdf(y[test])
        cells = [f"{name}, {len(y)} × {X.shape[1]:,}", f"{scores[0].mean():.3f}"]
        for own in scores[1:]:
            gain = own - scores[0]
            cells += [f"{own.mean():.3f}", f"{gain.mean():+.3f} ± {stats.sem(gain):.3f}"]
        print_row(cells)


if __name__ == "__main__":
    main()
