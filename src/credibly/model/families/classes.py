"""The likelihood of classes: two share one logit, for the second; more use softmax."""

from typing import Any

import numpy as np

from credibly.model.families.base import Array


def logit_count(classes: int) -> int:
    return 1 if classes == 2 else classes


def log_probabilities(logits: Array, xp: Any = np, axis: int = -1) -> Array:
    """The log probability of each class. Along `axis`, one logit gives two classes."""
    if logits.shape[axis] == 1:
        logits = xp.concatenate([xp.zeros_like(logits), logits], axis=axis)
    shifted = logits - xp.max(logits, axis=axis, keepdims=True)
    return shifted - xp.log(xp.sum(xp.exp(shifted), axis=axis, keepdims=True))
