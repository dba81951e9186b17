"""The argument parser and the argument types that the commands share."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Annotated, NoReturn

from pydantic import Field

from gridschool.utils.errors import InputError
from gridschool.utils.plugins import add_import_directory
from gridschool.utils.schema import Integer

WorkerCount = Annotated[Integer, Field(ge=1, le=256)]


class CommandParser(ArgumentParser):
    """A parser that raises `InputError`, with a method for each option that several commands have."""

    def __init__(self, command: str, description: str, add_help: bool = True) -> None:
        program = f"gridschool {command}".strip()
        super().__init__(program, description=description, add_help=add_help, suggest_on_error=True)

    def add_trust(self) -> None:
        self.add_argument(
            "--trust",
            metavar="NAME",
            action="append",
            default=[],
            help="a custom class or module that the model may import; can be repeated",
        )

    def add_config_dir(self) -> None:
        self.add_argument(
            "--config-dir",
            "-cd",
            metavar="DIR",
            action="append",
            default=[],
            type=_parse_import_directory,
            help="a directory with your modules; can be repeated",
        )

    def add_sensor(self) -> None:
        self.add_argument(
            "--sensor", metavar="NAME", help="the sensor that a file of mlagents-learn was trained with; map by default"
        )

    def add_step_caps(self, default: str | None = "registry") -> None:
        self.add_argument(
            "--step-caps",
            metavar="MODE",
            default=default,
            help="the time limits: registry for those of `gridschool levels`, or native for MiniGrid's",
        )

    def add_workers(self, default: int) -> None:
        self.add_argument(
            "--workers", metavar="N", default=default, help="the number of processes; one per core by default"
        )

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See {self.prog} --help.")


def parse_path(text: str) -> Path:
    return Path(text).expanduser()


def parse_count(text: str) -> float:
    """Parse a number, which may be written like 1e4. A fraction is returned as it is, for the schema to reject."""
    try:
        number = float(text)
    except ValueError as error:
        raise ArgumentTypeError(f"'{text}' is not a number") from error
    return int(number) if number.is_integer() else number


def _parse_import_directory(directory: str) -> str:
    try:
        add_import_directory(directory)
    except InputError as error:
        raise ArgumentTypeError(str(error).rstrip(".")) from error
    return directory
