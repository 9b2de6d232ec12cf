"""Whether a wheel is what a pin set builds, going by its name and its build record."""

from collections.abc import Iterator

from packaging.utils import canonicalize_name

from wheelbuilder.base import files
from wheelbuilder.judge import rules
from wheelbuilder.pins import Pins
from wheelbuilder.records.build_record import BuildRecord
from wheelbuilder.reports.findings import Finding
from wheelbuilder.versions import rocm_series
from wheelbuilder.wheel.naming import WheelName


def is_named_for(pins: Pins, name: WheelName, commit: str, rocm: str) -> bool:
    """Whether a file has the pin set's name and version. An unknown commit or ROCm is empty."""
    wanted = (canonicalize_name(pins.wheel.name), pins.version, pins.wheel.build)
    return (
        (name.project, name.version, name.build) == wanted
        and pins.triton.commit.startswith(commit)
        and rocm_series(rocm or pins.rocm.version) == rocm_series(pins.rocm.version)
    )


def check_record(wheel: str, record: BuildRecord | None, pins: Pins | None) -> Iterator[Finding]:
    """What a build record shows against a pin set; with none, only whether it was modified."""
    if pins is None:
        if record and record.modified:
            yield rules.MODIFIED.found(wheel, "it has changes that its commit does not")
        return
    if record is None:
        message = f"it has no build record, so only its name was compared with {pins.name}"
        yield rules.NO_RECORD.found(wheel, message)
        return
    for difference in _differences(record, pins):
        yield rules.OTHER_PINS.found(wheel, f"is not of {pins.name}: {difference}")


def _differences(record: BuildRecord, pins: Pins) -> Iterator[str]:
    if record.modified:
        yield "it has changes that its commit does not"
    settings = {
        "bundle": (record.bundle, pins.rocm.bundle),
        "ROCm": (record.rocm, pins.rocm.version),
        "policy": (record.policy, pins.wheel.policy),
    }
    for what, (built, pinned) in settings.items():
        if built != pinned:
            yield f"its {what} is {built}, not {pinned}"
    lacking = [target.name for target in pins.wheel.targets if target.name not in record.targets]
    if lacking:
        yield f"it was not built for {' '.join(lacking)}"
    applied = [item.sha256 for item in record.inputs if item.role == "patch"]
    if applied != [files.sha256(patch) for patch in pins.triton.patches]:
        yield "its patches are not the pinned ones"
    if record.hotfix:
        wheels, base = pins.triton.prebuilt, record.hotfix.base_commit
        used = {item.sha256 for item in record.inputs if item.role == "triton-wheel"}
        if wheels is None or wheels.commit != base or used.isdisjoint(wheels.sha256.values()):
            yield f"it is a hotfix of a wheel of {base[:10]} that is not locked"
