"""Every release must open the files in tests/saved_models, and answer as they answered."""

import json
import zipfile

import numpy as np
import pytest

import credibly as cr
from credibly.model.encoder import Encoder
from credibly.storage.state import KINDS
from tests.saved_models.add import MODELS
from tests.saved_models.answers import (
    FOLDER,
    NEW_ROWS,
    answers,
    conjugate_answers,
    new_rows,
    printed,
)

FILES = sorted(FOLDER.glob("*.credibly"))
# An update searches for a mode, and stops when its scales move by less than 1e-4.
TOLERANCES = {"updated": 1e-3}

pytestmark = pytest.mark.filterwarnings("ignore::credibly.FitWarning")


def assert_same(found, expected, tolerance, where):
    """A later release may add keys, and may answer what an earlier one refused."""
    if expected in ("ValueError", "AttributeError"):
        return
    if isinstance(expected, dict):
        assert isinstance(found, dict), where
        for key, value in expected.items():
            assert_same(found[key], value, tolerance, f"{where}/{key}")
    elif isinstance(expected, list):
        assert isinstance(found, list), where
        assert len(found) == len(expected), where
        for one, other in zip(found, expected, strict=True):
            assert_same(one, other, tolerance, where)
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, tolerance, tolerance / 1000, nan_ok=True), where
    elif isinstance(expected, str):  # a list of names may end in "and" or in a comma
        assert found.replace("' and '", "', '") == expected.replace("' and '", "', '"), where
    else:
        assert found == expected, where


def assert_same_posterior(found, expected):
    """Of two sets of draws, within four Monte Carlo standard errors."""
    error = np.array(expected["sd"]) * np.sqrt(1 / found["ess"] + 1 / expected["ess"])
    assert (np.abs(np.subtract(found["mean"], expected["mean"])) < 4 * error).all()
    assert (np.abs(np.subtract(found["sd"], expected["sd"])) < 4 * error).all()


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_it_answers_as_it_did_and_again_when_saved_anew(path, tmp_path, monkeypatch):
    is_early = path.name < "v3"
    if is_early:  # an update's row that lacks its group is now left out, but their answers count it
        monkeypatch.setattr(Encoder, "kept", lambda self, encoding, labelled, *_: labelled)
    cr.load(path).save(tmp_path / "again", allow_rows=not is_early)  # as add.py saved it
    expected = json.loads(path.with_suffix(".json").read_text())
    # A bounded model's update takes long, and is sampled once.
    for file, but in ((path, ()), (tmp_path / "again", ["updated"] * ("bounded" in path.stem))):
        for name, found in answers(file, but).items():
            if name == "updated" and isinstance(expected[name], dict) and expected[name]["ess"]:
                assert_same_posterior(found, expected[name])
                continue
            if name == "exported" and isinstance(draws := expected[name], dict):
                expected[name] = {
                    key: own for key, own in draws.items() if all(own[1])
                }  # not empty
            assert_same(found, expected[name], TOLERANCES.get(name, 1e-5), name)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_the_command_line_predicts_from_it(path):
    model = cr.load(path)
    if "pending" in path.name:
        with pytest.raises(ValueError, match="improper"):
            model.predict(new_rows(model))
    elif hasattr(model, "feature_names_in_"):
        assert len(printed("predict", path, NEW_ROWS).splitlines()) == 5
    else:
        assert np.shape(model.predict(new_rows(model))) == (4,)


def test_there_is_a_file_of_each_kind(tmp_path):
    """A new family or term needs its line in tests/saved_models/add.py, which a release runs."""
    kinds = {name for name in cr.__all__ if name.endswith(("Regressor", "Classifier"))}
    latest = sorted(FOLDER.glob(f"{FILES[-1].name.partition('-')[0]}-*.credibly"))
    for name in MODELS.keys() - {path.stem.partition("-")[2] for path in latest}:
        MODELS[name]().save(path := tmp_path / name)
        latest.append(path)
    assert {type(cr.load(path)).__name__ for path in latest} == kinds
    records = b"".join(zipfile.Path(path, "model.json").read_bytes() for path in latest).decode()
    ours = [name for name, kind in KINDS.items() if kind.holder.__module__.startswith("credibly.")]
    assert [name for name in ours if f'"{name}"' not in records] == []


def test_the_conjugate_models_answer_as_they_did():
    expected = json.loads((FOLDER / "conjugate.json").read_text())
    assert_same(conjugate_answers(), expected, 1e-9, "conjugate")
