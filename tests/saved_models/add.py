"""Save a small model of every kind in the present format, with its answers.

    python -m tests.saved_models.add

Run it with the code of a release. It never replaces a model file.
"""

import json
import tempfile
import warnings
import zipfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import dask.dataframe as dd
import numpy as np
import pandas as pd
from scipy import sparse

import credibly as cr
from benchmarks import auto_designs
from credibly.inference.kernel import Schedule
from credibly.posterior.linear.many_groups import ManyGroups
from credibly.storage.model_file import VERSION
from tests.saved_models.answers import FOLDER, answers, conjugate_answers, printed

rng, ROWS = np.random.default_rng(0), 60
X = pd.DataFrame(
    {
        "size": np.where(np.arange(ROWS) % 9 == 0, np.nan, rng.normal(size=ROWS)),
        "city": rng.choice(["Bern", "Oslo", "Rome"], ROWS),
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 900, ROWS), "D"),
        "years": rng.uniform(1, 2, ROWS),
    }
)
Y = (X["size"].fillna(0) + (X["city"] == "Oslo") + 0.5 * rng.normal(size=ROWS)).rename("y")
GRADE, COUNTS = pd.cut(Y, [-9, 0, 1, 9], labels=["a", "b", "c"]), np.exp(Y) // 1
TWO = X[["size", "years"]].fillna(0.0)
CROSSED = X.assign(day=X["day"].dt.year.astype(str))
WIDE = rng.normal(size=(12, 20))
SPARSE = sparse.csr_array(rng.normal(size=(12, 70)) * (rng.random((12, 70)) < 0.2))
SHORT = {"chains": 2, "draws": 10, "random_state": 0}
TINY = {"hidden": 3, "warmup": 300, **SHORT}


def regressor(rows=X, y=Y, weights=None, **arguments):
    return lambda: cr.LinearRegressor(**arguments).fit(rows, y, weights)


def classifier(y, rows=X, **arguments):
    return lambda: cr.LinearClassifier(**arguments).fit(rows, y)


def network(y=Y, **arguments):
    kind = cr.NetworkRegressor if y.dtype == float else cr.NetworkClassifier
    return lambda: kind(**TINY | arguments).fit(X, y)


def streamed(model, y):
    table = dd.from_pandas(X.assign(y=y), npartitions=3)
    return lambda: model.fit(table[list(X)], table["y"])


def in_chunks(model, y):
    return lambda: model.partial_fit(X[:30], y[:30]).partial_fit(X[30:], y[30:])


def wide_sparse():
    with patch("credibly.inference.exact.sparse_rows.FEW_CELLS", 0):  # so that the file is small
        return cr.LinearRegressor().fit(SPARSE, Y[:12].to_numpy())


def given_weights(kind, outputs):
    coefs = [np.cos(np.arange(6.0)).reshape(2, 3), np.sin(np.arange(3.0 * outputs)).reshape(3, -1)]
    return lambda: kind.from_weights(coefs, [np.ones(3), np.zeros(outputs)], "tanh")


def auto(kind, y, **candidates):
    return lambda: kind(candidates=candidates, random_state=0).fit(X, y)


def formula(text, y=Y, **arguments):
    """Gaps are left out unless asked for, since a fit for each imputation makes a large file."""
    table = X.assign(y=y, tries=30, stopped=np.arange(ROWS) % 4 == 0)
    return lambda: cr.fit(text, table, **{"missing": "drop", **SHORT, **arguments})


