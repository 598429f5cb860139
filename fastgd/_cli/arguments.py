"""The commands and their flags. This imports nothing slow."""

import argparse
import codecs
from typing import Any, NoReturn

from fastgd import __version__
from fastgd._checks import OneOf
from fastgd._cli.wording import flag_of
from fastgd._options import OPTIONS, Option

_EXAMPLES = {
    "": """\
  fastgd demo
  fastgd fit houses.csv --target price --save model.npz
  fastgd predict model.npz new.csv --output prices.csv""",
    "demo": "  fastgd demo --plot pictures",
    "fit": """\
  fastgd fit houses.csv --target price --features area rooms
  fastgd fit houses.csv --target price --exclude tax --categories zip
  fastgd fit houses.csv --target price --target rent
  fastgd fit scores.csv --learning-rate 1e-4 --max-iter 2.5e6 --plot pictures
  fastgd fit scores.csv --resume run.npz --max-iter 1e7 --save run.npz
  cat table.tsv | fastgd fit - --json""",
    "predict": "  fastgd predict model.npz new.csv --keep id address --output prices.csv",
}


def _separator(text: str) -> str:
    separator = {"tab": "\t", r"\t": "\t", "space": " "}.get(text, text)
    if len(separator) != 1 or separator in '"\r\n':
        raise argparse.ArgumentTypeError("give one character, 'tab' or 'space'")
    return separator


def _encoding(text: str) -> str:
    try:
        "".encode(text)
    except LookupError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    return codecs.lookup(text).name


FIT_OPTIONS = {name: option for name, option in OPTIONS.items() if option.help}


def _flag_details(option: Option) -> dict[str, Any]:
    if option.flag is not None:
        metavar, read, nargs = option.flag
        alone = True if nargs == "?" else None  # the value of a flag that stands without one
        return {"metavar": metavar, "type": read, "nargs": nargs, "const": alone}
    if isinstance(option.check, OneOf):
        return {"choices": option.check.choices}
    return {"action": argparse.BooleanOptionalAction}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"fastgd: error: {message} (see {self.prog} --help)\n")


def _described(command: str, description: str) -> dict[str, Any]:
    return {
        "description": description,
        "epilog": f"examples:\n{_EXAMPLES[command]}",
        "formatter_class": argparse.RawDescriptionHelpFormatter,
    }


def _add_columns(command: argparse.ArgumentParser, flag: str, meaning: str) -> None:
    command.add_argument(flag, action="extend", nargs="+", metavar="COLUMN", help=meaning)


def _add_table(command: argparse.ArgumentParser, features: str) -> None:
    forms = "CSV, TSV or aligned text, also compressed; Parquet, xlsx or xls; or -"
    command.add_argument("file", metavar="FILE", help=forms)
    _add_columns(command, "--features", features)
    add = command.add_argument_group(
        "reading FILE, where its form is not plain from it"
    ).add_argument
    add("--sep", type=_separator, metavar="CHAR", help="a character, 'tab' or 'space'")
    add("--decimal", choices=[".", ","], metavar="CHAR", help="the decimal mark: . or ,")
    add("--thousands", type=_separator, metavar="CHAR", help="the mark between thousands")
    add("--header", type=int, metavar="LINE", help="the line that has the column names")
    add("--no-header", dest="header", action="store_const", const=0, help="there are no names")
    add("--encoding", type=_encoding, default="utf-8", metavar="NAME", help="default UTF-8")
    add("--sheet", metavar="NAME", help="of a workbook; default the first")


def parser() -> argparse.ArgumentParser:
    top = _Parser(prog="fastgd", **_described("", "Linear regression by gradient descent."))
    top.add_argument("--version", action="version", version=f"fastgd {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, description: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=description, **_described(name, description))

    demo = add_command("demo", "run the two published examples")
    fit = add_command("fit", "fit a table; a COLUMN is a name or a position from 1")
    fit.add_argument(
        "--target",
        metavar="COLUMN",
        action="append",
        help="default: the last numeric column; repeat it for several",
    )
    _add_table(fit, "default: the others, but for free text, dates and identifiers")
    _add_columns(fit, "--exclude", "columns to leave out")
    _add_columns(fit, "--categories", "further categories, such as numeric codes")
    fit.add_argument("--sample-weight", metavar="COLUMN", help="the weight of each row")
    fit.add_argument("--validation", metavar="FILE", help="other rows to score the fit on")
    fit.add_argument("--save", metavar="MODEL", help="store the run, also after Ctrl-C")
    fit.add_argument("--resume", metavar="MODEL", help="carry on from a stored run")
    fit.add_argument("--json", action="store_true", help="print a JSON object, or a list of them")
    for command in demo, fit:
        command.add_argument("--plot", metavar="DIR", help="draw pictures into this folder")
    descent = fit.add_argument_group(
        "the descent, as in fastgd.fit", argument_default=argparse.SUPPRESS
    )
    for name, option in FIT_OPTIONS.items():
        descent.add_argument(flag_of(name), help=option.help, **_flag_details(option))

    predict = add_command("predict", "apply a stored model to a table")
    predict.add_argument("model", metavar="MODEL", help="a file from fit --save")
    _add_table(predict, "in the model's order; default: matched by name")
    _add_columns(predict, "--keep", "columns to copy to the output, such as an identifier")
    predict.add_argument(
        "--output", metavar="FILE", help="CSV, Parquet or xlsx; default: print CSV"
    )
    return top
