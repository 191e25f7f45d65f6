import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import credibly as cr
from credibly.questions import averages
from tests.saved_models.answers import FOLDER, new_rows
from tests.targets.kinds import KINDS, table_of

pytestmark = pytest.mark.filterwarnings("ignore::credibly.FitWarning")

FIGURES = ["before", "after", "mean", "median", "sd", "lower", "upper", "p_positive"]
SAVED = [path for path in sorted(FOLDER.glob("*.credibly")) if "pending" not in path.stem]


def trial(rng, rows=200):
    table = pd.DataFrame(
        {
            "treat": rng.integers(0, 2, rows),
            "age": rng.normal(40, 10, rows),
            "site": rng.choice(["a", "b", "c"], rows, p=[0.2, 0.5, 0.3]),
        }
    )
    signal = table.treat * (2 + 0.1 * (table.age - 40)) + 0.2 * table.age + (table.site == "c")
    return table.assign(y=signal + rng.normal(size=rows))


def own_effects(*arguments, **options):
    """What the model itself says of these very rows."""
    return cr.effects(*arguments, corrected=False, groups="seen", **options)


def predicted(model, X):
    """(outcomes,) averages over the rows."""
    if not hasattr(model, "classes_"):
        return model.predict(X).mean(keepdims=True)
    return model.predict_proba(X).mean(axis=0)[len(model.classes_) == 2 :]


def assert_like_two_predictions(table, model, before, after):
    # Predictions may use only 1,000 of the draws, and give all missing cells the same ones.
    slack = 4 * table["sd"].fillna(0).to_numpy() / 1000**0.5 + 1e-9
    difference = predicted(model, after) - predicted(model, before)
    assert (np.abs(table["mean"] - difference) <= slack + 1e-6 * np.abs(difference)).all()


def test_a_linear_model_gives_its_coefficients(rng):
    table = trial(rng)
    model = cr.fit("y ~ treat + age + site", table)
    found, exact = own_effects(model, table), model.summary().iloc[1:5]

    assert list(found) == ["column", "contrast", *FIGURES]
    assert found["contrast"].tolist() == ["1 vs 0", "per unit", "b vs a", "c vs a"]
    np.testing.assert_allclose(found["mean"], exact["mean"], rtol=1e-7)
    np.testing.assert_allclose(found["after"] - found["before"], found["mean"])
    names = ["sd", "lower", "upper"]
    np.testing.assert_allclose(found[names], exact[names], rtol=1e-6)
    chance = stats.t(195).cdf(exact["mean"] / exact["sd"] / (193 / 195) ** 0.5)
    np.testing.assert_allclose(found["p_positive"], chance, atol=1e-3)


def test_without_a_formula_the_commonest_level_is_the_reference(rng):
    table = trial(rng)
    X = table.drop(columns="y")
    found = cr.effects(cr.LinearRegressor().fit(X, table.y), X, "site")
    assert found["contrast"].tolist() == ["a vs b", "c vs b"]


def test_a_change_reaches_every_term_of_its_column(rng):
    table = trial(rng)
    model = cr.fit("y ~ treat * age + I(age^2) + log(age)", table)
    w = model.summary()["mean"]
    slopes = w["age"] + w["treat:age"] * table.treat + 2 * w["I(age^2)"] * table.age
    slopes += w["log(age)"] / table.age

    def mean(of, **arguments):
        return own_effects(model, table, of, **arguments)["mean"].to_numpy()

    assert mean("age") == pytest.approx(slopes.mean(), rel=1e-4)
    assert mean("age", by="treat") == pytest.approx(slopes.groupby(table.treat).mean(), rel=1e-4)
    assert mean("treat", at={"age": 55}) == pytest.approx(w["treat"] + 55 * w["treat:age"])
    weights = rng.integers(0, 4, len(table))
    assert mean("age", sample_weight=weights) == pytest.approx(np.average(slopes, 0, weights), 1e-4)