def auto_with_text():
    """Its steps go to trees, and its curve to a quadratic."""
    table, y = auto_designs.reviews(np.random.default_rng(0), 300, vocabulary=40)
    table = table.assign(a=np.cos(np.arange(300)), b=np.sin(np.arange(300) ** 2))
    y = y + 8 * table["a"] * table["b"] + 2 * (table["price"] // 10 % 2)
    # Under the names and in the ranges of new_rows.csv.
    table = table.assign(b=table["b"] + 1.5).set_axis(["city", "tries", "size", "years"], axis=1)
    with patch("credibly.auto.candidates._against_a_network", lambda _: "it is slow"):
        return cr.AutoRegressor(family="gaussian", random_state=0).fit(table, y)


def many_groups():
    """Saved as if its three were very many."""
    model = cr.fit("y ~ years + (1 | city)", X.assign(y=Y), **SHORT)
    outcome = replace(model._outcome, posterior=ManyGroups.of(model._posterior))
    model._state = replace(model._state, outcome=outcome)
    return model


def crossing_hazards():
    table = pd.concat([X] * 4, ignore_index=True).assign(seen=True)
    table["y"] = np.random.default_rng(0).weibull(np.where(table["city"] == "Oslo", 4, 1))
    return cr.fit("y ~ city", table, event="seen", **SHORT)


def default_auto(y):
    def fit():
        with small_files():
            return cr.AutoRegressor(random_state=0).fit(X[:36], y[:36])

    return fit


@contextmanager
def small_files():
    with (
        patch("credibly.inference.glm.methods.SCHEDULE", Schedule(8, 150, 10)),
        patch("credibly.inference.shrinkage.kernel.DRAWS", 5),
    ):
        yield


AMOUNTS, GAPPED = np.exp(Y), np.exp(Y) * (np.arange(ROWS) % 4 > 0)
COVARIANCE = cr.Normal([0.5, 0], covariance=[[1, 0.5], [0.5, 2]])
RATES = {"family": "poisson", "exposure": "years"}
MODELS = {
    # Gaussian models with a closed form, or with bounds
    "exact": regressor(basis=cr.Spline(2)),
    "polynomial": regressor(basis=cr.Polynomial(2), prior=cr.NormalInverseGamma(0, 1, 2, 2)),
    "rbf": regressor(basis=cr.RBF(3), prior=cr.Normal(0, 1), noise=cr.HalfNormal(1)),
    "relu": regressor(basis=cr.ReLU(2), prior=cr.Flat(), noise=cr.HalfCauchy(1)),
    "bounded": regressor(prior=cr.Uniform(-5, 5), noise=cr.InverseGamma(2, 1), **SHORT),
    "bounded-intercept": regressor(prior=cr.Flat(), intercept_prior=cr.Uniform(-99, 99), **SHORT),
    "exact-mode": regressor(method="map"),
    "exact-laplace": regressor(method="laplace"),
    "exact-drawn": regressor(method="mcmc", **SHORT),
    "covariance": regressor(TWO, prior=COVARIANCE, intercept_prior=cr.Normal(1, 2), noise=0.5),
    "no-intercept": regressor(TWO, prior=cr.Normal(scale={"size": 2}), fit_intercept=False),
    "normal-for-all": lambda: cr.load(FOLDER / "v2-no-intercept.credibly"),
    "no-noise": regressor(WIDE, Y[:12].to_numpy(), prior=cr.Normal(0, 1), noise=0),
    "survey": regressor(weights=1.5 + np.arange(ROWS) % 3, cluster="city"),
    "weighted": regressor(weights=1 + np.arange(ROWS) % 3, prior=cr.Flat(), noise=cr.Flat()),
    "wide": regressor(WIDE, Y[:12].to_numpy()),
    "wide-sparse": wide_sparse,
    "pending": lambda: cr.LinearRegressor(prior=cr.Flat()).partial_fit(TWO[:2], Y[:2]),
    "chunks": in_chunks(cr.LinearRegressor(), Y),
    "streamed": streamed(cr.LinearRegressor(), Y),
    # Other linear models
    "student": regressor(family="student_t", **SHORT),
    "student-laplace": regressor(family="student_t", method="laplace", **SHORT),
    "poisson": regressor(y=COUNTS, **RATES, **SHORT),
    "poisson-mode": regressor(y=COUNTS, prior=cr.Flat(), method="map", **RATES),
    "grouped": regressor(group_by="city", **SHORT),
    "grouped-known-noise": regressor(group_by="city", noise=0.5, method="laplace", **SHORT),
    "grouped-counts": regressor(
        y=COUNTS, family="negative_binomial", group_by="city", exposure="years", **SHORT
    ),
    "crossed": regressor(CROSSED, group_by=["city", "day"], basis=cr.Polynomial(2), **SHORT),
    "horseshoe": regressor(prior=cr.Horseshoe(), family="student_t", **SHORT),
    "horseshoe-grouped": regressor(
        prior=cr.Horseshoe(slab_scale=2, columns=["size", "years"]), group_by="city", **SHORT
    ),
    "ard": regressor(prior=cr.ARD(), **SHORT),
    "logistic": classifier(Y > 0, **SHORT),
    "logistic-covariance": classifier(
        Y > 0, TWO, prior=COVARIANCE, intercept_prior=cr.Normal(1, 2), method="laplace", **SHORT
    ),
    "logistic-mode": classifier(Y > 0, method="map"),
    "logistic-horseshoe": classifier(Y > 0, prior=cr.Horseshoe(), **SHORT),
    "logistic-wide": classifier(np.arange(12) % 2, WIDE, method="laplace", **SHORT),
    "softmax": classifier(GRADE, prior=cr.Hierarchical(), method="laplace", **SHORT),
    "softmax-grouped": classifier(GRADE, group_by="city", **SHORT),
    "softmax-wide": classifier(np.arange(12) % 3, WIDE, method="laplace", **SHORT),
    "chunks-counts": in_chunks(cr.LinearRegressor(**RATES, **SHORT), COUNTS.clip(upper=4)),
    "streamed-classes": streamed(cr.LinearClassifier(group_by="city", **SHORT), Y > 0),
    # Formulas
    "formula": formula("y ~ poly(size, 2) + log(years) * factor(city, ref='Rome')", draws=None),
    "formula-arithmetic": formula("y ~ 0 + I(size^2 / years) + scale(years)", prior=cr.Weak(1)),
    "formula-imputed": formula("y ~ size + city", missing="impute", draws=None),
    "formula-imputed-classes": formula("y ~ size", Y > 0, missing="impute", method="map"),
    "formula-slopes": formula("y ~ size + (size | city)", correlation_prior=cr.LKJ(3)),
    "formula-uncorrelated": formula("y ~ (size || city)", group_prior=cr.HalfNormal(1)),
    "formula-smooth": formula("y ~ s(size, by=city, k=5)"),
    "formula-dates": formula("y ~ day + weekday(day) + season(day, k=2) + (1 | month(day))"),
    "formula-process": formula("y ~ gp(size, city, k=8)"),
    "formula-relu-process": formula("y ~ gp(size, kernel='relu', k=8)", Y > 0),
    "formula-time": formula("y ~ size + trend(day) + ar1(day | city)"),
    "drift": regressor(X[["size", "day"]], Y + 4 * np.sin(X["day"].rank() / 12), **SHORT),
    "formula-noise": formula("y ~ size; noise ~ years + (1 | city)"),
    # Other kinds of target
    "gamma": formula("y ~ size; zero ~ years", GAPPED, family="gamma", zeros="hurdle"),
    "lognormal": formula("y ~ size", AMOUNTS, family="lognormal", censored="stopped"),
    "cox": formula("y ~ size + strata(city)", AMOUNTS, event="stopped"),
    "cox-amended": crossing_hazards,
    "formula-curved": lambda: cr.fit("y ~ years", X.assign(y=Y + 40 * (X["years"] - 1.5) ** 2)),
    "weibull": formula("y ~ size", AMOUNTS, family="weibull", event="stopped"),
    "skewed": formula("y ~ size + offset(years); skew ~ size", Y, family="skew_normal"),
    "named-priors": formula(
        "y ~ size * years",
        AMOUNTS,
        family="gamma",
        prior={"size": cr.StudentT(), "years": cr.Uniform(low=0), "shape": cr.HalfNormal(5)},
    ),
    "probit": formula("y ~ size", 1 * (Y.median() < Y), link="probit"),
    "cloglog": formula("y ~ size", COUNTS.clip(upper=30), trials="tries", link="cloglog"),
    "beta": formula("y ~ size", AMOUNTS / (1 + AMOUNTS), family="beta"),
    "binomial": formula("y ~ size", COUNTS.clip(upper=30), trials="tries"),
    "inflated": formula("y ~ size", COUNTS, zeros="inflated", **RATES),
    "ordinal": formula("y ~ size + (1 | city)", GRADE),
    "known-errors": formula("y ~ 1 + (1 | city)", se="years"),
    # Networks
    "network-drift": network(Y + 4 * np.sin(X["day"].rank() / 12), method="map"),
    "network-knots": network(knots=2),
    "network-hurdle": network(GAPPED, family="gamma", zeros="hurdle"),
    "network": network(np.exp(Y)),
    "network-mode": network(method="map"),
    "network-gaussian": network(family="gaussian", prior=cr.Hierarchical(), noise=cr.HalfNormal(1)),
    "network-known-noise": network(prior=cr.Normal(0, 1), noise=0.5, method="laplace"),
    "network-poisson": network(COUNTS, **RATES),
    "network-counts": network(COUNTS, family="negative_binomial", method="map", chains=1),
    "network-nuts": network(method="nuts", warmup=20),
    "network-minibatch": network(method="minibatch", activation="relu", bias=False),
    "network-classes": network(GRADE, prior=cr.Horseshoe()),
    "network-laplace": network(Y > 0, method="laplace"),
    "network-given": given_weights(cr.NetworkRegressor, 1),
    "network-given-classes": given_weights(cr.NetworkClassifier, 3),
    # Auto
    "auto": auto(cr.AutoRegressor, Y, a=cr.LinearRegressor(), b=cr.NetworkRegressor(**TINY)),
    "auto-guessed": default_auto(GAPPED),
    "auto-text": auto_with_text,
    "many-groups": many_groups,
    "auto-classes": auto(cr.AutoClassifier, GRADE, a=cr.LinearClassifier(**SHORT)),
}
COMMANDS = {
    "command-line": "--target=y --model=linear --drop=count",
    "command-line-formula": "--formula=y~size*city+weekday(day) --missing=drop --level=0.95",
    "command-line-auto": "--target=count --exposure=years --group=city --drop=y --seed=0",
    "command-line-streamed": "--target=y --model=linear --weight=years --drop=count",
}


def save(name, path, table):
    if name in MODELS:
        return MODELS[name]().save(path, allow_rows=True)
    X.assign(y=Y, count=COUNTS)[: 30 if name.endswith("auto") else ROWS].to_csv(table, index=False)
    least = 0 if name.endswith("streamed") else 10**8
    with patch("credibly.workflow.streaming.STREAMED_BYTES", least), small_files():
        printed("fit", table, *COMMANDS[name].split(), f"--out={path}")


def compress(path):
    """The members stay as they are, and git keeps a third of the bytes."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def main(scratch):
    warnings.simplefilter("ignore", cr.FitWarning)
    for name in [*MODELS, *COMMANDS]:
        path = FOLDER / f"v{VERSION}-{name}.credibly"
        if not path.exists():
            save(name, path, scratch / "table.csv")
            compress(path)
        if not path.with_suffix(".json").exists():
            path.with_suffix(".json").write_text(json.dumps(answers(path)) + "\n")
    if not (FOLDER / "conjugate.json").exists():
        (FOLDER / "conjugate.json").write_text(json.dumps(conjugate_answers()) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
