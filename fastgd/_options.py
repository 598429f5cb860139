"""Every option, declared once for the library and the command line, and its checks.

This imports nothing slow, so that `fastgd --help` is instant.
"""

import collections
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, TypeAlias, TypedDict

from fastgd import _checks
from fastgd._checks import OneOf, Schedule, at_least_zero, flag, fraction, optional, positive, whole


class Kind(NamedTuple):
    """A loss or an optimizer: its class, which is given the `constants` and then the `options`."""

    class_name: str
    options: tuple[str, ...] = ()
    constants: tuple[Any, ...] = ()


LOSSES = {  # in _kernels/losses.py
    "half_mse": Kind("Squared", constants=(1.0,)),
    "mse": Kind("Squared", constants=(2.0,)),
    "huber": Kind("Huber", options=("huber_delta",)),
}
OPTIMIZERS = {  # in _kernels/optimizers.py
    "gd": Kind("GradientDescent"),
    "momentum": Kind("Momentum", options=("momentum",)),
    "nesterov": Kind("Nesterov", options=("momentum",)),
    "adam": Kind("Adam", options=("betas", "eps")),
}
_KINDS = {"loss": LOSSES, "optimizer": OPTIMIZERS}
# The options that only some kinds take, each with the option that chooses the kind.
PARAMETERS = {
    name: chooser
    for chooser, kinds in _KINDS.items()
    for kind in kinds.values()
    for name in kind.options
}

_OF_BATCHES = "seed", "sampling", "drop_last"
_LARGEST_SEED = 9 * 10**18  # fits a signed 64-bit integer

_BY_ALPHA = (
    "scikit-learn's Lasso(alpha) is l1=alpha; its ElasticNet(alpha, l1_ratio) is "
    "l1=alpha * l1_ratio, l2=alpha * (1 - l1_ratio); and its Ridge(alpha) is l2=alpha / n"
)
_BY_LAMBDA = (
    "Adding lambda * sum(abs(coef)) to the sum of squared residuals is l1=lambda / (2 * n), "
    "and adding lambda * sum(coef**2) is l2=lambda / n"
)
# What other libraries call their penalties, and how to convert those.
_FOREIGN_PENALTIES = {
    "alpha": _BY_ALPHA,
    "alphas": _BY_ALPHA,
    "l1_ratio": _BY_ALPHA,
    "lambda": _BY_LAMBDA,
    "lambda_": _BY_LAMBDA,
    "C": "Adding sum(coef**2) / 2 to C times the sum of the losses is l2=1 / (C * n)",
}


class Role(NamedTuple):
    may_change_on_resume: bool
    is_saved: bool


SHAPES = Role(may_change_on_resume=False, is_saved=True)  # the iterates depend on it
STEERS = Role(may_change_on_resume=True, is_saved=True)  # how far they go, and which are kept
LOCAL = Role(may_change_on_resume=True, is_saved=False)  # it concerns one call on one machine


class Flag(NamedTuple):
    """How the command line reads a value. Choices and yes or no need none."""

    metavar: str
    read: Callable[[str], Any] = float
    nargs: int | str | None = None


class Option(NamedTuple):
    default: Any
    check: _checks.Check | None  # None if it holds data, which is checked with the rest of that
    help: str | None = None  # None: the command line has no such flag, or one of its own
    flag: Flag | None = None
    role: Role = SHAPES
    if_unused: str = "needs {takers}"  # the error, for one of `PARAMETERS`


def history_steps(text: str) -> Any:
    if text.lower() in ("auto", "none"):
        return None if text.lower() == "none" else "auto"
    return [float(step) for step in text.split(",") if step] if "," in text else float(text)


