"""Effects are right by default, whatever is wrong with the model."""

import dask.dataframe
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import credibly as cr
from benchmarks import designs
from credibly.assess.robust import gathering
from tests.saved_models.answers import FOLDER, new_rows

pytestmark = pytest.mark.filterwarnings("ignore::credibly.FitWarning")

FIGURES = ["mean", "sd", "lower", "upper"]


def covers_as_it_should(found):
    """Whether these independent trials are consistent with 85 to 96%, within 3 sds."""
    low, high = (stats.binom(len(found), p).ppf(q) for p, q in ((0.85, 0.001), (0.96, 0.999)))
    return low <= sum(found) <= high


def least_squares(X, y, weights=1.0):
    """The coefficients, and each row's share of their errors with and without HC2's factor."""
    X = np.column_stack([np.ones(len(y)), X])
    influence = np.linalg.solve(X.T * weights @ X, X.T * weights)
    shares = influence * (y - X @ (influence @ y))
    return influence @ y, shares, shares / np.sqrt(1 - np.vecdot(X, influence.T))


def cells():
    for design in designs.FAULTY + designs.CLEAN:
        for model in designs.linear_models(design):
            yield pytest.param(design, model, id=f"{design.__name__}-{model}")


@pytest.mark.slow
@pytest.mark.parametrize(("design", "model"), list(cells()))
def test_the_interval_covers(design, model):
    tables = [design(rng, 400) for rng in designs.generators(60)]
    assert covers_as_it_should([own.covers(own.effect(own.fit(model))) for own in tables])


@pytest.mark.parametrize(
    ("design", "model"),
    [
        (designs.gaps, "linear"),
        (designs.gaps_by_target, "linear"),
        (designs.wrong_family, "formula"),
    ],
)
def test_a_bias_of_the_model_is_taken_out(design, model, rng):
    simulated = design(rng, 4000)
    fitted = simulated.fit(model)
    errors = [
        abs(effect["mean"] - simulated.truth) / effect["sd"]
        for effect in (simulated.effect(fitted, corrected=own) for own in (True, False))
    ]
    assert errors[0] < 3.5 < errors[1]


@pytest.mark.parametrize("prior", [None, cr.Horseshoe(), cr.Normal(scale=0.01)], ids=repr)
def test_under_any_prior_it_is_least_squares_with_robust_errors(prior, rng):
    table = designs.shrinkage(rng, 300).table
    X, y = table.drop(columns="y"), table["y"] * (1 + 2 * table["t"])
    model = cr.LinearRegressor(prior=prior, random_state=0).fit(X, y)
    found, (coef, _, shares) = cr.effects(model, X), least_squares(X, y.to_numpy())
    np.testing.assert_allclose(found["mean"], coef[1:], atol=1e-5)
    np.testing.assert_allclose(found["sd"], np.linalg.norm(shares[1:], axis=1), rtol=0.03)
    assert found.attrs["corrected"]
    assert not cr.effects(model, X, "t", corrected=False).attrs["corrected"]


@pytest.mark.parametrize(
    "options",
    [
        {"family": "gamma", "zeros": "hurdle"},
        {"family": "lognormal", "zeros": "hurdle"},
        {"family": "student_t"},
    ],
    ids=["gamma", "lognormal", "student_t"],
)
def test_under_any_family_two_arms_are_compared_as_by_welch(options, rng):
    table = designs.long_tail(rng, 3000).table
    found = cr.effects(cr.fit("y ~ t", table, **options, random_state=0), table).iloc[0]
    arms = table.groupby("t")["y"]
    assert found["sd"] == pytest.approx(np.linalg.norm(arms.sem()), rel=0.03)
    assert found["mean"] == pytest.approx(arms.mean().diff()[1], abs=0.1 * found["sd"])


