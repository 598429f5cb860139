"""Compiled kernels on disk, one file for each build.

Numba's own cache finds code through an index that racing processes can cross, and runs whatever
it finds. Here a *key* lists all that the code depends on. The file is named by a hash of the key,
and begins with a checksum of the key and the code together. Anything else in its place is a miss.
"""

import contextlib
import hashlib
import pickle
import re
import sys
import time
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba import types
from numba.core import caching, serialize, sigutils

from fastgd._files import replacing

_CHECKSUM_BYTES = hashlib.sha256().digest_size
# Hexadecimal digits of the two hashes in a file's name, cut to keep paths short.
_DIGEST_DIGITS = 12  # 48 bits tell apart the few versions of the sources that meet in a folder
_KEY_DIGITS = 32  # 128 bits; a collision would only be a miss, since the checksum covers the key
# For files that another installation may be using. At worst, it compiles again once a week.
_GRACE_SECONDS = 7 * 24 * 3600

_SUFFIX = ".fastgd"
_UNFINISHED = re.compile(r"\.[0-9a-f]+\.fastgd")  # left by a writer that was killed
_NUMBA_FORMAT = re.compile(r"\w+\.\w+_[0-9a-f]{12}-\d+\.py\w+(\.nbi|\.\d+\.nbc)")  # of fastgd 0.1

_VERSIONS = sys.version, np.__version__, numba.__version__, llvmlite.__version__

# Those of Numba's settings that change the code it writes.
_SETTING_NAMES = (
    "BOUNDSCHECK",
    "CPU_FEATURES",
    "CPU_NAME",
    "DEBUG_ARRAY_OPT_RUNTIME",
    "DEBUG_JIT",
    "DEBUG_NRT",
    "DEBUGINFO_DEFAULT",
    "ENABLE_AVX",
    "ENABLE_PROFILING",
    "EXTEND_VARIABLE_LIFETIMES",
    "LLVM_REFPRUNE_FLAGS",
    "LLVM_REFPRUNE_PASS",
    "LOOP_VECTORIZE",
    "OPT",
    "SLP_VECTORIZE",
    "USING_SVML",
)


def _settings() -> list[str]:
    return [repr(getattr(numba.config, name, None)) for name in _SETTING_NAMES]


def _source_digest() -> str:
    """A hash of every kernel source, since a kernel builds in code from the other files."""
    root = Path(__file__).parent
    digest = hashlib.sha256()
    for path in sorted(root.rglob("*.py")):
        digest.update(path.relative_to(root).as_posix().encode())
        digest.update(path.read_bytes())
    return digest.hexdigest()[:_DIGEST_DIGITS]


_SETTINGS_AT_IMPORT = _settings()
_DIGEST = _source_digest()


class KernelCache(caching.FunctionCache):
    """The builds of one function, in the folder that Numba chooses.

    Raises `RuntimeError` if there is no writable folder.
    """

    def __init__(self, function: Any, options: dict[str, Any]) -> None:
        super().__init__(function)
        self._function = function
        self._options = options
        self._folder = Path(self.cache_path)
        self._source_stamp = self._impl.locator.get_source_stamp()

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba calls this before it compiles. None is a miss."""
        context.refresh()
        key = self._key(signature, context.codegen())
        try:
            pickled = _read(self._path(key), key)
            build = pickle.loads(pickled)
        except Exception:  # unpickling can raise anything
            return None
        return self._impl.rebuild(context, build)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Numba calls this after it compiles. A build that cannot be written is not kept."""
        if not self._impl.check_cachable(compiled):
            return
        with contextlib.suppress(OSError):
            if _source_digest() != _DIGEST or _settings() != _SETTINGS_AT_IMPORT:
                return  # the build may mix parts from before and after the change
            self._remove_old_files()  # first, to make room on a full disk
            key = self._key(signature, compiled.codegen)
            build = self._impl.reduce(compiled)
            _write(self._path(key), key, serialize.dumps(build))

    def _key(self, signature: Any, codegen: Any) -> bytes:
        """All that the code of one build depends on."""
        arguments, _ = sigutils.normalize_signature(signature)
        _, processor, code_and_closure = self._index_key(signature, codegen)
        parts = (
            self._function.__module__,
            self._impl.filename_base,  # the function's name and line, and Python's ABI
            code_and_closure,
            sorted(self._options.items()),
            [_describe(argument) for argument in arguments],
            _DIGEST,
            self._source_stamp,  # covers zipped and frozen programs, with no sources to digest
            _VERSIONS,
            _settings(),
            processor,
        )
        return repr(parts).encode()

    def _path(self, key: bytes) -> Path:
        key_hash = hashlib.sha256(key).hexdigest()[:_KEY_DIGITS]
        return self._folder / f"{self._function.__name__}-{_DIGEST}-{key_hash}{_SUFFIX}"

    def _remove_old_files(self) -> None:
        """Remove the builds of other sources, but not so soon that two versions evict each other.

        Only `__pycache__` is sure to serve one version: containers can share any other folder.
        """
        is_private = self._folder.name == "__pycache__"
        for path in self._folder.glob("*"):
            if not _is_ours_but_not_current(path.name):
                continue
            with contextlib.suppress(OSError):
                age = time.time() - path.stat().st_mtime
                may_have_a_writer = _UNFINISHED.fullmatch(path.name) is not None
                is_surely_unused = is_private and not may_have_a_writer
                if is_surely_unused or age > _GRACE_SECONDS:
                    path.unlink()


def _is_ours_but_not_current(name: str) -> bool:
    if name.endswith(_SUFFIX):
        return f"-{_DIGEST}-" not in name
    return _NUMBA_FORMAT.fullmatch(name) is not None


def _describe(kind: Any) -> Any:
    """Numba's name for a type, with what that leaves out of a NamedTuple: module and fields."""
    if not isinstance(kind, types.BaseTuple):
        return str(kind)
    members = [_describe(member) for member in kind]
    if isinstance(kind, types.BaseNamedTuple):
        return repr(kind.instance_class), kind.fields, members
    return members


def _checksum(key: bytes, build: bytes) -> bytes:
    return hashlib.sha256(key + build).digest()


def _read(path: Path, key: bytes) -> bytes:
    """The build that was saved under this key. Raises if the file holds anything else."""
    if not path.is_file():  # reading a pipe would wait for ever
        raise FileNotFoundError(path)
    contents = path.read_bytes()
    checksum = contents[:_CHECKSUM_BYTES]
    build = contents[_CHECKSUM_BYTES:]
    if checksum != _checksum(key, build):
        raise ValueError(f"{path} is damaged, or holds another build")
    return build


def _write(path: Path, key: bytes, build: bytes) -> None:
    """Replace whatever is at `path`. No reader sees a file half written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir():
        path.rmdir()  # only if empty: what it holds is not ours
    path.unlink(missing_ok=True)  # or its permissions, or a link's target, would carry over
    with replacing(path) as temporary:
        temporary.write_bytes(_checksum(key, build) + build)
