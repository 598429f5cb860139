"""Writing a file whole or not at all."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

FilePath = str | os.PathLike[str]


@contextlib.contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yield a temporary path, which takes the place of `path` if the block succeeds."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it exists and is not a regular file")
    # The suffix is kept, since libraries choose the format by it.
    temporary = target.with_name(f".{os.urandom(8).hex()}{Path(path).suffix}")
    try:
        temporary.touch(0o666)
        if target.exists():
            temporary.chmod(target.stat().st_mode | 0o600)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