@pytest.mark.parametrize("kind", ["network", "auto"])
def test_a_flexible_model_gives_each_segment_its_own_effect(kind, rng):
    table = designs.shrinkage(rng, 600).table.iloc[:, -6:].assign(g=rng.choice(["a", "b"], 600))
    table["y"] += 0.4 * table["t"] * (table["g"] == "a")
    X, network = (
        table.drop(columns="y"),
        cr.NetworkRegressor(method="laplace", hidden=8, random_state=0),
    )
    candidates = {"linear": cr.LinearRegressor(), "network": network}
    model = (
        network if kind == "network" else cr.AutoRegressor(candidates=candidates, random_state=0)
    )
    found = cr.effects(model.fit(X, table["y"]), X, "t", by="g")
    for (_, rows), effect in zip(table.groupby("g"), found.itertuples(), strict=True):
        others = rows.filter(like="x")  # for which it adjusts by curves
        columns = np.column_stack([others, others**2, others**3, rows["t"]])
        coef, _, shares = least_squares(columns, rows["y"].to_numpy())
        assert effect.mean == pytest.approx(coef[-1], abs=0.6 * effect.sd)
        assert effect.sd == pytest.approx(np.linalg.norm(shares[-1]), rel=0.15)
    with pytest.raises(cr.DataError, match=r"t \* side"):
        cr.effects(model, X.assign(side=X["x19"] > 0), "t", by="side")


def test_a_linear_model_without_a_formula_does_too(rng):
    table = designs.mixed(rng, 600).table[["t", "u", "g", "y"]]
    table["y"] += 2 * table["t"] * (table["g"] == "a")
    X = table.drop(columns="y")
    found = cr.effects(cr.LinearRegressor().fit(X, table["y"]), X, "t", by="g")
    each = [
        least_squares(rows[["u", "t"]], rows["y"].to_numpy())[0][-1]
        for _, rows in table.groupby("g")
    ]
    np.testing.assert_allclose(found["mean"], each, rtol=1e-6)


def test_a_treatment_that_is_part_of_a_grouping_is_about_groups_in_general(rng):
    table = pd.DataFrame({"worker": np.arange(120) % 6, "t": np.repeat(["a", "b"], 60)})
    table["y"] = rng.normal(0, 3, 12)[table["worker"] + 6 * (table["t"] == "b")] + rng.normal(
        size=120
    )
    model = cr.fit("y ~ t + (1 | worker) + (1 | worker:t)", table, random_state=0)
    assert cr.effects(model, table)["sd"][0] == pytest.approx(
        model.summary()["sd"]["t[b]"], rel=0.1
    )


def test_by_is_refused_where_the_model_assumes_the_answer(rng):
    table = designs.mixed(rng, 300).table
    with pytest.raises(cr.DataError, match=r'"t \* g"'):
        cr.effects(cr.fit("y ~ t + g", table), table, "t", by="g")
    with pytest.raises(cr.DataError, match=r'"\(t \| g\)"'):
        cr.effects(cr.fit("y ~ t + (1 | g)", table, method="laplace"), table, "t", by="g")
    assert set(cr.effects(cr.fit("y ~ t * g + u", table), table, by="g")["column"]) == {"t", "g"}


@pytest.mark.parametrize(
    "design", [designs.shrinkage, designs.noisy_arm, designs.shrinkage_of_chances]
)
def test_updates_streams_and_files_agree_with_one_fit(design, rng, tmp_path):
    simulated = design(rng, 1200)
    whole, table = simulated.fit("linear"), simulated.table
    X, updated = table.drop(columns="y"), type(whole)(**whole.get_params())
    for start, stop in ((0, 100), (100, 101), (101, 700), (700, 1200)):
        updated.partial_fit(X[start:stop], table["y"][start:stop]).save(tmp_path / "m")
        updated = cr.load(tmp_path / "m")
    lazy = dask.dataframe.from_pandas(table, npartitions=3)
    streamed = type(whole)(**whole.get_params()).fit(lazy[list(X)], lazy["y"])
    expected = simulated.effect(whole)
    for model in (updated, streamed):
        found = simulated.effect(model)
        assert found["mean"] == pytest.approx(expected["mean"], abs=0.1 * expected["sd"])
        assert found["sd"] == pytest.approx(expected["sd"], rel=0.05)


def test_an_update_beside_groups_takes_out_the_pull_too(rng):
    simulated = designs.shrinkage(rng, 800)
    table = simulated.table.assign(g=np.arange(800) % 20)
    X, y = table.drop(columns="y"), table["y"] + rng.normal(size=20)[table["g"]]
    model = cr.LinearRegressor(group_by="g", method="laplace", random_state=0)
    expected, own = (
        cr.effects(model.fit(X, y), X, "t", corrected=c).iloc[0] for c in (True, False)
    )
    found = cr.effects(model.fit(X[:300], y[:300]).partial_fit(X[300:], y[300:]), X, "t").iloc[0]
    assert (
        abs(found["mean"] - expected["mean"])
        < 0.15 * found["sd"]
        < abs(own["mean"] - expected["mean"])
    )


