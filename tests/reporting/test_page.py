import re
import shutil

import numpy as np
import pandas as pd
import pytest

import credibly as cr

HOSTILE = "<script>document.title='run'</script>{{ 7*7 }} $x^$ \x1b" + "W" * 70


def penguins(rng, rows=300):
    X = pd.DataFrame(
        {"flipper_mm": rng.normal(200, 11, rows), "island": rng.choice(["Dream", "Biscoe"], rows)}
    )
    return X, (16 * X["flipper_mm"] + rng.normal(0, 300, rows)).rename("mass_g")


def text_of(model, X, y, folder):
    cr.report(model.fit(X, y), X, y, folder / "r.html")
    return " ".join(re.sub("<[^>]*>", "", (folder / "r.html").read_text()).split())


def test_findings_are_in_real_units_and_come_first(rng, tmp_path):
    model = cr.LinearRegressor()
    text = text_of(model, *penguins(rng), tmp_path)
    said = re.search(r"10 mm more flipper goes with (\d+) g more mass; 90%: (\d+) to (\d+)", text)
    expected = 10 * model.summary().loc["flipper_mm", ["mean", "lower", "upper"]]

    np.testing.assert_allclose(
        np.array(said.groups(), float), expected, atol=7
    )  # it is rounded to tens
    assert "don't show a direction for island" in text
    headings = ["What was found", "Can it be trusted?", "What the model predicts", "Priors"]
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
    assert "too narrow" in text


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
