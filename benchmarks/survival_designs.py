"""Simulated trials with a known hazard ratio. Tests use them too."""

import numpy as np
import pandas as pd

import credibly as cr

LOG_RATIO, END = 0.7, 8.0
GRID = np.concatenate([[0], np.geomspace(1e-9, 400, 4000)])
CUMULATIVE_HAZARDS = {
    "rising": lambda t: (t / 7) ** 2,
    "bathtub": lambda t: 0.25 * t**0.3 + (t / 9) ** 5,
    "humped": lambda t: np.log1p((t / 3) ** 4) / 5,
}


def simulated(rng, rows=300, baseline="rising", tied=False, late=False):
    """Half are treated. Rows drop out at random, and the study ends at `END`."""
    table = pd.DataFrame({"treated": np.arange(rows) % 2, "x": rng.normal(size=rows)})
    hazard = rng.exponential(size=rows) / np.exp(LOG_RATIO * table.treated + 0.5 * table.x)
    time = np.interp(hazard, CUMULATIVE_HAZARDS[baseline](GRID), GRID).clip(1e-9)
    last = rng.uniform(2, 2 * END, rows).clip(max=END)
    time, last = (np.ceil(own / 2) * 2 if tied else own for own in (time, last))
    table = table.assign(time=np.minimum(time, last), died=time <= last)
    if late:
        table = table.assign(start=rng.uniform(-2, 4, rows).clip(0)).query("start < time")
    return table


def true_effect(table, baseline, until):
    times = np.linspace(0, until, 2001)
    hazards = np.outer(np.exp(0.5 * table.x), CUMULATIVE_HAZARDS[baseline](times))
    lost = np.exp(-hazards * np.exp(LOG_RATIO)) - np.exp(-hazards)
    return np.trapezoid(lost.mean(axis=0), times)


def covered(seed, baseline="rising", **design):
    """Whether the 90% intervals hold the hazard ratio, and the effect on the restricted mean."""
    table = simulated(np.random.default_rng(seed), baseline=baseline, **design)
    entry = "start" if "start" in table else None
    model = cr.fit("time ~ treated + x", table, event="died", entry=entry, random_state=seed)
    ratio, effect = (
        model.summary().loc["treated"],
        cr.effects(model, table, "treated", until=6).iloc[0],
    )
    truth = true_effect(table, baseline, 6)
    return ratio["lower"] < LOG_RATIO < ratio["upper"], effect["lower"] < truth < effect["upper"]


DESIGNS = {
    "A rising hazard": {},
    "A bathtub": {"baseline": "bathtub"},
    "A hump": {"baseline": "humped"},
    "Times rounded up to four values": {"tied": True},
    "Delayed entry": {"late": True},
}
