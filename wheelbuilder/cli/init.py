"""Write a pin file and GitHub workflows into a repository of your own. Needs no network.

examples:
  wheelbuilder init
  wheelbuilder init ../wheels --pins torch-2.14
  wheelbuilder init --source git+https://git.example/tools/wheelbuilder@v1 --force
"""

from wheelbuilder import api
from wheelbuilder.base import text
from wheelbuilder.cli.common import lines


def describe(result: api.InitResult) -> str:
    return lines(
        text.table([(action, name) for name, action in result.files.items()]),
        f"The workflows install wheelbuilder from {result.source}",
        "Next: commit these, and make the settings in wheelbuilder's docs/adopting.md.",
    )
