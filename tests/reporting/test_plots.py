import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import rcParams
from matplotlib.figure import Figure

import credibly as cr

ODD = r"_cost $\nothing{ in $"


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            ODD: rng.normal(size=200),
            "size": rng.uniform(0, 100, 200),
            "city": rng.choice(["Bern", ODD], 200),
            "member": rng.random(200) < 0.5,
            # Too few dates to show a drift, even by chance, so that the regression is exact.
            "day": pd.Timestamp("2020")
            + pd.to_timedelta(rng.integers(0, 900, 200) // 90 * 90, "D"),
        }
    )
    return X, X[ODD] + 0.05 * X["size"] + rng.normal(size=200)


@pytest.fixture(scope="module")
def regressor(table):
    return cr.LinearRegressor().fit(*table)


@pytest.fixture(scope="module")
def classifier(table):
    X, y = table
    return cr.LinearClassifier(random_state=0).fit(X, np.digitize(y, [1.5, 3.5]))


@pytest.fixture
def ax():
    """Drawn at the end, which is when Matplotlib would choke on text."""
    settings, figure = dict(rcParams), Figure()
    yield figure.subplots()
    figure.savefig(io.BytesIO())
    assert dict(rcParams) == settings


def test_coefficients(regressor, ax):
    assert cr.plot.coefficients(regressor, most=2, ax=ax) is ax
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(ends, regressor.summary().loc[["size", ODD], ["lower", "upper"]])


def test_bands_keep_model_and_noise_apart(regressor, table, ax):
    cr.plot.bands(regressor, table[0], "size", table[1], ax=ax)
    outer, inner = (np.ptp(band.get_paths()[0].vertices[:2, 1]) for band in ax.collections[:2])
    assert outer == pytest.approx(2 * 1.65, rel=0.15)
    assert inner < outer / 4
    assert np.polyfit(*ax.lines[0].get_data(), 1)[0] == pytest.approx(regressor.coef_[1])


@pytest.mark.parametrize("column", [ODD, "city", "member", "day"])
def test_bands_of_class_probabilities_add_up_to_one(classifier, table, ax, column):
    cr.plot.bands(classifier, table[0], column, ax=ax)
    np.testing.assert_allclose(sum(line.get_ydata() for line in ax.lines), 1)


def test_the_decision_surface_is_least_sure_far_from_the_rows(classifier, table, ax):
    cr.plot.decision_surface(classifier, table[0], (ODD, "size"), uncertainty=True, ax=ax)
    doubt = ax.images[0].get_array()
    assert doubt[0, -1] > 2 * doubt[35, 35] > 0
    with pytest.raises(cr.DataError, match="two different numeric columns"):
        cr.plot.decision_surface(classifier, table[0], (ODD, "city"), ax=ax)


def test_the_posterior_is_narrower_than_the_prior(table, ax):
    cr.plot.prior_and_posterior(cr.LinearRegressor(prior=cr.Normal(0, 0.2)).fit(*table), ax=ax)
    prior, posterior = (patch.get_data().values for patch in ax.patches)
    assert ax.get_xlabel() == "size"
    assert posterior.max() > 20 * prior.max()


def test_traces(classifier, regressor, ax):
    assert len(cr.plot.traces(classifier, "2: size", ax=ax).lines) == classifier.diagnostics_.chains
    with pytest.raises(ValueError, match="no chains"):
        cr.plot.traces(regressor)


def test_calibration_and_comparison(regressor, table, ax):
    curve = cr.plot.calibration(cr.check(regressor, *table), ax=ax).lines[1]
    np.testing.assert_allclose(*curve.get_data(), atol=0.1)
    ax.clear()
    models = {"all": regressor, ODD: cr.LinearRegressor().fit(table[0][["size"]], table[1])}
    compared = cr.compare(models, *table)
    dots = cr.plot.comparison(compared, ax=ax).collections[1].get_offsets()[:, 0]
    np.testing.assert_allclose(dots, compared["elpd_diff"])


def test_effects_as_intervals(table, regressor, ax):
    found = cr.effects(regressor, table[0], ["city", "size"], by="member")
    cr.plot.effects(found, ax=ax)
    np.testing.assert_allclose(ax.collections[1].get_offsets()[:, 0], found["mean"])
    assert ax.get_yticklabels()[-1].get_text() == "size: per unit, True"


def test_an_effect_as_a_curve_for_each_group(table, regressor, ax):
    X = table[0]
    cr.plot.effects(regressor, X, ODD, by="city", corrected=False, ax=ax)
    (across, heights), bern = ax.lines[0].get_data(), X[X["city"] == "Bern"]
    assert len(ax.lines) == len(ax.collections) == 2
    assert heights[3] == pytest.approx(regressor.predict(bern.assign(**{ODD: across[3]})).mean())


def test_a_curve_is_checked_as_effects_are(table, regressor, ax):
    with pytest.warns(cr.EffectWarning, match="outside the range"):
        cr.plot.effects(regressor, table[0], ODD, at={"size": 500}, ax=ax)
    with pytest.raises(TypeError, match="bye"):
        cr.plot.effects(regressor, table[0], ODD, bye="city", ax=ax)


def test_a_curve_for_each_class_along_a_date(table, classifier, ax):
    cr.plot.effects(classifier, table[0][:20], "day", ax=ax)
    np.testing.assert_allclose(sum(line.get_ydata() for line in ax.lines), 1)


def test_an_explanation_has_the_largest_first(table, regressor, classifier, ax):
    found = cr.explain(regressor, table[0], [4, 5])
    cr.plot.explanation(found, row=5, ax=ax)
    sizes = found[found["row"] == 5]["mean"].abs().sort_values(ascending=False)
    np.testing.assert_allclose(np.abs(ax.collections[1].get_offsets()[:, 0]), sizes)
    cr.plot.explanation(classifier, table[0][:20], 0, ax=ax)
    assert f"chance of {classifier.predict(table[0][:1])[0]}" in ax.get_xlabel()


def test_groups_are_in_order(table, regressor, ax):
    X, y = table
    model = cr.LinearRegressor(group_by="city", random_state=0).fit(X, y + (X["city"] != "Bern"))
    cr.plot.groups(model, ax=ax)
    assert ax.get_yticklabels()[-1].get_text() == "Bern"
    with pytest.raises(ValueError, match="no groups"):
        cr.plot.groups(regressor, ax=ax)
