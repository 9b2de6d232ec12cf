"""The smoke tiers' findings."""

from wheelbuilder.reports.findings import Rule

UNUSABLE = Rule(
    "triton-unusable", "error", "Run `wheelbuilder audit` on the wheel, or `doctor` on the install."
)
KERNEL = Rule(
    "kernel-failed",
    "error",
    "Find the commit with `wheelbuilder bisect`, or record a known gap with --expect.",
)
BACKEND = Rule(
    "gpu-backend", "error", "Use a ROCm build of torch; `wheelbuilder doctor` says more."
)
RUNTIMES = Rule(
    "gpu-runtimes", "error", "Build with --bundle none, or for the ROCm that this torch has."
)
NO_GPU = Rule("gpu-missing", "not-run", "Run this on a machine with that AMD GPU.")
