"""Both jobs: an effect in a simulated trial, and predictions for a table of scikit-learn's."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes

from credibly.posterior.fit import fit_of
from credibly.tables.reading import Table, TableFormat
from credibly.workflow.fitting import FittedFile, fit_table, fitted_file
from credibly.workflow.new_rows import format_of, job_of
from credibly.workflow.predicting import predictions
from credibly.workflow.preparing import Request

FORMULA, GAIN = "score ~ treated + age + (treated | site)", 3
ABOUT_THE_TRIAL = (
    "Demo 1, estimate an effect: a simulated trial at 20 sites. The treatment helps more at some "
    f"than at others, and at the average one it truly gains {GAIN} points."
)
TARGET = "progression"
ABOUT_THE_PATIENTS = (
    "Demo 2, predict: the progression of diabetes after a year, in 442 patients (Efron, Hastie, "
    "Johnstone and Tibshirani 2004, as scikit-learn ships it)."
)
NAMES = {
    "bp": "blood_pressure",
    "s1": "cholesterol",
    "s2": "ldl",
    "s3": "hdl",
    "s4": "cholesterol_to_hdl",
    "s5": "log_triglycerides",
    "s6": "glucose",
    "target": TARGET,
}


def fit_the_trial(seed: int) -> FittedFile:
    rng, site = np.random.default_rng(0), np.arange(400) // 20
    trial = pd.DataFrame({"site": site, "treated": np.arange(400) % 2})
    trial["age"] = rng.integers(20, 70, 400)
    level, gain = rng.normal(60, 4, 20), GAIN + np.linspace(-3, 3, 20)
    expected = level[site] + gain[site] * trial["treated"] - 0.2 * trial["age"]
    trial["score"] = rng.normal(expected, 4).round(1)
    return fit_table(_table(trial), Request("", formulas=[FORMULA], seed=seed), "linear")


def fit_the_patients(model_name: str, seed: int) -> tuple[FittedFile, pd.DataFrame]:
    """The fit, and its predictions for five patients that were set aside, beside the truth."""
    frame = load_diabetes(as_frame=True, scaled=False).frame.rename(columns=NAMES)
    frame["sex"] = frame["sex"].map("{:.0f}".format)
    seen, unseen = frame.iloc[:-5], frame.iloc[-5:]
    model, rows = fit_table(_table(seen), Request(TARGET, seed=seed), model_name)
    fit = fit_of(model)
    found = fitted_file(fit, replace(job_of(fit), format=format_of(fit)), rows)
    return found, predictions(fit, fit.predictive(unseen), 0.9).assign(
        truth=unseen[TARGET].to_numpy()
    )


def _table(frame: pd.DataFrame) -> Table:
    return Table(frame, (), (), TableFormat(), frame[[]])