def test_a_long_stream_has_the_clusters_of_all_its_rows(rng, monkeypatch):
    monkeypatch.setattr("credibly.batches.census.SAMPLE_ROWS", 1500)
    simulated = designs.clusters(rng, 6000)
    lazy = dask.dataframe.from_pandas(simulated.table, npartitions=3)
    for options in ({}, {"cluster": "clinic"}):
        expected = simulated.effect(simulated.fit(**options))
        found = simulated.effect(cr.fit(simulated.formula, lazy, **options))
        assert found[FIGURES].tolist() == pytest.approx(expected[FIGURES].tolist(), rel=0.01)


def test_a_sample_of_a_long_table_keeps_its_rare_arm_and_its_tail(rng, monkeypatch):
    t = 1 * (rng.permutation(40_000) < 40)
    table = pd.DataFrame({"t": t, "u": rng.normal(size=len(t))})
    table["y"] = rng.lognormal(0, 1.5, len(t)) + 30 * t * rng.normal(size=len(t))
    expected = cr.effects(cr.fit("y ~ t + u", table), table)
    monkeypatch.setattr(gathering, "MOST_ROWS", 2000)
    found = cr.effects(cr.fit("y ~ t + u", table), table)
    np.testing.assert_allclose(found["sd"], expected["sd"], rtol=0.08)
    assert (found["sd"] != expected["sd"]).all()


def test_units_origins_order_and_copies_change_nothing(rng):
    table = designs.growing_noise(rng, 120).table.assign(w=rng.integers(1, 4, 120))

    def figures(table, **options):
        return cr.effects(cr.fit("y ~ t + u", table, **options), table, "t")[FIGURES].to_numpy()

    expected = figures(table)
    np.testing.assert_allclose(figures(table.sample(frac=1, random_state=0)), expected, 1e-6)
    np.testing.assert_allclose(figures(table.assign(t=table.t + 1e6)), expected, 1e-6)
    np.testing.assert_allclose(
        figures(table.assign(t=table.t * 1e6, y=table.y / 1e6)), expected / 1e12, 1e-6
    )
    copied = table.loc[table.index.repeat(table["w"])].sample(frac=1, random_state=0)
    np.testing.assert_allclose(figures(table, sample_weight="w"), figures(copied), 1e-6)


@pytest.mark.parametrize("events", [0, 1, 6])
def test_rare_events_keep_about_the_uncertainty_of_jeffreys(events):
    table = pd.DataFrame(
        {"t": np.repeat([0, 1], 100), "y": np.arange(200) % 100 < np.repeat([events, 10], 100)}
    )
    model = cr.fit("y ~ t", table.sample(frac=1, random_state=0), random_state=0)
    before, after = (stats.beta(k + 0.5, 100.5 - k).rvs(10**5, k) for k in (events, 10))
    found, ratio = (cr.effects(model, table, ratio=own).iloc[0] for own in (False, True))
    assert found["before"] == pytest.approx(before.mean(), rel=0.1)
    assert found["sd"] == pytest.approx(np.std(after - before), rel=0.1)
    assert ratio["lower"] == pytest.approx(np.quantile(after / before, 0.05), rel=0.2)
    assert ratio["median"] == pytest.approx(np.median(after / before), rel=0.25)


def test_probabilities_of_several_classes_stay_in_range_and_sum_to_1(rng):
    t = rng.permutation(300) % 2
    y = np.where(t, rng.choice(list("abc"), 300), rng.choice(list("ab"), 300))
    X = pd.DataFrame({"t": t, "u": rng.normal(size=300)})
    found = cr.effects(cr.LinearClassifier(random_state=0).fit(X, y), X, "t")
    np.testing.assert_allclose(found[["before", "after"]].sum(), 1)
    shares = pd.crosstab(y, t, normalize="columns")
    np.testing.assert_allclose(found[["before", "after"]], shares, atol=0.012)
    assert (found["before"] > 0).all()


def test_clusters_that_are_found_are_named_in_a_line(rng):
    for design, words in (
        (designs.clusters, "within each 'clinic'"),
        (designs.time, "along 'day'"),
    ):
        simulated = design(rng, 600)
        model = simulated.fit()
        found, own = (cr.effects(model, simulated.table, "t", corrected=c) for c in (True, False))
        assert words in found.attrs["notes"][0]
        assert found["sd"][0] > 1.3 * own["sd"][0]
        assert "read effects" in repr(model.summary())
        assert not found.attrs["cautions"]


