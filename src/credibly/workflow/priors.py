"""`--prior`: a word, such as weak; or calls, such as "dose=normal(0.2, 0.1)"."""

import ast
import re
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from credibly.errors import DataError
from credibly.model import priors
from credibly.words import shown

WORDS = {"weak": priors.Weak(), "shrink": priors.Hierarchical(), "flat": priors.Flat()}
CALLS: dict[str, Any] = {
    "normal": priors.Normal,
    "student_t": priors.StudentT,
    "uniform": priors.Uniform,
    "flat": priors.Flat,
    "half_normal": priors.HalfNormal,
    "half_cauchy": priors.HalfCauchy,
    "inverse_gamma": priors.InverseGamma,
    "weak": priors.Weak,
}
_WRITTEN = re.compile(r"(?:(?P<name>.+?)\s*=\s*)?(?P<kind>\w+)(?:\((?P<numbers>[^()]*)\))?")
LONGEST = 2000  # characters


def prior_of(texts: Sequence[str]) -> Any:
    """What `prior=` would be in Python: None, one for all the coefficients, or a dict by name."""
    by_name = dict(map(_named, texts))
    if len(by_name) < len(texts) or (None in by_name and len(by_name) > 1):
        raise DataError("Give --prior once for all the coefficients, or once for each name.")
    return by_name.get(None, by_name or None)


def _named(text: str) -> tuple[str | None, Any]:
    if text in WORDS:
        return None, WORDS[text]
    written = _WRITTEN.fullmatch(text.strip()[:LONGEST])
    spelt = {name.replace("_", ""): kind for name, kind in CALLS.items()}
    try:
        if not written:
            raise SyntaxError
        call: Any = ast.parse(f"f({written['numbers'] or ''})", mode="eval").body
        numbers = [float(ast.unparse(node)) for node in call.args]
        keywords = {node.arg: float(ast.unparse(node.value)) for node in call.keywords}
        kind = spelt[written["kind"].casefold().replace("_", "")]
    except (SyntaxError, ValueError, KeyError):
        raise DataError(
            f'--prior takes weak, shrink or flat, or is like "dose=normal(0.2, 0.1)", with one of '
            f"{', '.join(CALLS)}; got {shown(text)}."
        ) from None
    try:
        return written["name"], kind(*numbers, **keywords)
    except TypeError:
        takes = ", ".join(field.name for field in fields(kind)) or "nothing"
        raise DataError(f"In --prior {shown(text)}, {written['kind']} takes {takes}.") from None
