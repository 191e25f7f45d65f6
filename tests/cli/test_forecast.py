import json

import numpy as np
import pandas as pd
import pytest

import credibly as cr

ASKED = ("--target", "sold", "--time", "day", "--horizon", 3, "--by", "shop")


@pytest.fixture
def shops(tmp_path, rng):
    days = pd.date_range("2024-01-06", periods=33)  # the last three could be read month first
    table = pd.DataFrame({"shop": np.repeat(["=a", "b"], 33), "day": days.append(days)})
    table["price"] = rng.uniform(1, 2, 66).round(2)
    table["sold"] = rng.poisson(100 / table.price)
    past, future = table[table.day < days[30]], table[table.day >= days[30]].drop(columns="sold")
    past.assign(remark=["<0.5", *range(59)]).to_csv(
        tmp_path / "past.csv", index=False, date_format="%d/%m/%Y"
    )
    future.to_csv(tmp_path / "future.csv", index=False, date_format="%d/%m/%Y")
    return past, future


def test_the_command_gives_pythons_forecast(credibly, shops):
    past, future = shops
    found = cr.forecast(past, "sold", "day", 3, by="shop", future=future, random_state=0)
    more = "--future", "future.csv", "--out", "out.csv", "--json"
    printed = json.loads(credibly("forecast", "past.csv", *ASKED, *more).out)
    assert [row["mean"] for row in printed["forecast"]] == found["mean"].tolist()
    assert printed["total"] == found.attrs["total"].to_dict("records")
    assert printed["formula"] == found.attrs["formula"]
    written = pd.read_csv("out.csv")
    assert written["upper"].tolist() == found["upper"].tolist()
    assert written.loc[0, ["shop", "day"]].tolist() == ["'=a", "2024-02-05"]


def test_it_prints_steps_and_totals_and_writes_a_report(credibly, shops, tmp_path):
    printed = credibly("forecast", "past.csv", *ASKED, "--report", "page.html").out
    assert "2024-02-07" in printed
    assert "Total over 3 steps" in printed
    assert "rolling backtest" in (tmp_path / "page.html").read_text()


def test_a_refusal_names_the_flag_and_writes_nothing(credibly, shops, tmp_path):
    assert "--by" in credibly("forecast", "past.csv", *ASKED[:-2], "--out", "o.csv", status=2).err
    assert not (tmp_path / "o.csv").exists()
    assert (
        "would be lost"
        in credibly("forecast", "past.csv", *ASKED, "--out", "past.csv", status=2).err
    )