class Options(TypedDict, total=False):
    """The keywords of `fastgd.fit`."""

    learning_rate: Annotated[
        float | Schedule | None,
        Option(None, optional(_checks.rate), "take textbook steps at this rate", Flag("R")),
    ]
    optimizer: Annotated[
        str, Option("auto", OneOf("auto", *OPTIMIZERS), "auto: gd given a rate, else self-tuning")
    ]
    momentum: Annotated[float, Option(0.9, fraction, "of the velocity; default 0.9", Flag("M"))]
    betas: Annotated[
        tuple[float, float],
        Option(
            (0.9, 0.999), _checks.two_fractions, "Adam's; default 0.9 0.999", Flag("B", nargs=2)
        ),
    ]
    eps: Annotated[float, Option(1e-8, positive, "Adam's; default 1e-8", Flag("E"))]
    average: Annotated[
        bool | int,
        Option(
            False,
            _checks.average,
            "report the mean of the iterates after step K; without K, put it after FILE",
            Flag("K", nargs="?"),
        ),
    ]
    max_iter: Annotated[
        float | None,
        Option(None, optional(whole(0)), "most steps, such as 2.5e6", Flag("N"), STEERS),
    ]
    tol: Annotated[
        float,
        Option(1e-10, at_least_zero, "convergence test; 0 takes every step", Flag("T"), STEERS),
    ]
    step_tol: Annotated[
        float | None,
        Option(None, optional(positive), "stop once no weight moves this far", Flag("T"), STEERS),
    ]
    init: Annotated[
        Any,
        Option(None, None, "start weights, intercept first", Flag("W", nargs="+")),
    ]
    resume: Annotated[Any, Option(None, None)]
    loss: Annotated[str, Option("half_mse", OneOf(*LOSSES), "what each residual costs")]
    huber_delta: Annotated[
        float | None,
        Option(
            None,
            optional(positive),
            "in the units of the target",
            Flag("D"),
            if_unused="cannot be combined with this loss: set {takers} or leave it out",
        ),
    ]
    l2: Annotated[float, Option(0.0, at_least_zero, "ridge penalty", Flag("A"))]
    l1: Annotated[float, Option(0.0, at_least_zero, "lasso penalty", Flag("A"))]
    sample_weight: Annotated[Any, Option(None, None)]
    categories: Annotated[Iterable[str | int] | str | int | None, Option(None, None)]
    fit_intercept: Annotated[bool, Option(True, flag, "fit a constant term")]
    standardize: Annotated[bool, Option(False, flag, "descend on z-scored columns")]
    batch_size: Annotated[
        int | None, Option(None, optional(whole(1)), "rows in a mini-batch", Flag("N", int))
    ]
    seed: Annotated[
        int, Option(0, whole(0, _LARGEST_SEED), "for drawing mini-batches", Flag("N", int))
    ]
    sampling: Annotated[
        str, Option("shuffle", OneOf("shuffle", "replace", "cyclic"), "how batches draw rows")
    ]
    drop_last: Annotated[bool, Option(False, flag, "leave out an epoch's short last batch")]
    history: Annotated[
        Literal["auto"] | int | Iterable[int] | None,
        Option(
            "auto",
            optional(_checks.history),
            "auto, none, N, or steps such as 1,10,99",
            Flag("N", history_steps),
            STEERS,
        ),
    ]
    validation: Annotated[tuple[Any, Any] | None, Option(None, None)]
    engine: Annotated[
        str,
        Option(
            "auto",
            OneOf("auto", "fused", "gram", "spectral"),
            "all give the same iterates",
            role=STEERS,
        ),
    ]
    n_threads: Annotated[
        int | None, Option(None, optional(whole(1)), "most threads", Flag("N", int), LOCAL)
    ]
    progress: Annotated[
        bool | None, Option(None, optional(flag), "show a progress bar", role=LOCAL)
    ]


OPTIONS: dict[str, Option] = {
    name: annotation.__metadata__[0] for name, annotation in Options.__annotations__.items()
}
DEFAULTS = {name: option.default for name, option in OPTIONS.items() if option.check}

# A checked value for each option that is not data. `optimizer` stays "auto" only for the
# self-tuning descent.
if TYPE_CHECKING:
    Settings: TypeAlias = Any  # its fields are known only at run time
else:
    Settings = collections.namedtuple("Settings", DEFAULTS, defaults=DEFAULTS.values())


