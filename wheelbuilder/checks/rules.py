"""The smoke tiers' findings."""

from wheelbuilder.reports import shared_rules
from wheelbuilder.reports.findings import Rule, Severity

UNUSABLE = Rule(
    "triton-unusable",
    Severity.ERROR,
    "Run `wheelbuilder audit` on the wheel, or `doctor` on the install.",
)
KERNEL = Rule(
    "kernel-failed",
    Severity.ERROR,
    "Find the commit with `wheelbuilder bisect`, or add a [[smoke.expect]] row to the pin file.",
)
MISCOMPILED = Rule(
    "miscompiled",
    Severity.ERROR,
    "Use a mended wheel (docs/faults.md) or a later Triton; else report it upstream.",
)
CRASH = Rule(
    "compiler-crash", Severity.WARNING, "The script beside the report shows it; send that upstream."
)
BACKEND = Rule(
    "gpu-backend", Severity.ERROR, "Use a ROCm build of torch; `wheelbuilder doctor` says more."
)
RUNTIMES = Rule(
    "gpu-runtimes", Severity.ERROR, "Build with --bundle none, or for the ROCm that this torch has."
)
NO_GPU = shared_rules.GPU_MISSING
WORKLOAD = Rule(
    "workload-failed",
    Severity.ERROR,
    "If the program is right, this Triton does not suit it: pin another, or `wheelbuilder bisect`.",
)
WORKLOAD_NOT_RUN = Rule(
    "workload-not-run",
    Severity.NOT_RUN,
    "Give --torch-from PYTHON; or list it in smoke.workloads and run `wheelbuilder pins lock`.",
)
FIRST_CONFIG_ONLY = Rule(
    "configs-not-compiled", Severity.NOT_RUN, "Run it again without --no-all-configs."
)
EMULATOR = Rule(
    "gpu-emulator", Severity.WARNING, "Before you publish, run this on that AMD GPU itself."
)
UNKNOWN_TARGET = Rule(
    "target-unsupported", Severity.ERROR, "Check its spelling, leave it out, or pin a later Triton."
)

# What a pin file's [[waiver]] may name of these.
WAIVABLE = (WORKLOAD_NOT_RUN.id, MISCOMPILED.id)
