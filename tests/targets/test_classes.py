"""Which class is modelled, in which order classes are listed, and what counts as classes."""

import json

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_val_score

import credibly as cr
from credibly.cli.main import run
from credibly.tables.targets import ordered_classes

pytestmark = pytest.mark.filterwarnings("ignore::credibly.FitWarning")

PAIN = ["low", "mid", "high"]
QUICK = {"method": "laplace", "random_state": 0}


@pytest.fixture
def table(rng):
    x = rng.normal(size=240)
    latent = rng.logistic(3 * x)
    status = pd.Categorical.from_codes(1 * (latent > 0), ["control", "case"])
    pain = pd.Categorical.from_codes(np.digitize(latent, [-1.5, 1.5]), PAIN)
    return pd.DataFrame({"x": x, "status": status, "pain": pain})


def test_the_second_declared_class_is_modelled_and_named(table):
    by_formula = cr.fit("status ~ x", table, **QUICK)
    by_column = cr.LinearClassifier(**QUICK).fit(table[["x"]], table["status"])
    for model in (by_formula, by_column):
        assert model.summary().loc["x", "mean"] > 2
        assert "being 'case', rather than 'control'" in repr(model.summary())
        effect = cr.effects(model, table).iloc[0]
        assert (effect["class"], effect["mean"] > 0) == ("case", True)
        assert model.classes_.tolist() == ["case", "control"]


@pytest.mark.parametrize("target", ["status", "pain"])
def test_all_that_lines_up_with_classes_does_so(target, table, tmp_path):
    X, y = table[["x"]], table[target]
    cr.LinearClassifier(**QUICK).fit(X, y).save(tmp_path / "m")
    model, plain = cr.load(tmp_path / "m"), cr.LinearClassifier(**QUICK).fit(X, y.astype(str))
    chances = model.predict_proba(X)
    np.testing.assert_allclose(chances, plain.predict_proba(X), atol=0.02)
    np.testing.assert_allclose(model.posterior_mean_, plain.posterior_mean_, atol=0.05)
    np.testing.assert_allclose(model.posterior_cov_, plain.posterior_cov_, atol=0.02)
    np.testing.assert_allclose(model.coef_std_, plain.coef_std_, atol=0.03)
    np.testing.assert_allclose(model.predict_dist(X).mean(), chances)
    assert (model.predict(X) == model.classes_[chances.argmax(axis=1)]).all()

    logits = X.to_numpy() @ model.coef_.T + model.intercept_
    expected = chances[:, 1] if target == "status" else chances
    at_mean = expit(logits[:, 0]) if target == "status" else softmax(logits, axis=1)
    np.testing.assert_allclose(at_mean, expected, atol=0.03)
    np.testing.assert_allclose(model.sample(X, 1000, noise=False).mean(0), expected, atol=0.02)


@pytest.mark.parametrize("target", ["status", "pain"])
def test_a_networks_weights_line_up_too(target, table):
    X = table[["x"]].to_numpy()
    model = cr.NetworkClassifier(hidden=2, method="map", chains=1, random_state=0)
    model.fit(X, table[target])
    copy = model.from_weights(model.coefs_, model.intercepts_, classes=model.classes_)
    np.testing.assert_allclose(copy.predict_proba(X), model.predict_proba(X), atol=1e-3)
    assert "The model is of" in repr(model.summary())


@pytest.mark.parametrize("target", ["status", "pain"])
@pytest.mark.parametrize(
    "model",
    [
        cr.LinearClassifier(method="map"),
        pytest.param(cr.NetworkClassifier(hidden=2, **QUICK), marks=pytest.mark.slow),
        cr.AutoClassifier(candidates={"line": cr.LinearClassifier(method="map")}, cv=2),
    ],
    ids=["linear", "network", "auto"],
)
def test_scikit_learn_scores_declared_classes_rightly(model, target, table):
    X, y = table[["x"]], table[target]
    search = GridSearchCV(model, {"random_state": [0]}, scoring="neg_log_loss", cv=2).fit(X, y)
    predicted = cross_val_predict(model, X, y, method="predict_proba", cv=2)
    calibrated = CalibratedClassifierCV(model, cv=2).fit(X, y).predict_proba(X)
    losses = [-search.best_score_, log_loss(y, predicted), log_loss(y, calibrated)]
    assert max(losses) < 0.75 * np.log(y.nunique())
    for member in getattr(search.best_estimator_, "models_", {}).values():
        assert (member.classes_ == search.classes_).all()


def test_ordered_classes_score_rightly_and_keep_their_thresholds(table):
    X, y, model = (
        table[["x"]],
        table["pain"].astype(str),
        cr.LinearClassifier(ordered=PAIN, **QUICK),
    )
    assert cross_val_score(model, X, y, scoring="neg_log_loss", cv=2).mean() > -0.75
    assert model.fit(X, y).summary().index.tolist()[-3:-1] == [
        "threshold[low|mid]",
        "threshold[mid|high]",
    ]
    assert model.coef_[0, 0] > 2
    with pytest.raises(cr.DataError, match="cross_val_predict"):
        cross_val_predict(model, X, y, method="predict_proba")


