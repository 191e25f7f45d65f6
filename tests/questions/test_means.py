import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import credibly as cr
from credibly.cli.main import run


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"arm": np.array(list("ABC"))[np.arange(600) % 3]})
    table["device"] = rng.choice(["desk", "phone"], 600)
    gain = (table.arm == "C") * np.where(table.device == "phone", 1.0, 0.2) + 0.5 * (
        table.arm == "B"
    )
    return table.assign(y=10 + gain + rng.normal(size=600) * np.where(table.arm == "B", 3, 1))


@pytest.fixture(scope="module")
def model(table):
    return cr.fit("y ~ arm * device", table)


def test_each_arm_has_its_own_mean_and_error(table):
    found = cr.means(cr.fit("y ~ arm", table), table, "arm")
    arms = table.groupby("arm")["y"]
    assert list(found) == [
        "column",
        "value",
        "mean",
        "median",
        "sd",
        "lower",
        "upper",
        "p_best",
        "expected_loss",
    ]
    assert found["value"].tolist() == list("ABC")
    assert np.allclose(found["mean"], arms.mean())
    assert np.allclose(found["sd"], arms.sem(), rtol=0.015)
    draws = np.random.default_rng(0).normal(arms.mean(), arms.sem(), (200_000, 3))
    assert np.allclose(found["p_best"], np.eye(3)[draws.argmax(axis=1)].mean(axis=0), atol=0.03)
    assert np.allclose(
        found["expected_loss"], (draws.max(axis=1)[:, None] - draws).mean(axis=0), atol=0.01
    )
    assert cr.means(cr.fit("y ~ arm", table), table, "arm", best="lowest")["p_best"].idxmax() == 0


@pytest.mark.parametrize("kind", ["formula", "linear", "network"])
def test_the_draws_of_means_and_of_pairs_agree(table, model, kind):
    if kind != "formula":
        network = cr.NetworkRegressor(method="laplace", hidden=4, random_state=0)
        model = (network if kind == "network" else cr.LinearRegressor()).fit(
            table[["arm", "device"]], table.y
        )
    means, pairs = cr.means(model, table, "arm"), cr.effects(model, table, "arm", pairs=True)
    assert pairs["contrast"].tolist() == ["B vs A", "C vs A", "C vs B"]
    each, effects = means.attrs["draws"], pairs.attrs["draws"]
    for by_hand in (each[:, 2] - each[:, 1], effects[:, 1] - effects[:, 0], effects[:, 2]):
        assert by_hand.mean() == pytest.approx(pairs["mean"][2], abs=0.05 * pairs["sd"][2])
        assert by_hand.std() == pytest.approx(pairs["sd"][2], rel=0.08)


@pytest.mark.parametrize("has_formula", [True, False])
def test_a_difference_of_effects_is_that_of_four_means(table, model, has_formula):
    model = model if has_formula else cr.LinearRegressor().fit(table[["arm", "device"]], table.y)
    found = cr.effects(model, table, "arm", between=("A", "C"), by="device", differences=True)
    cells = table[table.arm != "B"].groupby(["device", "arm"])["y"]
    assert found["by"].tolist() == ["phone vs desk"]
    assert found["mean"][0] == pytest.approx(cells.mean() @ [1, -1, -1, 1], abs=0.005)
    assert found["sd"][0] == pytest.approx(np.linalg.norm(cells.sem()), rel=0.05)
    assert found["after"][0] - found["before"][0] == pytest.approx(found["mean"][0])


@pytest.mark.parametrize("corrected", [True, False])
def test_a_margin_moves_what_must_be_exceeded(table, model, corrected):
    found = cr.effects(model, table, "arm", margin=0.5, corrected=corrected)
    assert np.allclose(
        found["p_positive"], stats.norm.sf(0.5, found["mean"], found["sd"]), atol=0.01
    )


def test_a_census_gives_post_stratification(rng):
    region = rng.choice(8, 3000, p=np.arange(1, 9) / 36)
    chances = np.linspace(0.8, 0.2, 8)
    poll = pd.DataFrame({"region": region, "yes": rng.random(3000) < chances[region]})
    census = pd.DataFrame({"region": range(8), "people": np.arange(8, 0, -1) ** 2 * 1e5})
    model = cr.fit("yes ~ (1 | region)", poll, random_state=0)
    found = cr.means(model, census, sample_weight="people").iloc[0]
    assert abs(found["mean"] - np.average(chances, weights=census.people)) < 3 * found["sd"] < 0.09
    with pytest.raises(cr.DataError, match="does not use 'side'"):
        cr.means(model, census.assign(side=census.region > 3), by="side")


