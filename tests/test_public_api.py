"""The public names, signatures and flags are promises. After adding to them, run this file."""

import dataclasses
import inspect
from pathlib import Path

from sklearn.base import BaseEstimator
from typer.main import get_command

import credibly as cr
from credibly.assess.calibration import Check
from credibly.assess.evidence import Evidence
from credibly.assess.loo import Loo
from credibly.cli.commands import app
from credibly.posterior.classes import ClassPredictive
from credibly.posterior.diagnostics import Diagnostics
from credibly.posterior.predictive import Predictive

PINNED = Path(__file__).with_name("public_api.txt")
RESULTS = [Check, ClassPredictive, Diagnostics, Evidence, Loo, Predictive]


def signature(function):
    found = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values() if p.name != "self"]
    return str(inspect.Signature(bare))


def members(kind):
    """Our own, and not those that come with scikit-learn."""
    ours = [vars(base) for base in kind.__mro__ if base.__module__.startswith("credibly")]
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    names = {name for own in ours for name in own} | {field.name for field in fields}
    if issubclass(kind, BaseEstimator):  # its arguments are pinned with its signature
        names -= {field.name for field in fields}
    for name in sorted(names):
        if not name.startswith("_") and not name.endswith("_request"):
            member = getattr(kind, name, None)
            yield f"{kind.__name__}.{name}{signature(member) if inspect.isroutine(member) else ''}"


def surface():
    for name in cr.__all__:
        value = getattr(cr, name)
        if inspect.ismodule(value):
            yield from (f"{name}.{own}{signature(getattr(value, own))}" for own in value.__all__)
        elif inspect.isclass(value) and issubclass(value, Exception):
            yield f"{name}: {value.__base__.__name__}"
        else:
            yield f"{name}{signature(value)}"
            yield from members(value) if inspect.isclass(value) else ()
    for kind in RESULTS:
        yield from members(kind)
    for name, command in get_command(app).commands.items():
        words = ["/".join(p.opts + p.secondary_opts) for p in command.params]
        yield f"credibly {name} {' '.join(words)}"


def test_the_public_surface_is_as_pinned():
    assert list(surface()) == PINNED.read_text().splitlines()


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in surface()))
