"""Exceptions that the command line prints as one message, without a traceback."""

import sys
import traceback
from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec

_MAX_LISTED_NAMES = 30
# The libraries that pyproject.toml excludes after Python 3.14, each with its alternative.
_PYTHON_3_15_ALTERNATIVES = {
    "envpool": "world=minigrid",
    "onnxruntime": "the run directory instead of the file",
    "h5py": "the bot, a run or an Arrow dataset as train.teacher",
}


class InputError(ValueError):
    """The user's input is invalid. The message names the cause."""


class KeyDoesNotApplyError(InputError):
    """`key` has no effect in this job's config. A sweep drops it from the job if another job uses it."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class RunError(RuntimeError):
    """A run cannot continue. The message names the cause."""


class Interrupted(KeyboardInterrupt):
    """A signal requested a stop. The exception's argument is the signal number."""


def format_exception(error: BaseException) -> str:
    """Format an exception from a library or from user code as one line, without a final period."""
    text = " ".join(str(error).split()).rstrip(".")
    if not text and error.__traceback__:
        # A bare `assert` has no message, so show its source line.
        text = traceback.extract_tb(error.__traceback__)[-1].line or ""
    return text if type(error) is ValueError else f"{type(error).__name__}: {text}".rstrip(": ")


def suggest_name(name: str, known: Iterable[str]) -> str:
    """Return a sentence that suggests the entry of `known` closest to `name`, or "" if none is close."""
    by_folded_name = {option.casefold(): option for option in known}
    matches = get_close_matches(name.casefold(), by_folded_name, n=1, cutoff=0.5)
    return f" Did you mean '{by_folded_name[matches[0]]}'?" if matches else ""


def make_unknown_name_error(category: str, name: str, known: Iterable[str]) -> InputError:
    """Return the error for a `name` that is not among the `known` names of a `category`, such as "level"."""
    options = list(known)
    listing = f" Known: {', '.join(options)}." if len(options) <= _MAX_LISTED_NAMES else ""
    return InputError(f"Unknown {category} '{name}'.{suggest_name(name, options)}{listing}")


def require_extra(extra: str, feature: str, *modules: str) -> None:
    """Raise `InputError` with the install command if one of the `modules` of an `extra` is missing.

    Args:
        extra: The name of the optional dependency group in pyproject.toml.
        feature: What needs the extra. It is the subject of the message.
        *modules: The modules that must be importable.
    """
    missing = next((module for module in modules if find_spec(module) is None), None)
    if missing in _PYTHON_3_15_ALTERNATIVES and sys.version_info >= (3, 15):
        raise InputError(
            f"{feature} needs {missing}, which does not install on this Python. "
            f"Use Python 3.14 with the '{extra}' extra, or {_PYTHON_3_15_ALTERNATIVES[missing]}."
        )
    if missing:
        raise InputError(
            f"{feature} needs the '{extra}' extra. In the gridschool directory, run `make extras`, "
            f"or in another environment: pip install '.[{extra}]'"
        )
