"""The layers above the estimators ask what a thing can do, and never which kind it is.

The import contracts and Ruff's private-member rule hold the rest.
"""

import ast
from pathlib import Path

import pytest

import credibly
from credibly.estimators.base import Estimator
from credibly.posterior.base import Posterior
from credibly.posterior.fit import Fit, Spec

ROOT = Path(credibly.__file__).parent
CAUTIONS = ROOT / "assess" / "cautions"  # which are about a linear model's effects
UPPER = ("assess", "questions", "reporting", "workflow", "cli")


def kinds_of(base):
    return {name for kind in base.__subclasses__() for name in (kind.__name__, *kinds_of(kind))}


def kinds_tested(source):
    """The names within every call of isinstance or issubclass, and every class pattern."""
    for node in ast.walk(ast.parse(source)):
        called = getattr(getattr(node, "func", None), "id", None)
        if called in ("isinstance", "issubclass") or isinstance(node, ast.MatchClass):
            for part in ast.walk(node.args[1] if called else node.cls):
                yield getattr(part, "id", None) or getattr(part, "attr", None)


def test_a_class_test_is_seen():
    source = "isinstance(m, a.AutoSpec | Fit)\nmatch m:\n    case Stacked(): pass"
    assert {"AutoSpec", "Fit", "Stacked"} <= set(kinds_tested(source))


@pytest.mark.parametrize("layer", UPPER)
def test_no_kind_of_estimator_or_posterior_is_tested_for(layer):
    for name in credibly.__all__:  # so that every kind is defined
        getattr(credibly, name)
    kinds = set().union(*map(kinds_of, (Estimator, Spec, Fit, Posterior)))
    assert {"AutoRegressor", "NetworkSpec", "ExactLinear"} <= kinds
    for path in set((ROOT / layer).rglob("*.py")) - set(CAUTIONS.glob("*.py")):
        assert not kinds & set(kinds_tested(path.read_text(encoding="utf-8"))), path
