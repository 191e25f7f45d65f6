"""The default sampler's bias, against NUTS on a small network.

    python benchmarks/network_bias.py

One layer of 8 units is fitted to 120 simulated rows, and predicts 500 new ones. Each run is set
against a long run of NUTS. A second run of NUTS shows how much of a gap is Monte Carlo error.
"""

import time

import numpy as np
from common import print_header, print_row

import credibly as cr

RUNS = {
    "nuts, another seed": {"method": "nuts", "draws": 1000},
    "mcmc, 10 times as long": {"method": "mcmc", "draws": 1000},
    "mcmc": {"method": "mcmc"},
    "laplace": {"method": "laplace"},
}


def main() -> None:
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (620, 3))
    y = np.sin(2 * X[:, 0]) + 0.5 * X[:, 1] ** 2 + 0.3 * rng.normal(size=620)

    def predictive(seed: int, **options: object):
        model = cr.NetworkRegressor(hidden=8, random_state=seed, **options).fit(X[:120], y[:120])
        return model.predict_dist(X[120:])

    reference = predictive(0, method="nuts", draws=1000)
    mean, sd, noise = reference.mean(), reference.model_std(), reference.noise_std()
    width, score = np.diff(reference.interval(), axis=0), reference.logpdf(y[120:]).mean()
    names = ["shift of the mean, in posterior sd", "posterior sd", "noise sd", "90% width"]
    print_header(["run", *names, "log-likelihood", "CPU seconds"])
    for name, options in RUNS.items():
        start = time.process_time()
        found = predictive(1, **options)
        seconds = time.process_time() - start
        ratios = (
            found.model_std() / sd,
            found.noise_std() / noise,
            np.diff(found.interval(), axis=0) / width,
        )
        print_row(
            [
                name,
                f"{np.sqrt(np.mean(((found.mean() - mean) / sd) ** 2)):.2f}",
                *(f"{ratio.mean() - 1:+.1%}" for ratio in ratios),
                f"{found.logpdf(y[120:]).mean() - score:+.3f}",
                f"{seconds:.1f}",
            ]
        )


if __name__ == "__main__":
    main()
