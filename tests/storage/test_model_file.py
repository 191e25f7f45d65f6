import errno
import hashlib
import io
import json
import os
import time
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import BaseEstimator

import credibly as cr
from credibly.storage.state import KINDS, from_state, to_state
from tests.saved_models.answers import FOLDER

X = pd.DataFrame({"x": [0.0, 1, 2, np.nan, 4, 5] * 2, "city": list("aabbcc") * 2})
Y = np.arange(12) % 5


@pytest.fixture(scope="module")
def model():
    candidates = {
        "spline": cr.LinearRegressor(basis=cr.Spline(3)),
        "robust": cr.LinearRegressor(family="student_t", group_by="city", method="map"),
    }
    return cr.AutoRegressor(candidates=candidates, random_state=0).fit(X, Y)


@pytest.fixture(scope="module")
def whole(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "m"
    model.save(path)
    return path.read_bytes()


@pytest.fixture
def opened(tmp_path):
    def load(content):
        (tmp_path / "m").write_bytes(content)
        return cr.load(tmp_path / "m")

    return load


def members_of(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def packed(members, compression=zipfile.ZIP_STORED, signed=False):
    """`signed` mends the checksum, as someone who forged the file would."""
    if signed:
        digest = hashlib.sha256(b"".join(list(members.values())[1:])).hexdigest()
        header = json.loads(members["header.json"]) | {"sha256": digest}
        members = members | {"header.json": json.dumps(header)}
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def damaged(content, rng):
    data = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        at, length = rng.integers(len(data) + 1), rng.choice([0, 1, 1, 4, 300, len(data)])
        data[at : at + length] = rng.bytes(rng.choice([0, 1, min(length, 300)]))
    return bytes(data)


def forged(content, rng):
    members = members_of(content)
    state = json.loads(members["model.json"])
    holder, key = state, list(state)[rng.integers(len(state))]
    while isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.9:
        holder = holder[key]
        key = list(holder if isinstance(holder, dict) else range(len(holder)))[
            rng.integers(len(holder))
        ]
    odd = [None, -1, 1e308, 10**30, "", "os.system", [], [[]], {}, {"$": "array", "name": "none"}]
    holder[key] = odd[rng.integers(len(odd))]
    return packed(members | {"model.json": json.dumps(state).encode()}, signed=True)


def try_one(model, whole, opened, seed):
    """Damage is refused, or changed nothing. A forgery is refused, or opens as an estimator."""
    rng = np.random.default_rng(seed)
    is_forged = rng.random() < 0.5
    try:
        found = opened((forged if is_forged else damaged)(whole, rng))
    except cr.ModelFileError:
        return
    assert isinstance(found, cr.AutoRegressor)
    if not is_forged:
        np.testing.assert_array_equal(found.predict_interval(X), model.predict_interval(X))


@given(seed=st.integers(0, 2**32))
def test_a_changed_file_gives_a_clean_error(model, whole, opened, seed):
    try_one(model, whole, opened, seed)


@given(seed=st.integers(0, 2**32))
def test_a_changed_file_of_version_1_gives_a_clean_error(opened, seed):
    try_an_earlier_one(opened, seed)


def try_an_earlier_one(opened, seed):
    rng = np.random.default_rng(seed)
    content = rng.choice(sorted(FOLDER.glob("v1-*.credibly"))).read_bytes()
    with suppress(cr.ModelFileError):
        assert isinstance(opened(rng.choice([forged, damaged])(content, rng)), BaseEstimator)


def test_no_kind_or_key_changes_by_accident():
    cr.load(min(FOLDER.glob("*.credibly")))  # which defines every kind
    ours = {k: v for k, v in KINDS.items() if v.holder.__module__.startswith("credibly.")}
    listed = Path(__file__).with_name("records.txt").read_text("utf-8").splitlines()
    assert listed == [" ".join([f"{name}:", *ours[name].attributes]) for name in sorted(ours)]


@pytest.mark.slow
def test_fuzz(model, whole, opened):
    end, seed = time.monotonic() + float(os.environ.get("CREDIBLY_FUZZ_SECONDS", 20)), 0
    while time.monotonic() < end:
        try_one(model, whole, opened, seed := seed + 1)
        try_an_earlier_one(opened, seed)
    print(f"{seed:,} files")


@given(fraction=st.floats(0, 1, exclude_max=True))
def test_a_file_that_is_cut_short_is_refused(whole, opened, fraction):
    with pytest.raises(cr.ModelFileError, match="cut short"):
        opened(whole[: int(fraction * len(whole))])


def test_altered_newer_and_huge_files_say_what_is_wrong(whole, opened):
    members = members_of(whole)
    newer = json.loads(members["header.json"]) | {"version": 4}
    for change, message in [
        ({"model.json": members["model.json"].replace(b"city", b"town")}, "altered"),
        ({"header.json": json.dumps(newer)}, "version 4, newer .* Upgrade"),
        ({"arrays/fingerprint.npy": bytes(10**8)}, "would unpack to"),
    ]:
        with pytest.raises(cr.ModelFileError, match=message):
            opened(packed(members | change, zipfile.ZIP_DEFLATED))


def test_a_file_that_was_zipped_again_still_opens(model, whole, opened):
    found = opened(packed(members_of(whole), zipfile.ZIP_DEFLATED))
    np.testing.assert_array_equal(found.predict(X), model.predict(X))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_loading_runs_no_code_and_trusts_no_size(whole, opened, tmp_path):
    members, pickled, vast = members_of(whole), io.BytesIO(), io.BytesIO()
    np.save(pickled, np.array([Trap(str(tmp_path / "ran"))]), allow_pickle=True)
    np.lib.format.write_array_header_1_0(
        vast, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    )
    for change in [
        {"arrays/fingerprint.npy": pickled.getvalue()},
        {"arrays/fingerprint.npy": vast.getvalue()},
        {"model.json": json.dumps({"$": "os.mkdir", "path": str(tmp_path / "ran")}).encode()},
        {"model.json": members["model.json"].replace(b"spec/auto", b"os.mkdir")},
    ]:
        with pytest.raises(cr.ModelFileError):
            opened(packed(members | change, signed=True))
    assert not (tmp_path / "ran").exists()


plain_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: (
        st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text() | st.just("$"), inner)
    ),
    max_leaves=10,
)


@given(plain_values)
def test_plain_values_come_back_as_they_were(value):
    assert from_state(json.loads(json.dumps(to_state(value, {}), allow_nan=False)), {}) == value


def test_a_full_disk_leaves_the_earlier_file(model, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "m").write_text("earlier")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        model.save(tmp_path / "m")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("m", "earlier")]


def test_the_file_does_not_hold_the_table(rng, tmp_path):
    sizes = []
    for rows in (1000, 100_000):
        cr.LinearRegressor().fit(rng.normal(size=(rows, 3)), rng.normal(size=rows)).save(
            tmp_path / "m"
        )
        sizes.append((tmp_path / "m").stat().st_size)
    assert sizes[1] < 1.1 * sizes[0] < 1000 * 4 * 8  # which the smaller table would take