def test_a_ratio_under_a_log_link_is_the_exponential_of_the_coefficient(rng):
    table = trial(rng).assign(t=rng.uniform(1, 3, 200))
    table["y"] = rng.poisson(table.t * np.exp(0.4 * table.treat + 0.02 * table.age))
    model = cr.fit("y ~ treat + age", table, family="poisson", exposure="t", random_state=0)
    found, exact = own_effects(model, table, ratio=True), model.summary().iloc[1:]

    np.testing.assert_allclose(found[["lower", "upper"]], np.exp(exact[["lower", "upper"]]), 1e-5)
    np.testing.assert_allclose(found["mean"], np.exp(exact["mean"]), 1e-5)
    per_unit = own_effects(model, table, "treat", at={"t": 1})
    before, after = (model.predict(table.assign(treat=k)).sum() / table.t.sum() for k in (0, 1))
    assert per_unit["mean"][0] == pytest.approx(
        after - before, abs=4 * per_unit["sd"][0] / 1000**0.5
    )


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.stem)
def test_every_estimator_agrees_with_two_predictions(path):
    model = cr.load(path)
    X = pd.DataFrame(new_rows(model)).iloc[[1, 1]]  # complete: these models have few draws
    column = X.select_dtypes(float).columns[0]
    if "size" not in (getattr(model, "formula", None) or "size"):
        with pytest.raises(cr.DataError, match="does not use the column"):
            own_effects(model, X, column)
        return
    before, after = (X.copy() for _ in range(2))
    before[column], after[column] = 0.25, 0.75
    is_whole_mean = path.stem in ("v3-lognormal", "v3-weibull")  # which `predict` gives of a time
    until = np.inf if is_whole_mean else None
    found = own_effects(model, X, column, between=(0.25, 0.75), until=until)
    if path.stem == "v3-command-line-auto":  # with named groups, the model that has them answers
        model = model.models_[max(model.weights_, key=model.weights_.get)]
    assert_like_two_predictions(found, model, before, after)


@pytest.mark.parametrize("kind", KINDS)
def test_every_family_agrees_with_two_predictions(kind):
    table = table_of(kind, 150)
    model = cr.fit("y ~ x", table, **KINDS[kind], method="laplace", random_state=0)
    found = own_effects(model, table, step=0.5, until=np.inf if kind == "survival" else None)
    assert_like_two_predictions(found, model, table, table.assign(x=table.x + 0.5))


@pytest.mark.parametrize(
    "model",
    [
        cr.LinearRegressor(basis=cr.Polynomial(2)),
        cr.LinearClassifier(method="laplace", random_state=0),
        cr.NetworkRegressor(method="laplace", random_state=0),
    ],
    ids=["exact", "classes", "network"],
)
def test_with_gaps_it_agrees_with_two_predictions(model, rng):
    table = trial(rng)
    X = table.drop(columns="y").mask(rng.random((200, 3)) < 0.15)
    model.fit(X, table.y > 9 if isinstance(model, cr.LinearClassifier) else table.y)
    known = X.dropna(subset="age")

    found = own_effects(model, X, "site", between=("a", "c"))
    assert_like_two_predictions(found, model, X.assign(site="a"), X.assign(site="c"))
    found = own_effects(model, X, "age", step=2)
    assert_like_two_predictions(found, model, known, known.assign(age=known.age + 2))
    assert f"over the {len(known)} rows that have it" in found.attrs["notes"][0]


def test_a_missing_confounder_is_imputed_once_for_both_scenarios(rng):
    """Imputed again after the change, it would carry its own effect into the treatment's."""
    x = rng.normal(size=300)
    table = pd.DataFrame({"x": x, "treat": 1 * (x + rng.normal(size=300) > 0)})
    table["y"] = table.treat + 2 * x + rng.normal(size=300)
    table.loc[rng.random(300) < 0.3, "x"] = np.nan
    model = cr.fit("y ~ treat + x", table, random_state=0)
    found, exact = own_effects(model, table, ["treat", "x"]), model.summary().loc[["treat", "x"]]
    np.testing.assert_allclose(found[["mean", "sd"]], exact[["mean", "sd"]], rtol=1e-6)


