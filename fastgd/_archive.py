"""One `.npz` file: a JSON header with a format version, and plain arrays. No pickle."""

import json
import zipfile
import zlib
from typing import Any

import numpy as np

from fastgd._files import FilePath, replacing

FORMAT_VERSION = 1


def damaged(path: FilePath, cause: object) -> ValueError:
    return ValueError(f"{path} is damaged or is not a fastgd model ({cause})")


def write(path: FilePath, header: dict[str, Any], arrays: dict[str, Any]) -> None:
    text = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, format_version=FORMAT_VERSION, header=text, **arrays)


def read(path: FilePath) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                version = int(archive["format_version"])
                if version == FORMAT_VERSION:
                    if (member := zipfile.ZipFile(file).testzip()) is not None:
                        raise ValueError(f"bad checksum in {member}")
                    arrays = dict(archive)
                    return json.loads(arrays.pop("header").tobytes()), arrays
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            KeyError,
            OSError,
            RuntimeError,
            TypeError,
            ValueError,
        ) as error:
            raise damaged(path, error) from error
    if version < FORMAT_VERSION:
        raise damaged(path, f"format version {version}")
    raise ValueError(
        f"{path} has format version {version}, from a newer fastgd; this one reads up to "
        f"version {FORMAT_VERSION}. Upgrade fastgd"
    )