def test_a_prevalence_under_survey_weights(rng):
    weights = rng.choice([200.5, 2000.5], 1000)
    table = pd.DataFrame(
        {"w": weights, "yes": rng.random(1000) < np.where(weights > 999, 0.1, 0.5)}
    )
    found = cr.means(cr.fit("yes ~ 1", table, sample_weight="w", random_state=0), table).iloc[0]
    share = np.average(table.yes, weights=weights)
    error = np.linalg.norm(weights * (table.yes - share)) / weights.sum()
    assert found["mean"] == pytest.approx(share, abs=0.1 * error)
    assert found["sd"] == pytest.approx(error, rel=0.03)


def test_machines_are_lme4s(reference_data):
    table = pd.read_csv(reference_data / "studies/machines.csv")
    (known,) = json.loads((reference_data / "studies/machines.json").read_text())[
        "references"
    ].values()
    model = cr.fit("score ~ Machine + (Machine | Worker)", table, random_state=0)
    means, pairs = cr.means(model, table, "Machine"), cr.effects(model, table, pairs=True)
    for name, row in pd.concat([means.set_index("value"), pairs.set_index("contrast")]).iterrows():
        # With six workers, lme4's standard error goes with a Student-t of five degrees of freedom.
        # A posterior can be wider still, by 18% under a flat prior of one sd, and there are three.
        # Shrinking their correlations can narrow it, but not to lme4's own, normal interval.
        reach = stats.t.ppf(0.95, 5) * known[name]["se"]
        assert row["mean"] == pytest.approx(known[name]["estimate"], abs=0.15 * known[name]["se"])
        assert (
            stats.norm.ppf(0.95) * known[name]["se"]
            < (row["upper"] - row["lower"]) / 2
            < 1.5 * reach
        )


def test_the_plot_and_the_commands_give_the_same(table, model, tmp_path, capsys, monkeypatch):
    found = cr.means(model, table, "arm", by="device")
    lines = cr.plot.means(model, table, "arm", by="device", ax=Figure().subplots()).lines
    assert list(lines[2].get_ydata()) == found.query("value == 'C'")["mean"].tolist()
    monkeypatch.chdir(tmp_path)
    model.save("m")
    table.to_csv("t.csv", index=False)
    assert run(["means", "m", "t.csv", "--of=arm", "--by=device", "--json"]) == 0
    assert [row["p_best"] for row in json.loads(capsys.readouterr().out)["means"]] == pytest.approx(
        found["p_best"].tolist()
    )
    for command, shown in {
        "means m t.csv --of=arm": "expected loss",
        "means m t.csv": "Means: expected y",
        "effects m t.csv --of=arm --pairs --by=device --differences --margin=0.5": "P(> 0.5)",
    }.items():
        assert run(command.split()) == 0
        assert shown in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "name"),
    [({}, "odds ratio"), ({"family": "poisson"}, "rate ratio"), ({"link": "log"}, "risk ratio")],
)
def test_a_ratio_is_called_by_its_name(table, arguments, name):
    table = table.assign(y=1 * (table.y > 11))
    found = cr.fit("y ~ arm", table, **arguments, random_state=0).summary(exp=True)
    shares = table.groupby("arm")["y"].mean()
    shares = shares / (1 - shares) if name == "odds ratio" else shares
    assert found["ratio"].to_dict() == dict.fromkeys(["arm[B]", "arm[C]"], name)
    assert np.allclose(found["median"], shares[1:] / shares["A"], rtol=0.05)


def test_a_coefficient_that_is_no_ratio_is_refused(model):
    with pytest.raises(ValueError, match=r"effects\(ratio=True\)"):
        model.summary(exp=True)


@pytest.mark.slow
def test_equal_arms_seldom_have_a_winner(reference_data):
    """Under a right posterior, one of two passes 95% in a tenth of the tests."""
    spending, winners = pd.read_csv(reference_data / "studies/rand_spending.csv")["meddol"], []
    for rng in map(np.random.default_rng, range(400)):
        table = pd.DataFrame({"arm": np.arange(2000) % 2, "y": rng.choice(spending, 2000)})
        model = cr.fit("y ~ arm", table, zeros="hurdle", method="laplace", random_state=0)
        winners.append(cr.means(model, table, "arm")["p_best"].max() > 0.95)
    print(np.mean(winners))
    assert np.mean(winners) == pytest.approx(0.1, abs=3 * 0.015)
