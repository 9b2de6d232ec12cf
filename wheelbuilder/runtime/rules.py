"""The runtime stage's findings."""

from wheelbuilder.reports.findings import Rule

VERSION = Rule(
    "rocm-version", "error", "Give --rocm an install of the pinned ROCm, or change rocm.version."
)
INCOMPLETE = Rule("rocm-incomplete", "error", "Install that part of ROCm, or bundle less.")
NO_LICENCE = Rule(
    "licence-missing", "warning", "Put its licence in PREFIX/share/doc/NAME/ before you publish."
)
LOAD_FAILED = Rule("load-failed", "error", "Compile it against the policy's sysroot.")
LOAD_NOT_RUN = Rule("load-not-run", "not-run", "Load it by hand on the oldest system you support.")

WAIVABLE = (VERSION.id, NO_LICENCE.id)
