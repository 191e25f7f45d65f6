import html
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import credibly as cr
from tests.targets.kinds import KINDS, table_of

HOSTILE = "<script>document.title='run'</script>{{ 7*7 }} $x^$ \x1b" + "W" * 70


def penguins(rng, rows=300):
    X = pd.DataFrame(
        {"flipper_mm": rng.normal(200, 11, rows), "island": rng.choice(["Dream", "Biscoe"], rows)}
    )
    return X, (16 * X["flipper_mm"] + rng.normal(0, 300, rows)).rename("mass_g")


def text_of(model, X, y, folder):
    cr.report(model.fit(X, y), X, y, folder / "r.html")
    return read(folder)


def read(folder):
    page = re.sub("<[^>]*>", "", (folder / "r.html").read_text().partition("<main>")[2])
    return " ".join(html.unescape(page).split())


def test_findings_are_in_real_units_and_come_first(rng, tmp_path):
    model = cr.LinearRegressor()
    X, y = penguins(rng)
    text = text_of(model, X, y, tmp_path)
    said = re.search(r"10 mm more flipper goes with (\d+) g more mass; 90%: (\d+) to (\d+)", text)
    expected = 10 * cr.effects(model, X, "flipper_mm")[["mean", "lower", "upper"]].to_numpy()[0]

    np.testing.assert_allclose(np.array(said.groups(), float), expected, atol=0.5)
    assert "island = " in text[text.index("The data don't show their direction") :]
    assert "no effect" not in text
    headings = ["What was found", "What the model predicts", "Can it be trusted?", "Methods"]
    assert sorted(headings, key=text.index) == headings


def test_a_curve_that_turns_is_not_reported_as_no_association(rng, tmp_path):
    X = pd.DataFrame({"dose": rng.uniform(-2, 2, 200)})
    y = X["dose"] ** 2 + 0.2 * rng.normal(size=200)
    assert "direction differs" in text_of(
        cr.LinearRegressor(basis=cr.Polynomial(2)), X, y, tmp_path
    )


def test_classes_are_told_in_percentage_points(rng, tmp_path):
    X, y = penguins(rng)
    heavy = (y > 3200).map({True: "yes", False: "no"}).rename("heavy")
    text = text_of(cr.LinearClassifier(random_state=0), X, heavy, tmp_path)
    assert re.search(r"a chance of heavy = yes that is [\d.]+ percentage points higher", text)


def test_problems_are_shown(rng, tmp_path):
    X, y = penguins(rng)
    text = text_of(cr.LinearRegressor(noise=150.0), X, y, tmp_path)
    assert "found: read this first" in text
    assert text.index("worse than a base") < text.index("What was found") < text.index("too narrow")


def report_on(formula, table, folder, **options):
    cr.report(cr.fit(formula, table, random_state=0, **options), table, path=folder / "r.html")
    return read(folder)


def test_a_formula_leads_with_its_first_term_even_if_that_is_unclear(rng, tmp_path):
    table = pd.DataFrame({"x": np.repeat(rng.normal(size=50), 2), "treat": [0, 1] * 50})
    table["y"] = 3 * table.x + np.repeat(rng.normal(size=50), 2)
    text = report_on("y ~ treat + x", table, tmp_path)
    unclear = r"treat = 1, rather than 0: the data don't show the direction. On average, y may be "
    assert re.search(unclear + r"from [\d.]+ lower to [\d.]+ higher.* goes with y higher", text)
    assert "The formula is y ~ treat + x" in text


def test_a_step_is_told_with_its_own_effect_and_not_with_the_slopes(rng, tmp_path):
    table = pd.DataFrame({"v": rng.poisson(1.5, 300)})
    table["y"] = 2 * np.log1p(table.v) + 0.1 * rng.normal(size=300)
    said = re.search(r"goes with y higher by ([\d.]+)", report_on("y ~ log1p(v)", table, tmp_path))
    v = table.v[table.v < table.v.max()]
    assert float(said[1]) == pytest.approx(2 * np.mean(np.log1p(v + 1) - np.log1p(v)), abs=0.03)


