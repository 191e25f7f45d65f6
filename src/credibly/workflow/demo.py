"""The main job, on a table that scikit-learn ships."""

from dataclasses import replace

import pandas as pd
from sklearn.datasets import load_diabetes

from credibly.estimators.base import fit_of
from credibly.tables.reading import Table, TableFormat
from credibly.workflow.fitting import FittedFile, fit_table, fitted_file
from credibly.workflow.new_rows import format_of, job_of
from credibly.workflow.predicting import predictions
from credibly.workflow.preparing import Request

TARGET = "progression"
ABOUT = (
    "Demo: the progression of diabetes after a year, in 442 patients (Efron, Hastie, Johnstone "
    "and Tibshirani 2004, as scikit-learn ships it)."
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


def run_demo(model_name: str, seed: int) -> tuple[FittedFile, pd.DataFrame]:
    """The fit, and its predictions for five patients that were set aside, beside the truth."""
    frame = load_diabetes(as_frame=True, scaled=False).frame.rename(columns=NAMES)
    frame["sex"] = frame["sex"].map("{:.0f}".format)
    seen, unseen = frame.iloc[:-5], frame.iloc[-5:]
    table = Table(seen, (), (), TableFormat(), seen[[]])
    model, rows = fit_table(table, Request(TARGET, seed=seed), model_name)
    fit = fit_of(model)
    found = fitted_file(fit, replace(job_of(fit), format=format_of(fit)), rows)
    return found, predictions(fit, fit.predictive(unseen), 0.9).assign(
        truth=unseen[TARGET].to_numpy()
    )
