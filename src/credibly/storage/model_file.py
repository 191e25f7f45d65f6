"""The model file: a zip of `header.json`, `model.json` and named `.npy` arrays."""

import hashlib
import io
import json
import math
import os
import zipfile
from collections.abc import Callable
from typing import Any, BinaryIO, TypeVar

import numpy as np

from credibly.errors import ModelFileError
from credibly.storage import version_1, version_2
from credibly.storage.atomic import replacing
from credibly.storage.state import NUMERIC_KINDS, from_state, to_state

Model = TypeVar("Model")

FORMAT = "credibly-model"
VERSION = 3
# Members are written uncompressed, but a file may have been zipped again since.
MAX_EXPANSION = 20
SMALL_BYTES = 64 * 2**20


def write_model(path: str | os.PathLike[str], value: Any) -> None:
    """Write a stored value. The same value always gives the same bytes."""
    arrays: dict[str, np.ndarray] = {}
    members = {"model.json": json.dumps(to_state(value, arrays), allow_nan=False).encode()}
    for name, array in arrays.items():
        buffer = io.BytesIO()
        np.save(buffer, array, allow_pickle=False)
        members[f"arrays/{name}.npy"] = buffer.getvalue()
    header = {
        "format": FORMAT,
        "version": VERSION,
        "arrays": list(arrays),
        "sha256": _digest(list(members.values())),
    }
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        for name, content in {"header.json": json.dumps(header).encode(), **members}.items():
            archive.writestr(zipfile.ZipInfo(name), content)


def read_model(path: str | os.PathLike[str], build: Callable[[Any], Model]) -> Model:
    """`build` of the value in a model file. Any fault in the file is a `ModelFileError`."""
    with open(path, "rb") as stream:
        try:
            return build(_read(stream))
        except ModelFileError as error:
            raise ModelFileError(f"Can't open the model file {path}: {error}.") from None
        except Exception as error:  # damage can surface as nearly any error of zipfile or json
            raise ModelFileError(
                f"Can't open the model file {path}: it is cut short, damaged or not a Credibly "
                f"model ({type(error).__name__}). Use another copy, or fit the model again."
            ) from error


def _read(stream: BinaryIO) -> Any:
    size = os.fstat(stream.fileno()).st_size
    with zipfile.ZipFile(stream) as archive:
        unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > max(SMALL_BYTES, MAX_EXPANSION * size):
            raise ModelFileError(
                f"its {size:,} bytes would unpack to {unpacked:,}, as no saved model does"
            )
        header = json.loads(_member(archive, "header.json"))
        if header["format"] != FORMAT:
            raise ModelFileError("it is not a Credibly model")
        if header["version"] > VERSION:
            raise ModelFileError(
                f"it has format version {header['version']}, newer than this program's "
                f"{VERSION}. Upgrade Credibly to open it"
            )
        earlier = header["version"] == version_1.VERSION
        names = version_1.array_names(header) if earlier else header["arrays"]
        known = earlier or header["version"] in (version_2.VERSION, VERSION)
        if not known or len(names) != len(archive.infolist()) - 2 or len(set(names)) < len(names):
            raise ModelFileError("its header does not match its contents")
        members = [_member(archive, "model.json")]
        members += [_member(archive, f"arrays/{name}.npy") for name in names]
    if _digest(members) != header["sha256"]:
        raise ModelFileError("it was altered after it was saved (its checksum does not match)")
    arrays = {str(name): _array(content) for name, content in zip(names, members[1:], strict=True)}
    if earlier:
        return version_1.converted(members[0], arrays)
    make = version_2.converted if header["version"] == version_2.VERSION else None
    return from_state(json.loads(members[0]), arrays, make)


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    member = archive.getinfo(name)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ModelFileError("it is packed in a way that no saved model is")
    with archive.open(member) as stream:
        return stream.read(member.file_size)  # never more than was declared and checked


def _array(content: bytes) -> np.ndarray:
    """The array in `content`, checked against its length before any memory is set aside."""
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, _, dtype = np.lib.format.read_array_header_1_0(stream)
    expected = math.prod(shape) * dtype.itemsize
    if dtype.kind not in NUMERIC_KINDS or expected != len(content) - stream.tell():
        raise ModelFileError("it holds an array that is not plain numbers of the declared size")
    return np.load(io.BytesIO(content), allow_pickle=False)


def _digest(members: list[bytes]) -> str:
    digest = hashlib.sha256()
    for content in members:
        digest.update(content)
    return digest.hexdigest()
