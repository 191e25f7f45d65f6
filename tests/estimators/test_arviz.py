"""`to_datatree` with the two packages whose functions ArviZ 1.x offers as its own."""

from contextlib import suppress

import arviz_stats as azs
import numpy as np
import pandas as pd
import pytest

import credibly as cr

pytestmark = pytest.mark.filterwarnings("ignore:.*deprecated (in|since) [Mm]atplotlib")
KINDS = ["logistic", "softmax", "groups", "horseshoe"]


@pytest.fixture
def azp():
    """The last arviz-plots for Python 3.11 needs Matplotlib's `style.core`, and colours as text."""
    import matplotlib.pyplot as plt

    with suppress(ImportError):
        import matplotlib.style.core  # noqa: F401
    import arviz_plots

    plt.switch_backend("agg")
    with plt.rc_context({"axes.prop_cycle": plt.cycler(color=["red", "green", "blue", "gray"])}):
        yield arviz_plots
    plt.close("all")


def exported(kind, rng):
    X = pd.DataFrame(rng.normal(size=(120, 3)), columns=list("abc")).assign(g=np.arange(120) % 6)
    y = X["a"] - X["b"] + rng.logistic(size=120)
    model, y = {
        "logistic": (cr.LinearClassifier(), y > 0),
        "softmax": (cr.LinearClassifier(), np.digitize(y, [-1, 1])),
        "groups": (cr.LinearRegressor(group_by="g", family="student_t"), y),
        "horseshoe": (cr.LinearRegressor(prior=cr.Horseshoe()), y),
    }[kind]
    return model, X, y, model.set_params(random_state=0).fit(X, y).to_datatree(X, y)


@pytest.mark.parametrize("kind", KINDS)
def test_summary_and_loo(kind, rng):
    model, X, y, tree = exported(kind, rng)
    table = azs.summary(tree, var_names=["coef"], round_to="none")
    np.testing.assert_allclose(table["mean"].astype(float), model.coef_.ravel())
    assert azs.loo(tree).elpd == pytest.approx(cr.loo(model, X, y).elpd, abs=0.3)


@pytest.mark.parametrize(
    "kind", [pytest.param(k, marks=[pytest.mark.slow] * (k != "horseshoe")) for k in KINDS]
)
def test_plots(kind, rng, azp):
    tree = exported(kind, rng)[-1]
    for plot in (azp.plot_trace, azp.plot_forest, azp.plot_dist, azp.plot_rank):
        drawn = plot(tree, var_names=["coef"], backend="matplotlib")
        assert any(axes.has_data() for axes in drawn.viz["figure"].item().axes)
    assert azp.plot_ppc_dist(tree, backend="matplotlib").viz["figure"].item().axes
