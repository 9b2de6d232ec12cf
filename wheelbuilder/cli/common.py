"""What every command shares: its parser, common flags, and the shape of its result."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from wheelbuilder import api
from wheelbuilder.base import console, text

Args = argparse.Namespace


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
            default=argparse.SUPPRESS,  # `main` looks for it itself, as parsing may fail
            help="print the result as JSON",
        )

    def error(self, message: str) -> NoReturn:
        """Raise BadInput."""
        raise api.BadInput(message, f"See `{self.prog} --help`.")

    def describe(self, docstring: str) -> None:
        """Take the description, and the examples that follow it, from a docstring."""
        self.description, marker, examples = docstring.partition("examples:")
        self.epilog = marker + examples

    def runs(self, run: Callable[[Args], Printout]) -> None:
        """Say which function is this command."""
        self.set_defaults(run=run)

    def subcommand(
        self,
        actions: "argparse._SubParsersAction[Parser]",
        name: str,
        run: Callable[[Args], Printout],
    ) -> "Parser":
        """Add an action that is described by its function's docstring, and shows its examples."""
        made = actions.add_parser(name, help=run.__doc__, description=run.__doc__)
        own = [line for line in (self.epilog or "").splitlines() if f"{self.prog} {name}" in line]
        made.epilog = lines("examples:", *own) if own else None
        made.runs(run)
        return made

    def add_pins(self, default: str | None = "torch-2.9", without: str = "") -> None:
        """Add `--pins`. `without` says what applies if it has no default and is not given."""
        hint = f"a pin file, or a name in ./pins or a shipped one (default: {default or without})"
        self.add_argument("--pins", metavar="P", default=default, help=hint)

    def add_list(self, flag: str, metavar: str, hint: str) -> None:
        """Add a flag that may be repeated."""
        self.add_argument(
            flag, metavar=metavar, action="append", default=[], help=f"{hint}; repeatable"
        )

    def add_switch(self, flag: str, hint: str) -> None:
        """Add a flag that takes no value."""
        self.add_argument(flag, action="store_true", help=hint)


def for_each_wheel(
    result: "api.AuditResult | api.SmokeResult", describe: "Callable[[api.Report], str]"
) -> Printout:
    """Each wheel's report in turn, or why it has none."""
    parts = []
    for outcome in result.outcomes:
        if isinstance(outcome, api.UnreadableWheel):
            console.workflow_command("error", f"{outcome.cause}\n{outcome.remedy}")
            error = f"error: {text.one_line(outcome.cause)}\n  -> {outcome.remedy}"
            console.say(error)
            parts.append(lines(text.one_line(outcome.path.name), error))
        else:
            parts.append(describe(outcome))
    if result.unreadable:
        names = text.one_line(text.some(wheel.path.name for wheel in result.unreadable))
        parts.append(f"{len(result.unreadable)} of {len(result.outcomes)} not checked: {names}")
    return Printout(result, "\n\n".join(parts))


def lines(*parts: str) -> str:
    """The non-empty parts, one below the other."""
    return "\n".join(filter(None, parts))