def test_of_several_classes_one_that_clearly_moves_is_told(rng, tmp_path):
    table = pd.DataFrame({"x": rng.normal(size=200)})
    table["y"] = pd.qcut(table.x + 0.5 * rng.normal(size=200), 3, ["low", "middle", "high"])
    text = report_on("y ~ x", table, tmp_path, method="laplace")
    assert re.search("x higher by 1 goes with a chance of y = (low|high)", text)


def test_a_mode_is_told_as_a_guess_and_a_column_of_the_noise_not_at_all(rng, tmp_path):
    table = pd.DataFrame(rng.normal(size=(100, 3)), columns=["x", "z", "y"])
    text = report_on("y ~ x; noise ~ z", table, tmp_path, method="map")
    assert "no finding. The model's own guess" in text
    assert "don't show" not in text
    assert "z higher" not in text


def test_a_caution_stands_beside_its_finding(rng, tmp_path):
    table = pd.DataFrame({"a": rng.normal(size=300), "b": rng.exponential(size=300)})
    table["y"] = table.a + table.b + rng.normal(size=300)
    table.loc[7, "b"] = 100
    text = report_on("y ~ b + a", table, tmp_path)
    caution = text.index("1 row decides the effect of 'b'")
    assert text.index("b higher by") < caution < text.index("a higher by")


def test_groups_and_smooths_are_shown_and_the_range_allows_for_other_groups(rng, tmp_path):
    table = pd.DataFrame({"g": np.arange(240) % 8, "x": rng.normal(size=240), "z": rng.random(240)})
    table["y"] = np.linspace(-3, 4, 8)[table.g] * table.x + np.sin(6 * table.z)
    table["y"] += 0.3 * rng.normal(size=240)
    text = report_on("y ~ x + s(z) + (0 + x | g)", table, tmp_path)
    assert "x higher by 1: the direction differs between rows" in text
    lower, upper = re.search(r"may be from ([\d.]+) lower to ([\d.]+) higher", text).groups()
    assert float(lower) + float(upper) > 2 * np.linspace(-3, 4, 8).std() / 8**0.5
    assert "g has 8 groups, each with its own slope on x" in text
    assert "y against z, as a curve that the data shape" in text


@pytest.mark.parametrize(
    ("kind", "said"),
    [
        ("binomial", r"y as a share of n higher by [\d.]+ percentage points"),
        ("ordinal", r"a chance of y = \d that is .* From the lowest, they are 0, 1, 2 and 3"),
        ("amount hurdle", "Whether it is zero"),
        ("survival", "only a limit is known"),
        ("meta-analysis", "known standard error"),
    ],
)
def test_the_kind_of_target_is_told(kind, said, tmp_path):
    text = report_on("y ~ x", table_of(kind, 100), tmp_path, **KINDS[kind], method="laplace")
    assert re.search(said, text)


@pytest.mark.parametrize("width", [1280, 360])
def test_in_a_browser(rng, tmp_path, width):
    playwright = pytest.importorskip("playwright.sync_api")
    program = next(filter(None, map(shutil.which, ["chromium", "google-chrome"])), None)
    if program is None:
        pytest.skip("Chromium is not on PATH")
    X, y = penguins(rng)
    X = X.rename(columns={"flipper_mm": HOSTILE}).replace("Dream", "<img src=x onerror=alert(1)>")
    text_of(cr.LinearRegressor(), X, y.rename("</title><b>質量"), tmp_path)
    asked, errors = [], []
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program)
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto((tmp_path / "r.html").as_uri())

        assert page.title() == "What goes with </title><b>質量"
        assert HOSTILE.replace("\x1b", r"\x1b") in page.inner_text("#findings")
        assert page.evaluate("document.scripts.length") == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert (
            page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 2
        )
        browser.close()
    assert (errors, len(asked)) == ([], 1)
