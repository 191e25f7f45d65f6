"""The exact regressor against published values."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import linalg

import credibly as cr

POSTERIORDB = """arK-arK diamonds-diamonds earnings-earn_height earnings-logearn_interaction
kidiq-kidscore_interaction kidiq-kidscore_momiq kilpisjarvi_mod-kilpisjarvi mesquite-logmesquite
mesquite-mesquite nes2000-nes sblrc-blr sblri-blr"""
NIST = "Filip Longley NoInt1 NoInt2 Norris Pontius Wampler1 Wampler2 Wampler3 Wampler4 Wampler5"


def opened(folder, name):
    table = pd.read_csv(folder / f"{name}.csv", engine="pyarrow")
    return table, json.loads((folder / f"{name}.json").read_text())


@pytest.mark.parametrize(
    ("column", "expected"), [("density", -310.128286), ("resin_adjusted_density", -301.704602)]
)
def test_radiata_pine(reference_data, column, expected):
    table, _ = opened(reference_data / "evidence", "radiata_pine")
    X = pd.DataFrame({"one": 1.0, "x": table[column] - table[column].mean()})
    prior = cr.NormalInverseGamma([3000, 185], np.diag([1 / 0.06, 1 / 6]), 3, 180_000)
    model = cr.LinearRegressor(prior=prior, fit_intercept=False).fit(X, table["strength"])
    assert model.log_evidence_ == pytest.approx(expected, abs=1e-6)


def as_prior(stated):
    """Student-t priors are the only ones that we have to approximate."""
    match stated["dist"]:
        case "flat":
            return cr.Flat()
        case "normal":
            return cr.Normal(stated["mean"], stated["sd"])
        case "student_t":
            return cr.Normal(stated["loc"], stated["scale"])
        case "half_cauchy":
            return cr.HalfCauchy(stated["scale"])
    return cr.HalfNormal(stated.get("scale", stated.get("sd")))


@pytest.mark.parametrize("name", POSTERIORDB.split())
def test_posteriordb(reference_data, name):
    table, reference = opened(reference_data / "posteriordb", name)
    priors, intercept = reference["model"]["priors"], reference["has_intercept"]
    model = cr.LinearRegressor(
        prior=as_prior(priors["coefficients"]),
        intercept_prior=as_prior(priors["intercept"]) if intercept else None,
        fit_intercept=intercept,
        noise=as_prior(priors["sigma"]),
    ).fit(table[reference["predictors"]], table[reference["target"]])

    found = model.summary().rename(index={"noise_scale": "sigma"})
    expected = pd.DataFrame(reference["parameters"]).T.loc[found.index]
    mean, sd = (expected[f"quadrature_{figure}"].astype(float) for figure in ("mean", "sd"))
    in_sds, relative = (0.05, 0.03) if name.startswith("diamonds") else (0.01, 0.01)
    assert len(found) == len(reference["parameters"])
    assert ((found["mean"] - mean).abs() / sd).max() < in_sds
    assert (found["sd"] / sd - 1).abs().max() < relative


@pytest.mark.parametrize("name", NIST.split())
def test_nist_within_two_digits_of_householder(reference_data, name):
    table, reference = opened(reference_data / "nist", name)
    X, y = table.iloc[:, :-1].to_numpy(float), table.iloc[:, -1].to_numpy(float)
    degree, intercept = reference.get("polynomial_degree") or 1, reference["has_intercept"]
    certified = np.array([float(parameter["estimate"]) for parameter in reference["parameters"]])
    design = X ** np.arange(1, degree + 1)

    def digits(found):
        return -np.log10(np.maximum(np.abs(found / certified - 1).max(), 1e-15))

    q, r = np.linalg.qr(np.column_stack([np.ones(len(y)), design]) if intercept else design)
    householder = digits(linalg.solve_triangular(r, q.T @ y))
    for inputs, basis in ((design, None), (X, cr.Polynomial(degree))):
        model = cr.LinearRegressor(prior=cr.Flat(), fit_intercept=intercept, basis=basis)
        assert digits(model.fit(inputs, y).posterior_mean_) >= householder - 2
