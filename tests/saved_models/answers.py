"""What a saved model is asked, through the public API alone, so that any release can answer."""

import contextlib
import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

import credibly as cr
from credibly.cli.main import run

FOLDER = Path(__file__).parent
NEW_ROWS = FOLDER / "new_rows.csv"


def new_rows(model):
    if hasattr(model, "feature_names_in_"):
        return pd.read_csv(NEW_ROWS, parse_dates=["day"]).filter(model.feature_names_in_)
    return np.sin(np.arange(4.0 * model.n_features_in_)).reshape(4, -1)


def new_targets(model):
    if is_classifier(model):
        return model.classes_[np.arange(4) % len(model.classes_)]
    return np.array([1.0, 3.0, 2.0, 1.0])


def printed(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        status = run([str(argument) for argument in arguments])
    if status:
        raise ValueError(f"The command ended with {status}.")
    return out.getvalue()


def predicted(model):
    X = new_rows(model)
    if is_classifier(model):
        return model.predict_proba(X)
    return np.column_stack([*model.predict(X, return_std=True), model.predict_interval(X)])


def summary(model):
    """Figures made from ranks jump when rounding breaks a tie, so only their presence counts."""
    table = model.summary()
    ranked = {
        name: table[name].notna() for name in ("r_hat", "ess_bulk", "ess_tail") if name in table
    }
    return {"rows": list(table.index), **table.assign(**ranked).to_dict("list")}


def exported(model):
    """The names, axes and means of the draws that go to ArviZ."""
    draws = model.to_datatree()["posterior"]
    return {name: [list(v.dims), list(v.shape), float(v.mean())] for name, v in draws.items()}


def shown(path):
    found = json.loads(printed("show", path, "--json"))
    kept = ("name", "mean", "sd", "lower", "upper")
    found["effects"] = [{key: row[key] for key in kept} for row in found.pop("parameters")]
    return {key: value for key, value in found.items() if key != "priors"}


def updated(path):
    model = cr.load(path)
    model.partial_fit  # noqa: B018  (an AttributeError for the kinds that have none)
    model.set_params(draws=2000).partial_fit(new_rows(model)[1:], new_targets(model)[1:])
    found = {"mean": model.posterior_mean_, "sd": np.sqrt(model.posterior_cov_.diagonal())}
    ess = model.summary()["ess_bulk"].min() if model.method_ == "mcmc" else None
    return found | {"method": model.method_, "ess": ess}


def answers(path, but=()):
    """By name. A question that the model refuses has the kind of the error as its answer."""
    model = cr.load(path)
    questions = {
        "predicted": lambda: predicted(model),
        "means": lambda: model.summary()["mean"].to_numpy(),
        "log_density": lambda: model.predict_dist(new_rows(model)).logpdf(new_targets(model)),
        "summary": lambda: summary(model),
        "covariance": lambda: model.posterior_cov_[:8, :8],
        "layers": lambda: [*model.coefs_, *model.intercepts_],
        "exported": lambda: exported(model),
        "prior_shape": lambda: model.sample(new_rows(model), 5, prior=True).shape,
        "log_evidence": lambda: model.log_evidence_,
        "method": lambda: model.method_,
        "notes": lambda: model.notes_,
        "problems": lambda: model.diagnostics_.problems,
        "arguments": lambda: {k: repr(v) for k, v in model.get_params(deep=False).items()},
        "shown": lambda: shown(path),
        "updated": lambda: updated(path),
    }
    found = {}
    for name, ask in ((name, ask) for name, ask in questions.items() if name not in but):
        try:
            found[name] = ask()
        except (AttributeError, ValueError, OverflowError) as error:
            found[name] = "AttributeError" if isinstance(error, AttributeError) else "ValueError"
    found["arguments"].pop("candidates", None)
    return json.loads(json.dumps(found, default=lambda array: array.tolist()))


def conjugate_answers():
    """These values have no file: their arguments are all of their state."""
    coin = cr.BetaBinomial(2, 3).update([7, 1], [10, 4])
    rate = cr.GammaPoisson(2, 0.5).update([4, 0, 9], [1, 0.5, 2])
    shares = cr.DirichletMultinomial(0.5).update([3, 0, 8])
    return {
        type(value).__name__: [
            value.log_evidence,
            np.ravel(value.posterior.mean()).tolist(),
            np.ravel(value.predictive(3).mean()).tolist(),
            np.ravel(value.probability_greater(other)).tolist(),
        ]
        for value, other in [
            (coin, cr.BetaBinomial(4, 4)),
            (rate, cr.GammaPoisson(3, 1)),
            (shares, cr.DirichletMultinomial([1, 2, 3])),
        ]
    }
