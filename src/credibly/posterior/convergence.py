"""Rank-normalised split R-hat, and bulk and tail effective sample sizes (Vehtari et al. 2021).

arviz-stats, which the tests compare with, loops over parameters in Python. That takes longer
than most of our samplers do, so these work on all parameters at once.
"""

from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import ndtri

BLOCK_CELLS = 2**19  # draws that are ranked at once, to bound the memory


class Convergence(NamedTuple):
    """One figure a parameter; NaN for one that never varies."""

    r_hat: np.ndarray
    ess_bulk: np.ndarray
    ess_tail: np.ndarray


def convergence(draws: np.ndarray) -> Convergence:
    """`draws` is (chain, draw, parameter)."""
    chains, length, count = draws.shape
    figures = np.full((3, count), np.nan)
    varying = np.flatnonzero(np.ptp(draws, axis=(0, 1)) > 0) if length >= 8 else np.arange(0)
    step = max(1, BLOCK_CELLS // (chains * length))
    for start in range(0, len(varying), step):
        chosen = varying[start : start + step]
        halves = _split(draws[:, :, chosen])
        bulk, ordered = _rank_normalised(halves)
        low, median, high = (_quantile(ordered, q)[:, None, None] for q in (0.05, 0.5, 0.95))
        folded, _ = _rank_normalised(np.abs(halves - median))
        figures[0, chosen] = np.fmax(_r_hat(bulk), _r_hat(folded))
        figures[1, chosen] = _ess(bulk)
        figures[2, chosen] = np.fmin(_ess(halves <= low), _ess(halves <= high))
    return Convergence(*figures)


def ess_of_mean(draws: np.ndarray) -> np.ndarray:
    """The effective sample size behind each parameter's mean, for its Monte Carlo error."""
    return _ess(_split(draws), np.float64)


def _split(draws: np.ndarray) -> np.ndarray:
    """(parameter, 2·chain, draw/2)."""
    half = draws.shape[1] // 2
    halves = np.concatenate([draws[:, :half], draws[:, -half:]])
    return np.ascontiguousarray(halves.transpose(2, 0, 1))


def _quantile(ordered: np.ndarray, q: float) -> np.ndarray:
    index, fraction = divmod(q * (ordered.shape[1] - 1), 1)
    low, high = ordered[:, int(index)], ordered[:, int(index) + 1]
    return low + fraction * (high - low)


def _rank_normalised(halves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Normal scores of the ranks, with ties sharing their average rank; and the sorted draws."""
    flat = halves.reshape(len(halves), -1)
    size = flat.shape[1]
    order = np.argsort(flat, axis=1)
    ordered = np.take_along_axis(flat, order, axis=1)
    # Twice the rank is the first position of a run of ties plus its last.
    position = np.arange(size, dtype=np.int32)
    changes = np.ones((len(flat), size + 1), dtype=bool)
    changes[:, 1:-1] = ordered[:, 1:] != ordered[:, :-1]
    first = np.maximum.accumulate(np.where(changes[:, :-1], position, 0), axis=1)
    last = np.minimum.accumulate(np.where(changes[:, 1:], position, size)[:, ::-1], axis=1)[:, ::-1]
    table = ndtri((np.arange(2 * size - 1) / 2 + 0.625) / (size + 0.25)).astype(np.float32)
    scores = np.empty(flat.shape, dtype=np.float32)
    np.put_along_axis(scores, order, table[first + last], axis=1)
    return scores.reshape(halves.shape), ordered


def _r_hat(halves: np.ndarray) -> np.ndarray:
    length = halves.shape[2]
    within = halves.var(axis=2, ddof=1).mean(axis=1)
    between = halves.mean(axis=2).var(axis=1, ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt((length - 1) / length + between / within)


def _ess(halves: np.ndarray, dtype: type = np.float32) -> np.ndarray:
    """By Geyer's initial monotone sequence of summed pairs of autocorrelations."""
    _, chains, length = halves.shape
    halves = halves.astype(dtype)
    means = halves.mean(axis=2, keepdims=True)
    padded = scipy.fft.next_fast_len(2 * length, real=True)
    spectrum = scipy.fft.rfft(halves - means, padded, axis=2)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    covariance = scipy.fft.irfft(power, padded, axis=1)[:, :length].astype(float) / length
    within = covariance[:, :1] * length / (length - 1)
    total = covariance[:, :1] + means.var(axis=1, ddof=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        rho = 1 - (within - covariance) / total
    rho[:, 0] = 1
    usable = 2 * ((length - 1) // 2)
    pairs = rho[:, 0:usable:2] + rho[:, 1:usable:2]
    positive = np.logical_and.accumulate(pairs > 0, axis=1)
    positive[:, -1] = False
    summed = np.where(positive, np.minimum.accumulate(pairs, axis=1), 0).sum(axis=1)
    following = np.maximum(rho[np.arange(len(rho)), 2 * positive.sum(axis=1)], 0)
    size = chains * length
    return size / np.maximum(2 * summed - 1 + following, 1 / np.log10(size))
