"""What other packages call a family or an argument, so that an error can give our word."""

import difflib
import re
from collections.abc import Collection
from typing import Any

from credibly.words import shown

_FAMILIES = {
    **dict.fromkeys(("negbinomial", "negbin", "nbinom2", "nb"), "negative_binomial"),
    **dict.fromkeys(("cumulative", "ordered"), "ordinal"),
    **dict.fromkeys(("logistic", "logit", "binary"), "bernoulli"),
    **dict.fromkeys(("student", "t"), "student_t"),
    "exponential": "weibull",
    "skewnormal": "skew_normal",
    "multinomial": "categorical",
    "normal": "gaussian",
}
_ZEROS = {"hurdle_": "hurdle", "zero_inflated_": "inflated"}
_ARGUMENTS = {
    **dict.fromkeys(("seed", "random_seed"), "Write random_state."),
    **dict.fromkeys(("iter", "samples"), "Write draws, or leave it out to run until converged."),
    **dict.fromkeys(("weights", "weight"), "Write sample_weight."),
    **dict.fromkeys(("group", "groups"), "Write (1 | g) in the formula."),
    "cores": "Write n_jobs.",
    "offset": "Write it in the formula, as in y ~ x + offset(log(t)).",
    "out": "Save the fitted model with its save().",
    "report": "Write the page with credibly.report().",
    "tune": "Write warmup.",
}


def require_family(name: Any, known: Collection[str]) -> None:
    if isinstance(name, str) and name in known:
        return
    plain, more = re.sub(r"\(.*", "", str(name)).casefold(), ""
    for prefix, zeros in _ZEROS.items():
        if plain.startswith(prefix):
            plain, more = plain.removeprefix(prefix), f' and zeros="{zeros}" (--zeros)'
    near = difflib.get_close_matches(_FAMILIES.get(plain, plain), known, n=1, cutoff=0.8)
    choices = ", ".join(map(repr, known))
    hint = f' Did you mean family="{near[0]}"{more}?' if near else ""
    raise ValueError(f"family must be one of {choices}; got {shown(name)}.{hint}")


def require_arguments(given: Collection[str], known: Collection[str]) -> None:
    for name in (name for name in given if name not in known):
        near = difflib.get_close_matches(name, known, n=1)
        hint = f"Did you mean {near[0]}?" if near else f"There are {', '.join(known)}."
        raise TypeError(f"This model has no argument {name}. {_ARGUMENTS.get(name, hint)}")
