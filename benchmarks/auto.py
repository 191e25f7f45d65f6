"""Auto on targets with many zeros, on dated rows, and under a time limit.

python benchmarks/auto.py zeros | dates | limit
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from common import print_header, print_row, reference_data
from sklearn.model_selection import KFold

import credibly as cr


def table(name):
    X = pd.read_csv(reference_data() / "mixed" / f"{name}.csv")
    return X, X.pop(X.columns[-1])


def zeros():
    """Each quarter of the rows is predicted from the others."""
    print_header(["Table", "Zeros", "Lowest 90% bound", "Predicted total over the true one"])
    for name in ("doctor_visits", "medical_spending"):
        X, y = table(name)
        means, lowest = np.zeros(len(y)), np.inf
        for train, test in KFold(4, shuffle=True, random_state=0).split(X):
            model = cr.AutoRegressor(random_state=0).fit(X.iloc[train], y[train])
            means[test] = model.predict(X.iloc[test])
            lowest = min(lowest, model.predict_interval(X.iloc[test]).min())
        ratio = f"{means.mean() / y.mean():.2f} ± {(means - y).sem() / y.mean():.2f}"
        print_row([name, f"{np.mean(y == 0):.0%}", f"{lowest:g}", ratio])


def dates():
    """The last three months of ridership, from the earlier ones."""
    X, y = table("ridership")
    X["date"] = pd.to_datetime(X["date"])
    late = X["date"] > X["date"].max() - pd.DateOffset(months=3)
    model = cr.AutoRegressor(random_state=0).fit(X[~late], y[~late])
    both = pd.DataFrame({"True": y[late], "Predicted": model.predict(X[late])})
    print_header(["Mean", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"])
    for name, means in both.groupby(X["date"].dt.day_of_week).mean().items():
        print_row([name, *means.map("{:.1f}".format)])
    print(cr.check(model, X[late], y[late]))


def limit():
    X, y = table("attrition")
    print_header(["time_limit", "Seconds", "Candidates", "Rows held out"])
    for seconds in (3, 6, 12, 24):
        model = cr.AutoClassifier(time_limit=seconds, random_state=0)
        start = time.perf_counter()
        model.fit(X, y)
        taken, check = f"{time.perf_counter() - start:.1f}", model.held_out_
        print_row([seconds, taken, ", ".join(model.weights_), check.rows if check else 0])
        time.sleep(5)  # for what was left behind to stop


if __name__ == "__main__":
    warnings.simplefilter("ignore", cr.FitWarning)
    {"zeros": zeros, "dates": dates, "limit": limit}[sys.argv[1]]()