def test_plots_name_the_classes_that_they_draw(table):
    X = table[["x"]].assign(z=table["x"] ** 2)
    model = cr.LinearClassifier(**QUICK).fit(X, table["status"])
    bands, surface = cr.plot.bands(model, X, "x"), cr.plot.decision_surface(model, X)
    assert [text.get_text().strip() for text in bands.get_legend().texts] == ["status = case"]
    assert [text.get_text().strip() for text in surface.get_legend().texts] == ["control", "case"]


def test_fractional_classes_are_predicted_as_they_are(table, tmp_path, capsys):
    table[["x"]].to_csv(rows := tmp_path / "t.csv", index=False)
    cr.fit("y ~ x", table.assign(y=table["status"].cat.codes - 0.5), **QUICK).save(tmp_path / "m")
    assert run(["predict", str(tmp_path / "m"), str(rows)]) == 0
    assert capsys.readouterr().out.startswith("predicted,p_-0.5,p_0.5")


def test_partial_fit_keeps_the_declared_order_beside_a_list_of_classes(table):
    model = cr.LinearClassifier(**QUICK)
    for rows in (table[:100], table[100:]):
        model.partial_fit(rows[["x"]], rows["status"], classes=["case", "control"])
    assert model.summary().loc["x", "mean"] == pytest.approx(-model.coef_[0, 0])
    assert model.summary().loc["x", "mean"] > 2


@pytest.mark.parametrize(
    "labels",
    [
        [-1, 2, 10],
        [0.5, 1.0, 1.5],
        ["2", "10", "11+"],
        ["1 star", "2 stars", "10 stars"],
        ["5-9", "10-19", "20+"],
        ["1 - poor", "2 - fair", "3 - good"],
        pd.Categorical(PAIN, PAIN),
    ],
)
def test_an_evident_order_is_taken(labels):
    column = pd.Series(labels, name="y").iloc[[1, 2, 0]]
    assert ordered_classes(column, True).tolist() == list(labels)


@pytest.mark.parametrize(
    "labels",
    [
        ["3 days", "2 weeks", "1 year"],
        ["3-day", "2-week", "1-year"],
        ["500-999", "1,000-4,999", "5,000+"],
        ["500", "1.000", "5.000"],
        ["900 ms", "2 m", "3 m"],
        ["12-2019", "01-2020", "02-2020"],
        ["S", "M", "L"],
        ["1 - poor", "2 - good", "9 - don't know"],
        pd.Categorical(PAIN, [*PAIN, "Refused"]).insert(0, "Refused"),
        pd.Categorical(PAIN),
        pd.Categorical(["mid", "low", "high"], ["mid", "low", "high"]),
    ],
)
def test_any_other_order_is_asked_for(labels):
    with pytest.raises(cr.DataError, match="--ordered"):
        ordered_classes(pd.Series(labels, name="y"), True)


@pytest.mark.parametrize(
    ("name", "values", "family"),
    [
        ("y", [1, 2], "bernoulli"),
        ("y", [-0.5, 0.5], "bernoulli"),
        ("y", [1, 2, 3], "gaussian"),
        ("type", [1, 2, 3], "categorical"),
    ],
)
def test_python_and_the_command_line_share_one_rule(name, values, family, table, tmp_path, capsys):
    table = table[["x"]].assign(**{name: pd.qcut(table.index, len(values), values).astype(float)})
    table.to_csv(path := tmp_path / "t.csv", index=False)
    assert cr.fit(f"{name} ~ x", table, method="map")._fitted.family.name == family
    assert run(["fit", str(path), "--target", name, "--model", "linear", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["family"] == family
    assert found["modelled_class"] == (values[1] if family == "bernoulli" else None)


def test_many_classes_are_judged_by_all_the_rows_on_dask(table):
    table = table.assign(kind=[f"k{row % 24}" for row in table.index])
    assert len(cr.fit("kind ~ x", dd.from_pandas(table, 2), method="map").classes_) == 24


@pytest.mark.parametrize("limit", ["<0.5", "ND<0.5", "ND (< 0.5)"])
@pytest.mark.parametrize("family", [None, "lognormal"])
def test_a_value_beyond_a_limit_is_not_called_missing(limit, family, table):
    table["level"] = np.exp(table["x"]).round(1).astype(str).mask(table["x"] < -0.7, limit)
    with pytest.raises(cr.DataError, match="--censored"):
        cr.fit("level ~ status", table, family=family)


def test_a_scorer_reads_a_formulas_declared_classes_rightly(rng):
    from sklearn.metrics import get_scorer

    x = rng.normal(size=300)
    status = pd.Categorical(
        np.where(rng.logistic(2 * x) > 0, "case", "control"), ["control", "case"]
    )
    table = pd.DataFrame({"x": x, "status": status})
    model = cr.fit("status ~ x", table, method="laplace")
    assert model.summary().loc["x", "mean"] > 1
    assert get_scorer("roc_auc")(model, table, table["status"]) > 0.8
