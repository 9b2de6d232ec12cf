"""Completion, in a real bash."""

import sys
from pathlib import Path

from tests.support import cli

# What bash does at a tab: it sets these variables, and calls the registered function.
TAB = """
source script.bash
COMP_WORDS=(wheelbuilder "$@"); COMP_CWORD=$#
COMP_LINE="${COMP_WORDS[*]}"; COMP_POINT=${#COMP_LINE}
[[ $(complete -p wheelbuilder) =~ -F\\ ([^ ]+) ]]
"${BASH_REMATCH[1]}" wheelbuilder "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
printf '%s\\n' "${COMPREPLY[@]}"
"""


def offered(*words):
    return sorted(cli.run("bash", "-c", TAB, "bash", *words).exits(0).out.split())


def test_bash_completes_commands_flags_choices_and_paths():
    script = cli.run(*cli.COMMAND, "--print-completion", "bash").exits(0).out
    Path("script.bash").write_text(script)
    Path("mine.whl").touch()
    assert offered("ca") == ["cache"]
    assert offered("cache", "") == ["export", "info", "prune"]
    assert offered("cache", "prune", "--max") == ["--max-size"]
    assert offered("build", "--engine", "po") == ["podman"]
    assert offered("audit", "mi") == ["mine.whl"]


def test_other_commands_do_not_load_the_library():
    ran = cli.run(sys.executable, "-X", "importtime", "-m", "wheelbuilder", "--version").exits(0)
    assert "wheelbuilder.cli" in ran.err
    assert "shtab" not in ran.err
