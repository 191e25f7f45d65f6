"""`to_datatree` with the two packages whose functions ArviZ 1.x offers as its own."""

from contextlib import suppress

import arviz_stats as azs
import numpy as np
import pandas as pd
import pytest

import credibly as cr


@pytest.mark.parametrize("kind", ["logistic", "softmax", "groups", "horseshoe"])
def test_summary_loo_and_plots(kind, rng):
    import matplotlib.pyplot as plt

    # The last arviz-plots for Python 3.11 counts on this module, which Matplotlib no longer loads.
    with suppress(ImportError):
        import matplotlib.style.core  # noqa: F401
    import arviz_plots as azp

    plt.switch_backend("agg")
    X = pd.DataFrame(rng.normal(size=(120, 3)), columns=list("abc")).assign(g=np.arange(120) % 6)
    y = X["a"] - X["b"] + rng.logistic(size=120)
    model, y = {
        "logistic": (cr.LinearClassifier(), y > 0),
        "softmax": (cr.LinearClassifier(), np.digitize(y, [-1, 1])),
        "groups": (cr.LinearRegressor(group_by="g", family="student_t"), y),
        "horseshoe": (cr.LinearRegressor(prior=cr.Horseshoe()), y),
    }[kind]
    tree = model.set_params(random_state=0).fit(X, y).to_datatree(X, y)

    table = azs.summary(tree, var_names=["coef"], round_to="none")
    np.testing.assert_allclose(table["mean"].astype(float), model.coef_.ravel())
    assert azs.loo(tree).elpd == pytest.approx(cr.loo(model, X, y).elpd, abs=0.3)
    for plot in (azp.plot_trace, azp.plot_forest, azp.plot_dist, azp.plot_rank):
        drawn = plot(tree, var_names=["coef"], backend="matplotlib")
        assert any(axes.has_data() for axes in drawn.viz["figure"].item().axes)
    check = azp.plot_ppc_dist
    assert check(tree, backend="matplotlib").viz["figure"].item().axes
    plt.close("all")
