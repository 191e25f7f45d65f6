"""A comparison, in words."""

from typing import Any

import pandas as pd

from credibly.words import listed

# Below this a difference hardly matters, and its standard error is unreliable (arXiv:2008.10296).
LEAST_DIFFERENCE = 4.0
CLEAR_ODDS = 3.0


def verdict(table: pd.DataFrame, how: str, troubled: list[Any]) -> str:
    sentences = [_by_prediction(table, how), _by_evidence(table)]
    if troubled:
        sentences.append(f"The fit of {listed(troubled)} had problems: see its diagnostics.")
    return " ".join(sentences)


def _by_prediction(table: pd.DataFrame, how: str) -> str:
    best, others = table.index.tolist()[0], table.iloc[1:]
    if others.empty:
        return f"There is no model to set {best!r} against."
    behind, error = -others["elpd_diff"], others["diff_se"]
    close = others.index[(behind < LEAST_DIFFERENCE) | (behind < 2 * error)].tolist()
    lead = f"{behind.iloc[0]:,.1f} ± {error.iloc[0]:,.1f} in log score"
    if close:
        return (
            f"On rows held out {how}, it is too close to call between {best!r} and "
            f"{listed(close)}: {best!r} leads by only {lead}."
        )
    second = others.index.tolist()[0]
    return f"On rows held out {how}, {best!r} predicts best: it leads {second!r} by {lead}."


def _by_evidence(table: pd.DataFrame) -> str:
    known = table["probability"].dropna().sort_values(ascending=False, kind="stable")
    if known.empty:
        return (
            "No probabilities are given: they need two linear models with proper, untuned priors "
            "whose evidence could be measured."
        )
    among = (
        "The evidence"
        if len(known) == len(table)
        else f"Among {listed(known.index.tolist())}, the evidence"
    )
    (first, second), (most, next_most) = known.index.tolist()[:2], known.iloc[:2]
    if most < CLEAR_ODDS * next_most:
        finding = f"does not decide between {first!r} ({most:.0%}) and {second!r} ({next_most:.0%})"
    else:
        share = "over 99%" if most > 0.99 else f"{most:.0%}"
        finding = f"favours {first!r}, with a probability of {share}"
    return f"{among} {finding}; that depends on the priors."
