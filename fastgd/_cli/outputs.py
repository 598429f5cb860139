"""Checks on where a command will write, made before it spends any time."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path


def check_output(path: str | Path, inputs: Iterable[str | None]) -> None:
    target = Path(path)
    if target.is_dir():
        raise ValueError(f"cannot write {path}: it is a folder")
    if not os.access(target.resolve().parent, os.W_OK):
        raise ValueError(f"cannot write {path}: its folder is missing or read-only")
    if not target.exists():
        return
    for source in filter(None, inputs):
        status = os.fstat(sys.stdin.fileno()) if source == "-" else os.stat(source)
        if os.path.samestat(status, target.stat()):
            raise ValueError(f"cannot write {path}: it is an input of this command")