def test_a_network_does_not_hide_that_an_effect_differs_between_groups(rng):
    clinic, t = np.arange(600) % 15, rng.normal(size=600)
    slopes = rng.normal(0.5, 0.5, 15)
    y = rng.normal(size=15)[clinic] + slopes[clinic] * t + rng.normal(0, 0.5, 600)
    X = pd.DataFrame({"t": t, "clinic": [f"c{own}" for own in clinic]})
    found = cr.effects(cr.NetworkRegressor(random_state=0).fit(X, y), X, "t")
    assert found["sd"][0] == pytest.approx(slopes.std(ddof=1) / 15**0.5, rel=0.35)
    assert "within each 'clinic'" in found.attrs["notes"][0]


def test_clean_tables_seldom_get_a_line():
    def is_silent(rng):
        table = designs.mixed(rng, 200).table.assign(id=range(200), ward=rng.integers(0, 12, 200))
        return not cr.effects(cr.fit("y ~ t + u + g + age + income", table), table, "t").attrs[
            "notes"
        ]

    assert sum(map(is_silent, designs.generators(40))) >= stats.binom(40, 0.9).ppf(0.001)


def test_a_second_outcome_is_no_cluster(rng):
    t = rng.permutation(600) % 2
    mood = t + rng.normal(size=600)
    rating = np.digitize(mood + rng.normal(0, 0.5, 600), [-0.6, 0.2, 0.8, 1.6])
    table = pd.DataFrame({"t": t, "y": mood + rng.normal(0, 0.5, 600)})
    for other in (rating, np.array(list("cebad"))[rating], (4 * mood).round()):
        rows = table.assign(other=other)
        assert not cr.effects(cr.fit("y ~ t", rows), rows).attrs["notes"]


def test_nor_is_an_unused_count_that_goes_with_an_input(rng):
    for _ in range(5):
        x = rng.normal(size=600)
        rows = pd.DataFrame({"x": x, "y": rng.gamma(2, np.exp(0.6 * x))})
        rows["visits"] = rng.poisson(np.exp(1.4 + 0.6 * x))
        assert "visits" not in " ".join(cr.effects(cr.fit("y ~ x", rows), rows).attrs["notes"])


def test_declared_clusters_give_the_cluster_robust_error(rng):
    table = designs.clusters(rng, 2000).table
    model = cr.LinearRegressor(cluster="clinic").fit(table.drop(columns="y"), table["y"])
    shares = least_squares(table[["t", "u"]], table["y"].to_numpy())[1]
    expected = np.linalg.norm(pd.DataFrame(shares.T).groupby(table["clinic"]).sum(), axis=0)
    assert model.coef_names_ == ["t", "u"]
    np.testing.assert_allclose(model.summary()["sd"][:3], expected, rtol=0.03)
    np.testing.assert_allclose(cr.effects(model, table)["sd"], expected[1:], rtol=0.04)


def test_a_cluster_with_a_coefficient_of_its_own_keeps_its_uncertainty(rng):
    table = designs.panel(rng, 400).table.assign(y=rng.normal(size=400))
    plain, clustered = (cr.fit("y ~ t + state", table, cluster=own) for own in (None, "state"))
    sds = [cr.effects(own, table, "state")["sd"].mean() for own in (plain, clustered)]
    assert sds[1] > 0.9 * sds[0]


def test_a_level_without_events_keeps_its_uncertainty_under_clusters(rng):
    table = pd.DataFrame({"clinic": np.arange(600) % 40, "g": np.repeat(["a", "b"], [560, 40])})
    table["y"] = (rng.random(600) < 0.2) & (table["g"] == "a")
    plain, clustered = (
        cr.fit("y ~ g", table, cluster=own, random_state=0) for own in (None, "clinic")
    )
    assert clustered.summary()["sd"]["g[b]"] >= plain.summary()["sd"]["g[b]"]
    assert cr.effects(clustered, table)["upper"][0] > 0.015 - table["y"][:560].mean()


