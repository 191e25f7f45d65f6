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


@pytest.fixture
def table(rng):
    x = rng.normal(size=60)
    level = np.digitize(x + rng.logistic(size=60), [-1, 1])
    columns = {"x": x, "y": x + rng.normal(size=60), "visits": rng.poisson(3, 60) * 1.0}
    columns |= {"stars": 2 * level + 1, "pain": np.array(["low", "mid", "high"])[level]}
    return pd.DataFrame(columns, index=3 * np.arange(60))


@pytest.mark.parametrize(("target", "family"), [("visits", "poisson"), ("stars", "ordinal")])
def test_counts_and_classes_are_the_whole_numbers_of_the_table(target, family, table):
    tree = cr.fit(f"{target} ~ 1", table, family=family, method="laplace").to_datatree(table)
    observed, predicted = (tree[own][target] for own in ("observed_data", "posterior_predictive"))
    assert observed.to_series().to_dict() == table[target].to_dict()
    assert observed.dtype == predicted.dtype == np.int64
    assert float(predicted.mean()) == pytest.approx(table[target].mean(), abs=0.1)
    assert "coef" not in tree["posterior"]


def test_classes_that_are_text_are_codes_with_a_key(table):
    model = cr.fit("pain ~ x", table, ordered=["low", "mid", "high"], method="laplace")
    tree = model.to_datatree(table.to_dict("list"))
    assert np.take(tree.attrs["classes"], tree["observed_data"]["pain"]).tolist() == [
        *table["pain"]
    ]


def test_the_log_likelihood_is_left_out_where_arviz_would_misread_it(table):
    gappy = table.assign(x=table["x"].mask(table.index < 20))
    weighted = cr.fit("y ~ x", table, sample_weight=[0.5, 1.5] * 30)
    for tree in (weighted.to_datatree(table), cr.fit("y ~ x", gappy).to_datatree(gappy)):
        assert "observed_data" in tree.children
        assert "log_likelihood" not in tree.children
    dropping = cr.fit("y ~ x", gappy, missing="drop", sample_weight=np.ones(60), random_state=0)
    found = azs.loo(dropping.to_datatree(gappy)).elpd
    assert found == pytest.approx(cr.loo(dropping, gappy).elpd, abs=0.3)


@pytest.mark.parametrize(
    "kind", [pytest.param(k, marks=[pytest.mark.slow] * (k != "horseshoe")) for k in KINDS]
)
def test_plots(kind, rng, azp):
    tree = exported(kind, rng)[-1]
    for plot in (azp.plot_trace, azp.plot_forest, azp.plot_dist, azp.plot_rank):
        drawn = plot(tree, var_names=["coef"], backend="matplotlib")
        assert any(axes.has_data() for axes in drawn.viz["figure"].item().axes)
    assert azp.plot_ppc_dist(tree, backend="matplotlib").viz["figure"].item().axes