def test_dealing_the_rows_out_changes_little(rng, monkeypatch):
    table = trial(rng, 600)
    table["y"] = rng.random(600) < expit(table.y - 9)
    model = cr.fit("y ~ treat * age", table, method="laplace", random_state=0)
    whole = own_effects(model, table)
    monkeypatch.setattr(averages, "WORK", averages.WORK // 8)  # some 60 rows for each draw
    dealt = own_effects(model, table)

    assert (dealt["mean"] != whole["mean"]).all()
    assert (np.abs(dealt["mean"] - whole["mean"]) < 0.02 * whole["sd"]).all()
    np.testing.assert_allclose(dealt["sd"], whole["sd"], rtol=0.05)


def test_memory_does_not_grow_with_rows_times_draws(rng):
    table = trial(rng)
    model = cr.fit("y ~ treat * age", table)
    many = table.sample(50_000, replace=True, random_state=0)
    tracemalloc.start()
    cr.effects(model, many, "treat")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50_000 * 16_000 * 8 / 50


def test_groups_in_general_get_the_interval_of_the_population_slope(rng):
    table = pd.DataFrame({"g": np.repeat(np.arange(12), 10), "x": np.tile(np.arange(10.0), 12)})
    table["y"] = rng.normal(5, 2, 12)[table.g] * table.x + rng.normal(size=120)
    model = cr.fit("y ~ x + (x | g)", table, random_state=0)
    found, slope = cr.effects(model, table), model.summary().loc["x"]

    assert found["column"].tolist() == ["x"]
    assert found["sd"][0] == pytest.approx(slope["sd"], rel=0.05)
    assert cr.effects(model, table, groups="seen")["sd"][0] < slope["sd"] / 5
    assert cr.effects(model, table, by="g")["by"].tolist() == list(range(12))


def test_a_share_from_0_to_1_gets_a_slope_whichever_rows_are_asked_about(rng):
    table = pd.DataFrame({"share": np.linspace(0, 1, 50), "y": rng.normal(size=50)})
    model = cr.fit("y ~ share", table)
    assert cr.effects(model, table.iloc[[0, -1]])["contrast"].tolist() == ["per unit"]


def test_dates_and_numbers_as_levels(rng):
    days = rng.integers(0, 300, 90)
    table = pd.DataFrame({"day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")})
    table = table.assign(dose=days % 3 * 5, y=0.1 * days + rng.normal(size=90))
    model = cr.fit("y ~ day + dose:day + factor(dose, ref=5)", table)
    found = cr.effects(model, table)
    month = cr.effects(model, table, "day", between=("2020-03-01", "2020-03-31"))

    assert found["contrast"].tolist() == ["per day", "0 vs 5", "10 vs 5"]
    assert month["contrast"][0] == "2020-03-31 vs 2020-03-01"
    assert month["mean"][0] == pytest.approx(30 * found["mean"][0], rel=1e-5)
    week = cr.effects(model, table, "day", step=np.timedelta64(7, "D"))
    assert week["mean"][0] == pytest.approx(7 * found["mean"][0], rel=1e-5)


def test_a_steep_slope_is_right_and_an_infinite_one_becomes_a_step(rng):
    table = pd.DataFrame({"income": np.exp(rng.normal(5, 3, 200)), "dose": np.arange(200) % 10})
    table["y"] = np.log(table.income) + np.sqrt(table.dose) + rng.normal(size=200)
    model = cr.fit("y ~ log(income) + sqrt(dose)", table)
    found, w = own_effects(model, table), model.summary()["mean"]

    assert found["contrast"].tolist() == ["per unit", "+1"]
    expected = [w["log(income)"] * np.mean(1 / table.income), w["sqrt(dose)"] * 10**0.5 / 10]
    np.testing.assert_allclose(found["mean"], expected, rtol=0.02)