def test_clusters_that_make_no_sense_are_refused(rng):
    table = designs.clusters(rng, 200).table
    for rows, message in (
        (table.assign(clinic=1), "two or more values"),
        (table.assign(clinic=table["clinic"].mask(table.index == 3)), "missing in row 3"),
        (table.drop(columns="clinic"), "cluster must name a column"),
    ):
        with pytest.raises(cr.DataError, match=message):
            cr.fit("y ~ t", rows, cluster="clinic")
    model = cr.fit("y ~ t + u", table[table["clinic"] < 6], cluster="clinic")
    with pytest.raises(cr.DataError, match="share a 'clinic'"):
        model.partial_fit(table[table["clinic"] > 4])
    found = model.partial_fit(table[table["clinic"] > 5]).summary()
    assert found["sd"]["t"] > 1.3 * cr.fit("y ~ t + u", table).summary()["sd"]["t"]


@pytest.mark.parametrize("scale", [1e-3, 1, 1e3])
def test_survey_weights_give_the_design_based_mean_at_any_scale(scale, rng):
    table = pd.DataFrame({"w": scale * rng.lognormal(0, 0.7, 500)})
    table["y"] = np.log(table["w"] / scale) + rng.normal(size=500)
    model = cr.fit("y ~ 1", table, sample_weight="w")
    coef, shares, _ = least_squares(
        np.empty((500, 0)), table["y"].to_numpy(), table["w"].to_numpy()
    )
    assert model.summary().loc["intercept", "mean"] == pytest.approx(coef[0], rel=1e-3)
    assert model.summary().loc["intercept", "sd"] == pytest.approx(np.linalg.norm(shares), rel=0.02)
    assert "survey weights" in model.notes_[0]
    assert np.isfinite(cr.loo(model, table, sample_weight="w").elpd)


def test_what_the_weights_are_taken_for(rng):
    def is_survey(table, **options):
        model = cr.fit("y ~ t", table, sample_weight="w", method="laplace", **options)
        return "design-based" in repr(model.summary())

    cells = pd.MultiIndex.from_product(
        [range(2), range(12), [False, True]], names=["t", "site", "y"]
    )
    counts = cells.to_frame(index=False).assign(w=rng.integers(20, 900, 48), row=range(48))
    people = designs.survey(rng, 300).table.rename(columns={"weight": "w"})
    assert not is_survey(counts)
    assert not is_survey(people.assign(w=rng.integers(1, 5, 300)))
    assert not is_survey(people, weighting="counts")
    assert is_survey(people)
    assert is_survey(people.assign(id=range(300), age=rng.integers(18, 90, 300)))
    assert is_survey(counts, weighting="survey")


def test_averages_count_rows_by_their_weights_and_trials():
    cells = pd.DataFrame({"t": [0, 1, 0, 1], "s": list("aabb"), "n": [900, 900, 100, 100]})
    cells["k"] = [180, 270, 20, 90]
    model = cr.fit("k ~ t * s", cells, trials="n", random_state=0)
    by_trials = cr.effects(model, cells, "t", at={"n": 1}).iloc[0]
    rows = pd.concat(
        [cells.assign(y=1, w=cells.k), cells.assign(y=0, w=cells.n - cells.k)], ignore_index=True
    )
    model = cr.fit("y ~ t * s", rows, sample_weight=rows["w"], random_state=0)
    by_weights = cr.effects(model, rows, "t").iloc[0]
    for found in (by_trials, by_weights):
        assert found["mean"] == pytest.approx(0.16, abs=0.002)
        assert found["sd"] == pytest.approx(0.019, rel=0.05)
    with pytest.raises(cr.DataError, match="Pass sample_weight"):
        cr.effects(model, rows.drop(columns="w"), "t")


def test_a_figure_that_is_the_models_own_says_so(rng, tmp_path):
    X, y = rng.normal(size=(30, 29)), rng.normal(size=30)
    old = cr.load(FOLDER / "v1-exact.credibly")
    for reason, model, rows in (
        ("too few rows", cr.LinearRegressor().fit(X, y), X),
        ("only the mode", cr.LinearRegressor(method="map").fit(X, y), X),
        ("an earlier release", old, new_rows(old)),
    ):
        found = cr.effects(model, rows, 0)
        assert not found.attrs["corrected"]
        assert "no findings, since" in found.attrs["notes"][-1]
        assert reason in found.attrs["notes"][-1]
    cr.report(
        cr.LinearRegressor().fit(X, 9 * X[:, 0] + y), X, 9 * X[:, 0] + y, tmp_path / "page.html"
    )
    page = (tmp_path / "page.html").read_text()
    assert "no finding" in page
    assert 'class="clear"' not in page


