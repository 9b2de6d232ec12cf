"""Find the Triton commit that broke the build's gates, or your own command.

A command runs in a checkout of each commit. It exits with 0 for good, 125 to skip, 3 to be tried
again, and anything else for bad. An interrupted search resumes when it is run again.

examples:
  wheelbuilder bisect --good v3.5.0 --bad release/3.5.x --target gfx942 --kernel attention
  wheelbuilder bisect --good 1a2b3c4 --bad 5d6e7f8 --build -- ./check-wheel.sh
"""

from wheelbuilder import api
from wheelbuilder.base import text
from wheelbuilder.cli.common import lines


def describe(result: api.BisectResult) -> str:
    listed = [f"  {commit.id} {text.one_line(commit.subject)}" for commit in result.suspects]
    if result.culprit is None:
        return lines("Skipped commits hide which of these is the first bad one:", *listed)
    reasons = {tested.commit: tested.why for tested in result.tested}
    parts = ["The first bad commit is", *listed, f"  {text.one_line(reasons[result.culprit.id])}"]
    if result.only_moved_llvm:
        parts.append("It only moved the LLVM pin: look for the fault in LLVM's history.")
    return lines(*parts)
