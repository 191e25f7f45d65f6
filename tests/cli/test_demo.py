import html
import json
import re
from pathlib import Path

import pytest

import credibly as cr

SCREEN = 30  # lines
FIGURE = r"([\d,.]+)"


def words(text):
    return " ".join(text.split())


def page(name):
    return words(html.unescape(re.sub("<[^>]*>", "", Path(name).read_text("utf-8"))))


@pytest.mark.parametrize("seed", [0, *(pytest.param(k, marks=pytest.mark.slow) for k in (1, 2))])
def test_three_jobs_are_clean_and_agree_with_their_reports(credibly, seed):
    printed = credibly("demo", "--seed", seed, "--report", "r.html")
    jobs = re.split(r"^\d\. ", printed.out, flags=re.M)[1:]
    assert all(job.count("\n") < SCREEN for job in jobs)
    assert not re.search("Problems|Caution|Unchecked|Warning", printed.out + printed.err)
    effect, prediction, forecast = map(words, jobs)
    pages = [page(name) for name in ("r-effect.html", "r.html", "r-forecast.html")]

    gain = re.search(f"1 vs 0 {FIGURE} {FIGURE} to {FIGURE}", effect).groups()
    assert "score higher by {}; 90%: {} to {}".format(*gain) in pages[0]
    assert re.search("Cross-validated.* misses by [\\d.]+", prediction)[0] in pages[1]
    total = re.search(f"Total over .*? {FIGURE} {FIGURE} to {FIGURE}", forecast).groups()
    assert "add up to about {} ({} to {},".format(*total) in pages[2]
    assert all("The checks found no problems" in text for text in pages[:2])
    assert "too seldom" not in pages[2]


def test_json_and_the_model_file_are_of_the_prediction(credibly):
    printed = json.loads(credibly("demo", "--model", "linear", "--json", "--out", "m").out)
    assert printed["held_out"]["scores"]["rmse"]["model"] == pytest.approx(30, rel=0.15)
    assert cr.load("m").feature_names_in_.tolist() == ["area", "age", "town"]
