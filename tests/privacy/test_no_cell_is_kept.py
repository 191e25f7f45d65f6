"""Marked cells are planted in a table, and looked for in the model file and in the report."""

import base64
import io
import json
import re
import zipfile

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist

import credibly as cr
from credibly.cli.main import run
from credibly.tables.columns import MAX_LEVELS

pytestmark = pytest.mark.filterwarnings("ignore::credibly.FitWarning")

NUMBERS, SHORT = ["salary", "bmi"], {"chains": 2, "draws": 20, "random_state": 0}
TINY = {"hidden": 3, "method": "map", "chains": 1, "random_state": 0}


def patients(seed, rows=90, outliers=True):
    """Every number has digits of its own, and every text but the wards' says SECRET."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "name": [f"SECRET {row}" for row in range(rows)],
            "doctor": [f"SECRET Dr {row % 9}" for row in range(rows)],
            "ward": pd.Categorical(rng.choice(["east", "west"], rows), ["west", "SECRET", "east"]),
            "salary": rng.lognormal(10.5, 0.5, rows),
            "bmi": rng.uniform(18, 40, rows),
            "visits": rng.integers(0, 4, rows) * 1.0,
        }
    )
    table["bill"] = rng.gamma(4, 25, rows) + 5 * table["bmi"]
    if outliers:
        table.loc[3, "bill"], table.loc[5, "salary"], table.loc[7, "visits"] = rng.uniform(
            2e6, 9e6, 3
        )
    return table


def marks_of(table):
    cells = table.select_dtypes("float").to_numpy().ravel()
    return np.sort(cells[cells % 1 > 0])


def contents(path):
    """All the text of a model file, and its arrays by name."""
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        arrays = {name: np.load(io.BytesIO(archive.read(name))) for name in names}
        return archive.read("model.json").decode() + archive.read("header.json").decode(), arrays


def numbers_in(text):
    found = re.findall(r"\d[\d,]*\.?\d*(?:e[+-]?\d+)?", text.replace(", ", " "))
    return np.array([float(number.replace(",", "")) for number in found])


def assert_unmarked(numbers, marks, where, digits=1e-9):
    after = np.searchsorted(marks, numbers).clip(1, len(marks) - 1)
    gaps = np.minimum(abs(marks[after] - numbers), abs(marks[after - 1] - numbers))
    assert not (gaps < digits * abs(numbers)).any(), where


def assert_no_cell(path, table):
    (text, arrays), marks = contents(path), marks_of(table)
    assert b"SECRET" not in path.read_bytes()
    assert_unmarked(numbers_in(text), marks, "model.json")
    assert_unmarked(numbers_in(text), marks[marks > 1e6][[0, *range(3)]], "sentences", 1e-5)
    for name, array in arrays.items():
        assert_unmarked(array.ravel().astype(float), marks, name)
    # Points are kept in sds from the mean.
    x = table[NUMBERS].to_numpy()
    for name in (name for name in arrays if re.search("anchors|centres", name)):
        if arrays[name].shape[1] == len(NUMBERS):
            assert cdist(arrays[name], (x - x.mean(axis=0)) / x.std(axis=0)).min() > 1e-5


def linear(**arguments):
    def fit(table):
        columns = NUMBERS if isinstance(arguments.get("basis"), cr.RBF) else table.columns[2:-1]
        return cr.LinearRegressor(**arguments).fit(table[columns], table["bill"])

    return fit


def formula(text, **arguments):
    return lambda table: cr.fit(text, table.set_index("name", drop=False), **arguments)


def network(**arguments):
    model = cr.NetworkRegressor(**TINY | arguments)
    return lambda table: model.fit(table.drop(columns=["doctor", "bill"]), table["bill"])


def row_by_row(table):
    model = cr.LinearRegressor()
    for row in range(12):
        model.partial_fit(table[NUMBERS][row : row + 1], table["bill"][row : row + 1])
    return model


def in_chunks(table):
    model = cr.LinearRegressor(formula="bill ~ ward + salary", family="gamma", **SHORT)
    return model.partial_fit(table[:45]).partial_fit(table[45:])


def streamed(table):
    parts = dd.from_pandas(table.drop(columns="doctor"), npartitions=3)
    return cr.LinearRegressor(basis=cr.Spline(3)).fit(parts.drop(columns="bill"), parts["bill"])


def imputed(table):
    gapped = table.assign(bmi=table["bmi"].mask(table.index % 10 == 0))
    return cr.fit("bill ~ sqrt(bmi) + I(1 / salary) + visits", gapped, **SHORT)


def curving(table):
    model = cr.fit(
        "y ~ bmi + ward", table.assign(y=table["bill"].rank() + (table["bmi"] - 29) ** 2)
    )
    assert "Effects allow for that" in model.diagnostics_.cautions[0]
    return model


def crossing_hazards(table):
    """Each bill is a time. Those of one arm are all near the middle."""
    table = table.assign(arm=abs(table["bill"].rank() - 45) < 20, seen=True)
    model = cr.fit("bill ~ arm + bmi", table, event="seen", method="laplace")
    assert "Effects allow for that" in model.diagnostics_.cautions[0]
    return model


WAYS = {
    "plain": linear(),
    "polynomial": linear(basis=cr.Polynomial(2)),
    "spline": linear(basis=cr.Spline(5)),
    "rbf": linear(basis=cr.RBF(40)),
    "relu": lambda table: cr.LinearRegressor(basis=cr.ReLU(9)).fit(table[["bmi"]], table["bill"]),
    "student": linear(family="student_t", method="laplace", **SHORT),
    "formula": formula("bill ~ ward * log(salary) + poly(bmi, 2)"),
    "smooth": formula("bill ~ s(bmi, by=ward) + s(salary)", method="map"),
    "process": formula("bill ~ gp(salary, bmi)", method="map"),
    "time": formula("bill ~ ar1(bmi | ward) + trend(salary)", method="map"),
    "imputed": imputed,
    "curving": lambda table: curving(table.drop(index=[3, 5, 7])),
    "crossing hazards": crossing_hazards,
    "network": network(knots=3),
    "network of amounts": network(family="lognormal"),
    "row by row": row_by_row,
    "in chunks": in_chunks,
    "streamed": streamed,
}


@pytest.mark.parametrize("way", WAYS)
@settings(max_examples=2, phases=[Phase.generate])
@given(seed=st.integers(0, 10**6))
def test_a_model_file_has_none(way, seed, tmp_path):
    table = patients(seed)
    WAYS[way](table).save(tmp_path / "m")
    assert_no_cell(tmp_path / "m", table)


def test_the_search_finds_one(tmp_path):
    table = patients(0)
    model = cr.LinearRegressor(basis=cr.Spline([table.loc[9, "bmi"]]))
    model.fit(table[NUMBERS], table["bill"]).save(tmp_path / "m")
    with pytest.raises(AssertionError, match="knots"):
        assert_no_cell(tmp_path / "m", table)


@pytest.mark.parametrize(
    "model",
    [
        ["--formula=bill ~ ward + salary + bmi"],
        ["--target=bill", "--model=linear", "--drop=doctor"],
        pytest.param(["--target=bill", "--drop=doctor"], marks=pytest.mark.slow),
    ],
)
def test_nor_have_the_command_lines_file_and_page(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = patients(0, 180)
    table.loc[11, "doctor"] = "secret dr 2"  # a spelling to merge
    table[:90].to_csv("first.csv", index=False)
    table[90:].to_csv("more.csv", index=False)
    assert run(["fit", "first.csv", *model, "--out=m", "--report=r.html"]) == 0
    assert_no_cell(tmp_path / "m", table)
    if "--model=linear" in model:
        assert run(["update", "m", "more.csv"]) == 0
        assert_no_cell(tmp_path / "m", table)

    page = (tmp_path / "r.html").read_text("utf-8")
    pictures = re.findall(r"base64,([\w+/=]+)", page)
    words = re.sub(r"base64,[\w+/=]+", "", page)
    words += " ".join(re.findall(r">([^<]+)</text>", str(list(map(base64.b64decode, pictures)))))
    assert "secret" not in words.lower()
    assert_unmarked(numbers_in(words), marks_of(table)[-3:], "page", 1e-5)


def test_held_out_scores_do_not_follow_the_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    patients(0, outliers=False).to_csv("t.csv", index=False)
    assert run(["fit", "t.csv", "--formula=bill ~ 1", "--out=m"]) == 0
    pit = contents(tmp_path / "m")[1]["arrays/job/held_out/check/pit.npy"]
    assert len(pit) == 90
    assert (np.diff(pit) >= 0).all()
    np.testing.assert_allclose(100 * pit % 1, 0.5)


def test_pooled_levels_lose_their_names_and_keep_their_predictions(rng, tmp_path):
    common = [f"town {level}" for level in range(MAX_LEVELS)]
    rare = [f"SECRET {level}" for level in range(100)]
    X = pd.DataFrame({"town": 4 * common + 2 * rare})
    y = 5 * X["town"].isin(rare) + rng.normal(0, 0.1, len(X))
    cr.LinearRegressor().fit(X, y).partial_fit(X[-30:], y[-30:]).save(tmp_path / "m")
    assert b"SECRET" not in (tmp_path / "m").read_bytes()
    np.testing.assert_allclose(cr.load(tmp_path / "m").predict(X[-5:]), 5, atol=0.1)


@pytest.mark.parametrize("kind", ["dense", "sparse", "laplace", "one row", "weighted"])
def test_a_posterior_that_is_made_of_rows_needs_the_users_word(kind, rng, tmp_path):
    X, y = rng.normal(size=(12, 80)), rng.normal(size=12)
    model = {
        "dense": lambda: cr.LinearRegressor().fit(X, y),
        "sparse": lambda: cr.LinearRegressor().fit(sparse.csr_array(X * (X > 1)), y),
        "laplace": lambda: cr.LinearClassifier(method="laplace", **SHORT).fit(X, y > 0),
        "one row": lambda: cr.LinearRegressor().partial_fit(X[:1], y[:1]),
        "weighted": lambda: cr.LinearRegressor().fit(X, y, np.full(12, 100)),
    }[kind]()
    with pytest.raises(cr.DataError, match=r"allow_rows=True \(--allow-rows\)"):
        model.save(tmp_path / "m")
    assert not list(tmp_path.iterdir())
    model.save(tmp_path / "m", allow_rows=True)
    np.testing.assert_array_equal(cr.load(tmp_path / "m").predict(X), model.predict(X))


@pytest.mark.parametrize(
    "model",
    [cr.LinearRegressor(method="mcmc", **SHORT), cr.AutoRegressor(random_state=0)],
    ids=["draws", "auto"],
)
def test_draws_of_a_wide_model_are_saved_without_the_rows(model, rng, tmp_path):
    X, y = rng.normal(size=(12, 30)), rng.normal(size=12)
    model.fit(X, y).save(tmp_path / "m")
    assert not re.search(
        r'"(spectrum|earlier_rows)"|"\$": "row_summary"', contents(tmp_path / "m")[0]
    )
    np.testing.assert_array_equal(cr.load(tmp_path / "m").predict(X), model.predict(X))


def test_the_command_line_takes_that_word_too(rng, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("first.csv", "more.csv"):
        pd.DataFrame(rng.normal(size=(12, 40))).add_prefix("x").to_csv(name, index=False)
    for command in (
        ["fit", "first.csv", "--target=x0", "--model=linear", "--out=m"],
        ["update", "m", "more.csv"],
    ):
        assert run(command) == 2
        assert "--allow-rows" in capsys.readouterr().err
        assert run([*command, "--allow-rows", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["rows"] == 24


def test_identifiers_that_an_update_took_for_levels_need_it_too(tmp_path):
    table, model = patients(0, 1200), cr.LinearRegressor()
    for rows in (slice(300), slice(300, None)):
        model.partial_fit(table[["name", "bmi"]][rows], table["bill"][rows])
    with pytest.raises(cr.DataError, match="cells of 'name'"):
        model.save(tmp_path / "m")


@pytest.mark.parametrize(
    "model",
    [cr.LinearRegressor(), cr.NetworkRegressor(**TINY), cr.AutoRegressor(time_limit=1)],
    ids=["linear", "network", "auto"],
)
def test_a_number_that_one_row_alone_has(model, tmp_path):
    table = patients(0, outliers=False).assign(bonus=np.nan)
    table.loc[4, "bonus"] = bonus = 4321.98765
    model.fit(table[["bmi", "bonus"]], table["bill"]).save(tmp_path / "m")
    with zipfile.ZipFile(tmp_path / "m") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert b"4321.98" not in content
    assert np.float64(bonus).tobytes() not in content
    with pytest.raises(cr.DataError, match="Only one row has a value in 'bonus'"):
        cr.fit("bill ~ bmi + bonus", table)


def test_a_lone_number_in_a_stream_or_an_update(tmp_path):
    import dask.dataframe

    table = patients(0, outliers=False)[["bmi", "bill"]].assign(bonus=np.nan)
    table.loc[4, "bonus"] = 4321.98765
    X, y = table[["bmi", "bonus"]], table["bill"]
    lazy = dask.dataframe.from_pandas(table, npartitions=2)
    cr.LinearRegressor().fit(lazy[list(X)], lazy["bill"]).save(tmp_path / "m")
    assert b"4321.98" not in zipfile.Path(tmp_path / "m", "model.json").read_bytes()

    model = cr.LinearRegressor().partial_fit(X, y)
    with pytest.raises(cr.DataError, match="cells of 'bonus'"):
        model.save(tmp_path / "m")
    model.partial_fit(X.assign(bonus=y), y + 1).save(tmp_path / "m")  # which later rows fill
    assert "bonus" in model.coef_names_