def test_two_values_whole_numbers_and_slopes_far_from_0(rng):
    u = rng.uniform(-1, 1, 200)
    table = pd.DataFrame(
        {"arm": rng.choice([1.5, 4], 200), "kids": rng.integers(0, 5, 200), "x": 1e6 + u}
    )
    table["y"] = table["arm"] + table["kids"] ** 2 + u + u * u + rng.normal(0, 0.01, 200)
    found = cr.effects(cr.fit("y ~ arm + kids + I(kids^2) + x + I(x^2)", table), table)
    assert found["contrast"].tolist() == ["4 vs 1.5", "+1", "per unit"]
    np.testing.assert_allclose(
        found["mean"], [2.5, 2 * table["kids"].mean() + 1, 1 + 2 * u.mean()], atol=0.01
    )


@pytest.mark.parametrize("classes", [False, True])
def test_many_levels_are_each_compared_rightly(classes, rng):
    table = pd.DataFrame({"g": [f"L{row % 100:02}" for row in range(4000)]})
    table["y"] = rng.random(4000) < 0.5 if classes else rng.normal(size=4000)
    found = cr.effects(cr.fit("y ~ g", table, method="laplace" if classes else "auto"), table)
    means = table.groupby("g")["y"].mean()
    np.testing.assert_allclose(found["mean"], means.iloc[1:] - means.iloc[0], atol=0.012)


def test_castle_matches_r(reference_data):
    table = pd.read_csv(reference_data / "studies" / "castle.csv")
    formula = "l_homicide ~ post + factor(sid) + factor(year)"
    declared, found = (cr.fit(formula, table, cluster=own) for own in ("sid", None))
    # R's figure is HC0's, which has no correction for the states' leverage.
    for row in (declared.summary().loc["post"], cr.effects(found, table, "post").iloc[0]):
        assert row["mean"] == pytest.approx(0.069399, abs=1e-3)
        assert 1 < row["sd"] / 0.055297 < 1.06


def test_ces11_matches_r(reference_data):
    table = pd.read_csv(reference_data / "studies" / "ces11.csv")
    found = cr.fit(
        "abortion ~ gender + importance",
        table,
        sample_weight="weight",
        prior=cr.Flat(),
        random_state=0,
    ).summary()
    errors = np.array([0.25244, 0.14733, 0.34985, 0.27292, 0.2612])
    assert (
        np.abs(found["mean"] - [-3.4789, 0.35759, 0.50147, 1.4115, 3.1952]) < 0.2 * errors
    ).all()
    np.testing.assert_allclose(found["sd"], errors, rtol=0.05)
    row = cr.fit("abortion ~ 1", table, sample_weight="weight", random_state=0).summary().iloc[0]
    np.testing.assert_allclose(
        stats.logistic.cdf(row[["lower", "upper"]]),
        0.18498 + 1.645 * 0.0099292 * np.array([-1, 1]),
        atol=0.002,
    )


def test_machines_are_compared_for_workers_in_general(reference_data):
    table = pd.read_csv(reference_data / "studies" / "machines.csv")
    model = cr.fit("score ~ Machine + (Machine | Worker)", table, random_state=0)
    found = cr.effects(model, table)
    np.testing.assert_allclose(found["mean"], [7.9667, 13.917], atol=0.1)
    # lme4 takes the scales of six workers as known, so its errors are the least that can be right.
    assert (found["sd"] > [2.4211, 1.5402]).all()
    np.testing.assert_allclose(found["sd"], model.summary()["sd"][1:3], rtol=0.02)


def test_auto_is_corrected_where_its_first_model_has_no_weight(rng):
    table = pd.DataFrame({"t": rng.integers(0, 2, 300), "u": rng.normal(size=300)})
    y = 0.3 * table["t"] + 3 * table["u"] + rng.normal(size=300)
    candidates = {
        "useless": cr.LinearRegressor(prior=cr.Normal(scale=1e-6)),
        "shrunk": cr.LinearRegressor(prior=cr.Normal(scale=[0.02, 10])),
    }
    model = cr.AutoRegressor(candidates=candidates, random_state=0).fit(table, y)
    assert model.summary().loc["useless", "weight"] == 0
    least_squares = np.linalg.lstsq(table.assign(one=1), y)[0][0]
    for at in (None, {"u": 0.0}):
        found = cr.effects(model, table, "t", at=at)
        assert found.attrs["corrected"]
        assert found["mean"][0] == pytest.approx(least_squares, abs=0.02)
