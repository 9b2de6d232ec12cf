"""What every command shares: its parser, common flags, and the shape of its result."""

import argparse
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from wheelbuilder import api
from wheelbuilder.base import errors
from wheelbuilder.base.errors import BadInput
from wheelbuilder.base.toml_schema import Check, Invalid
from wheelbuilder.reports.report import Report

Args = argparse.Namespace


@dataclass(frozen=True)
class Outcome:
    """A command's result, for programs and for people."""

    data: object
    text: str
    exit_code: int = errors.PASSED


@dataclass(frozen=True)
class Printout:
    """A command's result, and its text for people."""

    result: api.CommandResult
    text: str


class Parser(argparse.ArgumentParser):
    """A parser whose mistakes are reported like any other bad input."""

    def __init__(self, **options: Any) -> None:
        # Abbreviations would turn each new flag into a break for somebody's script.
        options |= {"formatter_class": argparse.RawDescriptionHelpFormatter, "allow_abbrev": False}
        super().__init__(**options)
        self.add_argument(
            "--json",
            action="store_true",
            default=argparse.SUPPRESS,
            help="print the result as JSON",
        )

    def error(self, message: str) -> NoReturn:
        """Raise BadInput."""
        raise BadInput(message, f"See `{self.prog} --help`.")

    def describe(self, docstring: str) -> None:
        """Take the description, and the examples that follow it, from a docstring."""
        self.description, marker, examples = docstring.partition("examples:")
        self.epilog = marker + examples

    def runs(self, run: Callable[[Args], Outcome | Printout]) -> None:
        """Say which function is this command."""
        self.set_defaults(run=run)

    def subcommand(
        self,
        actions: "argparse._SubParsersAction[Parser]",
        name: str,
        run: Callable[[Args], Outcome | Printout],
    ) -> "Parser":
        """Add an action that is described by its function's docstring, and shows its examples."""
        made = actions.add_parser(name, help=run.__doc__, description=run.__doc__)
        own = [line for line in (self.epilog or "").splitlines() if f"{self.prog} {name}" in line]
        made.epilog = lines("examples:", *own) if own else None
        made.runs(run)
        return made

    def add_pins(self, default: str | None = "torch-2.9", without: str = "") -> None:
        """Add `--pins`."""
        hint = f"a pin file, or a shipped pin set's name (default: {default or without})"
        self.add_argument("--pins", metavar="P", default=default, help=hint)

    def add_list(
        self, flag: str, metavar: str, hint: str, kind: Callable[[str], Any] = str
    ) -> None:
        """Add a flag that may be repeated."""
        self.add_argument(
            flag,
            metavar=metavar,
            type=kind,
            action="append",
            default=[],
            help=f"{hint}; repeatable",
        )

    def add_switch(self, flag: str, hint: str) -> None:
        """Add a flag that takes no value."""
        self.add_argument(flag, action="store_true", help=hint)


def checked(check: Check[str]) -> Callable[[str], str]:
    """An argument type that holds a flag to the same rules as a pin file's value."""

    def convert(value: str) -> str:
        try:
            return check(value.strip())
        except Invalid as problem:
            raise argparse.ArgumentTypeError(f"{value!r} {problem}") from problem

    return convert


def positive(value: str) -> int:
    """An argument type for counts."""
    if not value.isdecimal() or int(value) < 1:
        raise argparse.ArgumentTypeError(f"{value!r} is not a whole number of 1 or more")
    return int(value)


def worst(codes: Iterable[int]) -> int:
    """The exit code for several results: a real failure is never hidden behind a retry."""
    order = (errors.PASSED, errors.COULD_NOT_RUN, errors.FAILED, errors.BAD_INPUT)
    return max(codes, key=order.index, default=errors.PASSED)


def reported(reports: Sequence[Report], describe: Callable[[Report], str]) -> Outcome:
    """The outcome of checking wheels: one wheel's JSON is its report, several are listed."""
    code = worst(report.exit_code for report in reports)
    documents = [report.to_json() for report in reports]
    data = {"ok": not code, "wheels": documents} if documents[1:] else documents[0]
    return Outcome(data, "\n\n".join(map(describe, reports)), code)


def lines(*parts: str) -> str:
    """The non-empty parts, one below the other."""
    return "\n".join(filter(None, parts))
