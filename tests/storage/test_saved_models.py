"""Every release must open the files in tests/saved_models, and predict what they predicted.

Running this file adds any that are missing for the present format. It never replaces one.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import is_classifier

import credibly as cr
from credibly.cli.main import run
from credibly.storage.model_file import VERSION

FOLDER = Path(__file__).parent.parent / "saved_models"
FILES = sorted(FOLDER.glob("*.credibly"))
NEW_ROWS = FOLDER / "new_rows.csv"

pytestmark = pytest.mark.filterwarnings("ignore::credibly.FitWarning")


def answers(model):
    X = pd.read_csv(NEW_ROWS, parse_dates=["day"])[model.feature_names_in_]
    if is_classifier(model):
        predicted = model.predict_proba(X)
    else:
        predicted = np.column_stack([*model.predict(X, return_std=True), model.predict_interval(X)])
    return {"predicted": predicted.tolist(), "means": model.summary()["mean"].tolist()}


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_it_opens_and_predicts_as_it_did(path, capsys):
    expected = json.loads(path.with_suffix(".json").read_text())
    for name, values in answers(cr.load(path)).items():
        np.testing.assert_allclose(values, expected[name], rtol=1e-5, atol=1e-8)
    assert run(["show", str(path)]) == run(["predict", str(path), str(NEW_ROWS)]) == 0


def test_there_is_a_file_of_each_kind():
    kinds = {name for name in cr.__all__ if name.endswith(("Regressor", "Classifier"))}
    assert {type(cr.load(path)).__name__ for path in FILES} == kinds


@pytest.mark.parametrize("name", ["v1-exact", "v1-grouped-counts"])
def test_an_old_model_can_still_be_updated(name):
    model, X = cr.load(FOLDER / f"{name}.credibly"), pd.read_csv(NEW_ROWS, parse_dates=["day"])
    before = model.predict(X).mean()
    assert model.partial_fit(X, np.full(len(X), 30)).predict(X).mean() > before


def examples():
    rng, rows = np.random.default_rng(0), 60
    X = pd.DataFrame(
        {
            "size": np.where(np.arange(rows) % 9 == 0, np.nan, rng.normal(size=rows)),
            "city": rng.choice(["Bern", "Oslo", "Rome"], rows),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D"),
            "years": rng.uniform(1, 2, rows),
        }
    )
    y = (X["size"].fillna(0) + (X["city"] == "Oslo") + 0.5 * rng.normal(size=rows)).rename("y")
    grade, counts = pd.cut(y, [-9, 0, 1, 9], labels=["a", "b", "c"]), np.exp(y) // 1
    short = {"chains": 2, "draws": 10, "random_state": 0}
    tiny = {"hidden": 3, "warmup": 300, **short}
    regressor, classifier = cr.LinearRegressor, cr.LinearClassifier
    return (
        X,
        y,
        {
            "exact": (regressor(basis=cr.Spline(2)), y),
            "polynomial": (
                regressor(basis=cr.Polynomial(2), prior=cr.NormalInverseGamma(0, 1, 2, 2)),
                y,
            ),
            "rbf": (regressor(basis=cr.RBF(3), prior=cr.Normal(0, 1), noise=cr.HalfNormal(1)), y),
            "relu": (regressor(basis=cr.ReLU(2), prior=cr.Flat(), noise=cr.HalfCauchy(1)), y),
            "bounded": (
                regressor(prior=cr.Uniform(-5, 5), noise=cr.InverseGamma(2, 1), **short),
                y,
            ),
            "horseshoe": (regressor(prior=cr.Horseshoe(), family="student_t", **short), y),
            "grouped-counts": (
                regressor(family="negative_binomial", group_by="city", exposure="years", **short),
                counts,
            ),
            "softmax": (classifier(prior=cr.Hierarchical(), method="laplace", **short), grade),
            "logistic-mode": (classifier(prior=cr.ARD(), method="map"), y > 0),
            "network": (cr.NetworkRegressor(**tiny), np.exp(y)),
            "network-mode": (cr.NetworkRegressor(method="map", **tiny), y),
            "network-classes": (cr.NetworkClassifier(prior=cr.Horseshoe(), **tiny), grade),
            "network-laplace": (cr.NetworkClassifier(method="laplace", **tiny), y > 0),
            "auto": (
                cr.AutoRegressor(
                    candidates={"a": regressor(), "b": cr.NetworkRegressor(**tiny)}, random_state=0
                ),
                y,
            ),
            "auto-classes": (
                cr.AutoClassifier(candidates={"a": classifier(**short)}, random_state=0),
                grade,
            ),
        },
    )


def add_missing_files(scratch):
    X, y, models = examples()
    FOLDER.mkdir(exist_ok=True)
    if not NEW_ROWS.exists():
        X[:4].assign(city=["Bern", "Oslo", "Lima", None]).to_csv(NEW_ROWS, index=False)
    X.assign(y=y).to_csv(scratch / "table.csv", index=False)
    for name in [*models, "command-line"]:
        path = FOLDER / f"v{VERSION}-{name}.credibly"
        if path.exists():
            continue
        if name in models:
            models[name][0].fit(X, models[name][1]).save(path)
        else:
            run(["fit", f"{scratch}/table.csv", "--target=y", "--model=linear", f"--out={path}"])
        path.with_suffix(".json").write_text(json.dumps(answers(cr.load(path))) + "\n")


if __name__ == "__main__":
    import tempfile

    warnings.simplefilter("ignore", cr.FitWarning)
    with tempfile.TemporaryDirectory() as folder:
        add_missing_files(Path(folder))
