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
BACKEND = Rule(
    "gpu-backend", Severity.ERROR, "Use a ROCm build of torch; `wheelbuilder doctor` says more."
)
RUNTIMES = Rule(
    "gpu-runtimes", Severity.ERROR, "Build with --bundle none, or for the ROCm that this torch has."
)
NO_GPU = shared_rules.GPU_MISSING
