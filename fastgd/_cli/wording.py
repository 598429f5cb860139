"""Messages, counts, and the library's advice in flags."""

import contextlib
import re
import sys
import warnings
from collections.abc import Iterable, Iterator

from fastgd._options import OPTIONS
from fastgd._text import printable

# Only Python can give a schedule, and a file has no X or y.
_REWORDINGS = {
    ", a falling schedule or": " or",
    ", use a falling schedule": "",
    "X, y or sample_weight differs": "a feature, the target or the weight differs",
    "the run to resume had a schedule: pass it again as learning_rate": (
        "the run to resume had a schedule of rates, so only Python can carry it on"
    ),
    "validation y": "the validation target",
}
_COLUMN = re.compile(r"\b[Xy], (column (['\"]).*?\2),")
_ARGUMENT = re.compile(r"^(?:X|y)\b|(?<=but )X\b")
_ARGUMENTS = {"X": "the table", "y": "the target"}
_QUOTED = r"""(?<![\w=])(?:'[^']*'|"[^"]*")"""
# After these words, a name such as `average` or `history` is plain English.
_NOT_PROSE = r"(?<!\ban )(?<!\bthe )(?<!\bthis )(?<!\bsame )(?<!\brun to )(?<!\bgd, )"
_OPTION = re.compile(
    rf"{_QUOTED}|(?<![-\w])(?P<name>{_NOT_PROSE}(?:{'|'.join(OPTIONS)})|batch_size)\b"
    r"(?:=(?P<value>'\w+'|True)|(?P<equals>=))?"
)


def tell(*parts: object) -> None:
    """One line on standard error, without any control character from a file."""
    lines = (" ".join(str(part).split()) for part in parts)
    print(printable(": ".join(["fastgd", *lines])), file=sys.stderr)


def plural(noun: str, count: int) -> str:
    return noun if count == 1 else f"{noun}s"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {plural(noun, count)}"


def listed(items: Iterable[str], most: int) -> str:
    items = list(items)
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def flag_of(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def _as_flag(found: re.Match[str]) -> str:
    if found["name"] is None:  # the user's own text
        return found[0]
    flag = flag_of(found["name"])
    if found["equals"]:
        return f"{flag} "
    return flag if found["value"] in (None, "True") else f"{flag} {found['value'][1:-1]}"


def in_flags(message: str) -> str:
    """A message of the library, which names its options as Python does."""
    for old, new in _REWORDINGS.items():
        message = message.replace(old, new)
    message = _COLUMN.sub(r"\1", message)
    message = _ARGUMENT.sub(lambda found: _ARGUMENTS[found[0]], message)
    return _OPTION.sub(_as_flag, message)


@contextlib.contextmanager
def speaking_in_flags() -> Iterator[None]:
    """For calls of the library: its errors and warnings are reworded."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: tell("warning", in_flags(str(message)))
        try:
            yield
        except (ArithmeticError, TypeError, ValueError) as error:
            raise ValueError(in_flags(str(error))) from error
