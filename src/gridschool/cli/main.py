"""The entry point of the `gridschool` command."""

import signal
import sys
from collections.abc import Sequence
from pkgutil import resolve_name

from gridschool.cli import COMMANDS
from gridschool.utils.errors import InputError, Interrupted, RunError
from gridschool.utils.garbage_collection import reduce_collection_frequency


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command in `arguments`, or in `sys.argv` by default.

    An expected error prints one line. The exit status is 2 for invalid input, 1 for a failed run, and 128 plus the
    signal number after a signal.
    """
    if arguments is None:
        arguments = sys.argv[1:]
        reduce_collection_frequency()
        # Escape the characters that the locale cannot encode, as stderr does.
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    if arguments and arguments[0] in COMMANDS:
        command, *command_arguments = arguments
    else:
        command = "run"
        command_arguments = list(arguments)
    try:
        resolve_name(f"gridschool.cli.{command}:main")(command_arguments)
    except (InputError, RunError, OSError) as error:
        print(f"gridschool: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except KeyboardInterrupt as interrupt:
        signal_number = interrupt.args[0] if isinstance(interrupt, Interrupted) else signal.SIGINT
        sys.exit(128 + signal_number)