def test_a_column_of_the_noise_is_not_called_surely_negative(rng):
    table = trial(rng)
    model = cr.fit("y ~ treat; noise ~ age", table, method="laplace", random_state=0)
    found = cr.effects(model, table, "age")
    assert found["p_positive"].isna().all()
    assert "By the form of the model" in found.attrs["notes"][0]


def test_a_mode_has_no_interval(rng):
    table = trial(rng)
    found = cr.effects(cr.fit("y ~ treat", table, method="map"), table)
    assert found[["sd", "lower", "upper", "p_positive"]].isna().all(axis=None)


def cautions(model, X, *arguments, **options):
    with warnings.catch_warnings(record=True) as raised:
        warnings.simplefilter("always")
        found = cr.effects(model, X, *arguments, **options)
    said = " ".join(found.attrs["cautions"])
    assert [(own.category, str(own.message)) for own in raised] == [(cr.EffectWarning, said)][
        : bool(said)
    ]
    return said


def test_a_question_beyond_the_data_says_so(rng):
    table = trial(rng)
    model = cr.fit("y ~ treat * age + site", table)
    assert not cautions(model, table)
    assert not cautions(model, table, "age", step=5)
    assert not cautions(model, table[table.treat == 1], "treat")
    for options in ({"step": 50}, {"between": (40, 120)}):
        assert "outside the range" in cautions(model, table, "age", **options)
    assert "outside the range" in cautions(model, table, "treat", at={"age": 120})
    assert "outside the range" in cautions(model, table.assign(age=table.age + 100), "age")

    table.loc[table.site == "a", "treat"] = 0
    said = cautions(cr.fit("y ~ treat + site", table), table, "treat")
    assert "'treat' = '1' is never seen with 'site' = 'a'" in said

    table["weight"] = 2 * table.age + rng.normal(size=200)
    said = cautions(cr.fit("y ~ age + weight", table), table, "age", step=5)
    assert "a combination of values that was never seen" in said


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"of": "agee"}, "no column 'agee'. Did you mean 'age'"),
        ({"of": "spare"}, "does not use the column 'spare'"),
        ({"by": "nowhere"}, "no column 'nowhere'"),
        ({"of": "site", "between": ("a", "z")}, "'z' is no level of 'site'"),
        ({"at": {"site": "z"}}, "'z' is no level of 'site'"),
        ({"at": {"age": "old"}}, "'age' holds numbers"),
        ({"at": {"age": [30, 40]}}, "one value for 'age'"),
        ({"of": "age", "at": {"age": 3}}, "both change and be fixed"),
        ({"between": (0, 1)}, "needs the one column"),
        ({"of": "age", "between": 3}, "two values"),
        ({"of": "site", "step": 1}, "step is for numbers"),
        ({"of": "age", "step": 0}, "other than 0"),
        ({"of": "age", "between": (-40, 40), "ratio": True}, "on either side"),
        ({"level": 90}, "between 0 and 1"),
    ],
)
def test_a_question_that_makes_no_sense_is_refused(arguments, message, rng):
    table = trial(rng).assign(spare=1.0)
    with pytest.raises(ValueError, match=message):
        cr.effects(cr.fit("y ~ treat + age + site", table), table, **arguments)


def test_the_training_trial_gives_the_difference_of_its_means(reference_data):
    table = pd.read_csv(reference_data / "mixed" / "training_trial.csv")
    found = cr.effects(cr.fit("re78 ~ treat", table), table).iloc[0]
    means = table.groupby("treat")["re78"].mean()
    assert found["mean"] == pytest.approx(means[1] - means[0], abs=0.01 * found["sd"])