def _hint(unknown: str) -> str:
    import difflib

    if unknown in _FOREIGN_PENALTIES:
        return (
            f"; the penalties are l1 (lasso) and l2 (ridge). {_FOREIGN_PENALTIES[unknown]}, "
            "where n is the number of rows or the sum of their weights"
        )
    close = difflib.get_close_matches(unknown, OPTIONS, n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def parse(options: Mapping[str, Any]) -> dict[str, Any]:
    """Check each given option on its own. Those that hold data are left out."""
    parsed = {}
    for name, value in options.items():
        if name not in OPTIONS:
            raise TypeError(f"unknown option {name!r}{_hint(name)}")
        if check := OPTIONS[name].check:
            parsed[name] = check(name, value)
    return parsed


def unused_options(settings: Settings) -> Mapping[str, str]:
    """Those that mean nothing with these settings, each with the error for giving it."""
    sampling = None if settings.batch_size is None else settings.sampling
    return _unused_options(settings.loss, settings.optimizer, sampling)


@functools.cache
def _unused_options(loss: str, optimizer: str, sampling: str | None) -> Mapping[str, str]:
    chosen, unused = {"loss": loss, "optimizer": optimizer}, {}
    for name, chooser in PARAMETERS.items():
        takers = [key for key, kind in _KINDS[chooser].items() if name in kind.options]
        if chosen[chooser] not in takers:
            choices = " or ".join(f"{chooser}={key!r}" for key in takers)
            unused[name] = OPTIONS[name].if_unused.format(takers=choices)
    if optimizer == "auto":
        reason = "the self-tuning descent: give a learning_rate or name an optimizer"
        unused |= dict.fromkeys(["batch_size", "average"], f"cannot be combined with {reason}")
    if sampling is None or optimizer == "auto":
        reason = "full-batch descent: it only concerns mini-batches; set batch_size"
        unused |= dict.fromkeys(_OF_BATCHES, f"cannot be combined with {reason}")
    elif sampling == "cyclic":
        unused["seed"] = "cannot be combined with sampling='cyclic', in which nothing is random"
    elif sampling == "replace":
        unused["drop_last"] = "cannot be combined with sampling='replace', whose batches are full"
    return unused


def settings_of(given: Mapping[str, Any]) -> Settings:
    """From parsed options."""
    if given.get("optimizer", "auto") == "auto" and given.get("learning_rate") is not None:
        given = {**given, "optimizer": "gd"}
    return Settings(**given)


def is_off(name: str, value: Any) -> bool:
    """Whether this value of an option says no more than leaving it out."""
    return value is None or (not value and value == DEFAULTS[name])


def new_settings(given: Mapping[str, Any]) -> Settings:
    """The settings of a new run, from parsed options. One that would have no effect is an error."""
    settings = settings_of(given)
    for name, error in unused_options(settings).items():
        if name in given and not is_off(name, given[name]):
            raise ValueError(f"{name} {error}")
    return settings


def _is_same(value: Any, other: Any) -> bool:
    return value == other and (value is True) == (other is True)  # to Python, True equals 1


def resumed_settings(given: Mapping[str, Any], earlier: Settings, is_scheduled: bool) -> Settings:
    """The settings of a run that carries on from one with `earlier` settings."""
    changes = {}
    for name, value in given.items():
        is_the_schedule = is_scheduled and name == "learning_rate" and callable(value)
        if OPTIONS[name].role.may_change_on_resume or is_the_schedule:
            changes[name] = value
        elif value not in (None, "auto") and not _is_same(value, getattr(earlier, name)):
            raise ValueError(
                f"resume carries on with the run's own settings, so {name} cannot change to "
                f"{value!r}. To start from its weights with other settings, use init"
            )
    if is_scheduled and "learning_rate" not in changes:
        raise ValueError("the run to resume had a schedule: pass it again as learning_rate")
    return earlier._replace(**changes)


def defining_options(settings: Settings) -> dict[str, Any]:
    """Those that define a run: not the ones of a machine, nor any that it had no use for."""
    unused = unused_options(settings)
    return {
        name: value
        for name, value in settings._asdict().items()
        if OPTIONS[name].role.is_saved and name not in unused
    }


def cost_options(settings: Settings) -> dict[str, Any]:
    """Those that say what a loss and a penalty cost."""
    names = "loss", *LOSSES[settings.loss].options, "l2", "l1"
    return {name: getattr(settings, name) for name in names}
