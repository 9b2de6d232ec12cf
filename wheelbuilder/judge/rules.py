"""The judge's findings."""

from wheelbuilder.judge.requirements import Gate
from wheelbuilder.reports.findings import Rule, Severity

BUILD_FAILED = Rule("build-failed", Severity.ERROR, "Mend the cause, and build again.")
FAILED = Rule("gate-failed", Severity.ERROR, "Fix the wheel. A failure cannot be waived.")
UNREADABLE = Rule(
    "gate-unreadable",
    Severity.ERROR,
    "It may be the report of a failure, so it cannot be waived. Run that check again.",
)
WAS_WAIVED = Rule(
    "gate-waived",
    Severity.ERROR,
    "Publish a wheel that passed that gate with no waiver, or leave out --require.",
)
NO_AUDIT = Rule("gate-audit", Severity.ERROR, "Publish the wheel with `wheelbuilder publish`.")

MISSING = {
    Gate.LOAD: Rule(
        "gate-load",
        Severity.ERROR,
        "Keep the report that `wheelbuilder build` wrote beside it, or add --waive load.",
    ),
    Gate.SMOKE: Rule(
        "gate-smoke", Severity.ERROR, "Run `wheelbuilder smoke` on it, or add --waive smoke."
    ),
    Gate.GPU: Rule(
        "gate-gpu",
        Severity.ERROR,
        "Run `wheelbuilder smoke --gpu` on those GPUs, or add --waive gpu.",
    ),
    Gate.MATRIX: Rule(
        "gate-matrix", Severity.ERROR, "Build those Pythons too, or add --waive matrix."
    ),
    Gate.TORCH: Rule(
        "gate-torch-unknown",
        Severity.NOT_RUN,
        "Check by hand that they are of one ROCm, and add --waive torch.",
    ),
    Gate.UNMODIFIED: Rule(
        "gate-modified",
        Severity.ERROR,
        "Make the change a patch of the pin set and build that, or add --waive unmodified.",
    ),
}
"""For each gate, the finding that its waiver covers."""

OTHER_PINS = Rule(
    "gate-pins", Severity.ERROR, "Build it from these pins, or give the pin set that built it."
)
ALIAS = Rule(
    "gate-alias",
    Severity.ERROR,
    "Give the wheel that it requires along with it, or leave the alias out.",
)
TORCH = Rule(
    "gate-torch",
    Severity.ERROR,
    "Publish the wheel that this torch requires, or leave out --torch.",
)
HELD = Rule(
    "promote-held",
    Severity.WARNING,
    "`index yank --undo` takes a yank off. A pruned name cannot be used again.",
)