def test_callbacks_agree_with_two_beta_binomials(reference_data):
    table = pd.read_csv(reference_data / "mixed" / "callbacks.csv")
    found = cr.effects(cr.fit("call ~ ethnicity", table, random_state=0), table).iloc[0]
    calls = table["call"].eq("yes").groupby(table["ethnicity"])
    first, second = (cr.BetaBinomial(0.5, 0.5).update(own.sum(), len(own)) for _, own in calls)
    sd = np.hypot(first.posterior.std(), second.posterior.std())

    assert found["class"] == "yes"
    assert found["mean"] == pytest.approx(
        second.posterior.mean() - first.posterior.mean(), abs=0.1 * sd
    )
    assert found["sd"] == pytest.approx(sd, rel=4 / 4000**0.5)
    assert found["p_positive"] == pytest.approx(second.probability_greater(first), abs=0.015)


@pytest.mark.slow
@pytest.mark.parametrize("link", ["identity", "logit"])
def test_intervals_cover_the_truth(link):
    inverse = expit if link == "logit" else np.positive
    covered = []
    for seed in range(400):
        rng = np.random.default_rng(seed)
        t, x = rng.integers(0, 2, 200), rng.normal(size=200)

        def expected(t, x):
            return inverse(-0.3 + 0.8 * t + 0.5 * x + 0.7 * t * x)

        mean = expected(t, x)
        y = rng.random(200) < mean if link == "logit" else mean + rng.normal(size=200)
        table = pd.DataFrame({"t": t, "x": x, "y": y})
        found = cr.effects(cr.fit("y ~ t * x", table, random_state=seed), table)
        truth = [expected(1, x) - expected(0, x), (expected(t, x + 1e-6) - mean) / 1e-6]
        truth = np.mean(truth, axis=1)
        covered.append((found["lower"] < truth) & (truth < found["upper"]))
    print(link, np.mean(covered, axis=0))
    assert (np.abs(np.mean(covered, axis=0) - 0.9) < 0.05).all()


@pytest.mark.parametrize("ask", [cr.effects, cr.plot.effects])
def test_weights_in_another_order_are_refused(ask, rng):
    table = trial(rng)
    with pytest.raises(cr.DataError, match="different orders"):
        ask(cr.fit("y ~ treat * age", table), table, "age", sample_weight=table.age.sort_values())


def test_groups_of_text_keep_the_order_that_the_fit_declared(rng):
    table = trial(rng)
    declared = table.astype({"site": pd.CategoricalDtype(["c", "a", "b"])})
    model = cr.fit("y ~ treat * site", declared)
    found, expected = (cr.effects(model, rows, "treat", by="site") for rows in (table, declared))
    assert found["by"].tolist() == ["c", "a", "b"]
    np.testing.assert_allclose(found["mean"], expected["mean"])


@pytest.mark.parametrize("offset", ["", "T00:00+09:00"])
def test_a_date_is_set_by_its_own_clock(offset, rng):
    days = pd.date_range("2024-01-01", periods=140, tz="America/Lima")
    table = pd.DataFrame({"day": days, "y": rng.normal(20 * (days.day_of_week == 6), 0.5)})
    weekend = [f"2024-02-03{offset}", f"2024-02-04{offset}"]
    found = cr.effects(cr.fit("y ~ weekday(day)", table), table, "day", between=weekend)
    assert found["mean"][0] == pytest.approx(20, abs=1)
    assert found["contrast"][0] == "2024-02-04 vs 2024-02-03"


@pytest.mark.parametrize("classes", [False, True])
def test_a_density_is_not_taken_at_the_targets_of_other_rows(classes, rng):
    X = pd.DataFrame({"x": rng.normal(size=40)})
    y = X["x"] + rng.normal(size=40)
    y, model = (
        (y > 0, cr.LinearClassifier(method="laplace")) if classes else (y, cr.LinearRegressor())
    )
    predictive = model.fit(X, y).predict_dist(X)
    np.testing.assert_array_equal(predictive.logpdf(y), predictive.logpdf(y.to_numpy()))
    with pytest.raises(cr.DataError, match="different orders"):
        predictive.logpdf(y.sort_values())
