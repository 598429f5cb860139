"""One `.npz` file: a format version, a JSON header and plain arrays. No pickle."""

import json
import zipfile
import zlib
from typing import Any, NamedTuple

import numpy as np

from fastgd._files import FilePath, replacing

FORMAT_VERSION = 2

_READ_ERRORS = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


class Document(NamedTuple):
    version: int
    header: dict[str, Any]
    arrays: dict[str, np.ndarray]


def damaged(path: FilePath, cause: object) -> ValueError:
    return ValueError(f"{path} is damaged or is not a fastgd model ({cause})")


def check_version(version: int, source: FilePath) -> None:
    if version < 1:
        raise damaged(source, f"format version {version}")
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{source} has format version {version}, from a newer fastgd; this one reads up to "
            f"version {FORMAT_VERSION}. Upgrade fastgd"
        )


def write(path: FilePath, document: Document) -> None:
    text = np.frombuffer(json.dumps(document.header).encode(), np.uint8)
    members: dict[str, Any] = {"format_version": document.version, "header": text}
    members |= document.arrays
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, **members)


def read(path: FilePath) -> Document:
    with open(path, "rb") as file:
        try:
            document = _read(file)
        except _READ_ERRORS as error:
            raise damaged(path, error) from error
    check_version(document.version, path)
    return document


def _read(file: Any) -> Document:
    with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
        version = int(archive["format_version"])
        if not 1 <= version <= FORMAT_VERSION:  # the rest may have any form
            return Document(version, {}, {})
        member = zipfile.ZipFile(file).testzip()
        if member is not None:
            raise ValueError(f"bad checksum in {member}")
        arrays = dict(archive)
    del arrays["format_version"]
    return Document(version, json.loads(arrays.pop("header").tobytes()), arrays)
