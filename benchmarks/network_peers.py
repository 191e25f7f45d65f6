"""First and second fits of the default network, sklearn-contrib-bde and NumPyro's NUTS.

    python benchmarks/network_peers.py [SET ...] [--models credibly bde numpyro] [--bde-python PATH]

Each model fits the first two standard splits of a set in a fresh process, with no compiled code on
disk. So the first time includes importing JAX and compiling. The score is the mean test
log-likelihood of the two. sklearn-contrib-bde pins an older BlackJAX: install it in an environment
of its own, with pandas, and name that one's Python.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np
from common import print_header, print_row, uci_splits
from scipy.special import logsumexp
from scipy.stats import norm

# Each takes standardised rows, and gives the function from test rows to their log densities.
Scorer = Callable[[np.ndarray, np.ndarray], np.ndarray]


def fit_credibly(X: np.ndarray, y: np.ndarray, centre: float) -> Scorer:
    import credibly as cr

    # With its zero back in place, since the warp looks at the target's sign.
    model = cr.NetworkRegressor(random_state=0).fit(X, y + centre)
    return lambda X, y: model.predict_dist(X).logpdf(y + centre)


def fit_bde(X: np.ndarray, y: np.ndarray, _: float) -> Scorer:
    """As its README sets it up."""
    os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=8"
    from bde import BdeRegressor
    from bde.loss import GaussianNLL

    model = BdeRegressor(
        hidden_layers=[16, 16],
        n_members=8,
        loss=GaussianNLL(),
        epochs=200,
        patience=10,
        warmup_steps=5000,
        n_samples=2000,
    )
    model.fit(X, y)
    np.asarray(model.predict(X[:1], raw=True))  # waits for work that JAX has only queued

    def score(X: np.ndarray, y: np.ndarray) -> np.ndarray:
        raw = np.asarray(model.predict(X, raw=True), dtype=float).reshape(-1, len(y), 2)
        return mixture(y, raw[..., 0], np.logaddexp(raw[..., 1], 0) + 1e-6)

    return score


def fit_numpyro(X: np.ndarray, y: np.ndarray, _: float) -> Scorer:
    """One chain of 250 + 250 draws: 16 × 16 SiLU units, N(0, 1) weights, a mean and a scale."""
    import jax
    import numpyro
    from numpyro.distributions import Normal
    from numpyro.infer import MCMC, NUTS

    sizes = [(X.shape[1] + 1, 16), (17, 16), (17, 2)]

    def outputs(layers: list[Any], h: Any) -> tuple[Any, Any]:
        for index, layer in enumerate(layers):
            h = (jax.nn.silu(h) if index else h) @ layer[:-1] + layer[-1]
        return h[:, 0], jax.nn.softplus(h[:, 1]) + 1e-6

    def model() -> None:
        layers = [numpyro.sample(f"w{i}", Normal().expand(size)) for i, size in enumerate(sizes)]
        numpyro.sample("y", Normal(*outputs(layers, X)), obs=y)

    kernel = NUTS(model, init_strategy=numpyro.infer.init_to_uniform(radius=0.3))
    chain = MCMC(kernel, num_warmup=250, num_samples=250, progress_bar=False)
    chain.run(jax.random.key(0))
    draws = [np.asarray(chain.get_samples()[f"w{i}"]) for i in range(3)]
    return lambda X, y: mixture(y, *jax.vmap(outputs, (0, None))(draws, X))


FITS = {"credibly": fit_credibly, "bde": fit_bde, "numpyro": fit_numpyro}


def mixture(y: np.ndarray, means: Any, sds: Any) -> np.ndarray:
    return logsumexp(norm.logpdf(y, means, sds), axis=0) - np.log(len(means))


def measure(model: str, name: str) -> list[tuple[float, float]]:
    """The seconds and the score of each of two fits."""
    import sklearn.base  # noqa: F401  (loaded beforehand, for all alike)

    found = []
    for split in islice(uci_splits(name), 2):
        X, y, X_test, y_test = (part.to_numpy(dtype=float) for part in split)
        mean, sd, centre, unit = X.mean(axis=0), X.std(axis=0), y.mean(), y.std()
        start = time.perf_counter()
        score = FITS[model]((X - mean) / sd, (y - centre) / unit, centre / unit)
        seconds = time.perf_counter() - start
        densities = score((X_test - mean) / sd, (y_test - centre) / unit) - np.log(unit)
        found.append((seconds, float(densities.mean())))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sets", nargs="*", default=["concrete", "energy", "yacht"])
    parser.add_argument("--models", nargs="+", choices=FITS, default=list(FITS))
    parser.add_argument("--bde-python", default=sys.executable)
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.here:
        print("\n" + json.dumps(measure(arguments.models[0], arguments.sets[0])))
        return
    print_header(["set", "model", "first fit, s", "second fit, s", "log-likelihood"])
    for name in arguments.sets:
        for model in arguments.models:
            python = arguments.bde_python if model == "bde" else sys.executable
            command = [python, __file__, name, "--here", "--models", model]
            output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
            seconds, scores = zip(*json.loads(output.splitlines()[-1]), strict=True)
            print_row([name, model, *(f"{s:.1f}" for s in seconds), f"{np.mean(scores):.3f}"])


if __name__ == "__main__":
    main()
