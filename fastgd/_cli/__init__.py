"""The command line."""

import gc
import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence

from fastgd._cli.arguments import parser
from fastgd._cli.wording import tell
from fastgd._interrupts import holding_interrupts

INTERRUPTED = 130  # as shells report it: 128 plus the number of SIGINT
# New objects between searches for garbage. Imports make many objects and little garbage, and at
# Python's default the searches take a fifth of a short run.
_GC_THRESHOLD = 10**6


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    arguments = parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # column names can be in any script
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: tell("warning", message)
            # Imported only now, so that --help is instant.
            with holding_interrupts():  # half an import of NumPy or pandas cannot be done again
                command = importlib.import_module(f"fastgd._cli.{arguments.command}")
            command.run(arguments)
        sys.stdout.flush()
    except KeyboardInterrupt:
        tell("interrupted")
        return INTERRUPTED
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, sys.stdout.fileno())  # or the flush at exit would fail again
        return 1
    except (ArithmeticError, ImportError, MemoryError, OSError, TypeError, ValueError) as error:
        filename = getattr(error, "filename", None)
        tell("error", f"{filename}: {error.strerror}" if filename else error)  # type: ignore[union-attr]
        return 1
    return 0


def program() -> None:
    """`main`, as a process of its own."""
    gc.set_threshold(_GC_THRESHOLD)
    status = main()
    gc.freeze()  # spares the last search, at exit
    sys.exit(status)
