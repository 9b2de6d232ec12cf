"""`--print-completion`: a script with which a shell completes commands without starting Python."""

import argparse
from collections.abc import Callable

SHELLS = ("bash", "zsh", "tcsh")


def add_flag(parser: argparse.ArgumentParser, whole: Callable[[], argparse.ArgumentParser]) -> None:
    """Add the flag. `whole` makes a parser that knows every command's flags, which is slow."""

    class PrintCompletion(argparse.Action):
        def __call__(self, _: object, __: object, shell: object, ___: object = None) -> None:
            print(_script(whole(), str(shell)))
            parser.exit()

    parser.add_argument(
        "--print-completion",
        action=PrintCompletion,
        choices=SHELLS,
        help="print a shell's completion script",
    )


def _script(parser: argparse.ArgumentParser, shell: str) -> str:
    import shtab

    def offer_files(command: argparse.ArgumentParser) -> None:
        """Most values are paths, and shtab offers nothing for a value unless it is told to."""
        for action in command._actions:
            if isinstance(action, argparse._SubParsersAction):
                for subcommand in action.choices.values():
                    offer_files(subcommand)
            elif action.nargs != 0 and not action.choices:
                vars(action)["complete"] = shtab.FILE

    offer_files(parser)
    return shtab.complete(parser, shell)
