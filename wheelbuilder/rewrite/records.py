"""Keep a built wheel's records true through a repair."""

from dataclasses import replace

from wheelbuilder.base.errors import BadInput
from wheelbuilder.records import build_record, components, seal
from wheelbuilder.wheel import edit
from wheelbuilder.wheel.archive import Wheel
from wheelbuilder.wheel.edit import WheelEdit
from wheelbuilder.wheel.scan import Scan


def kept_true(wheel: Wheel, scan: Scan, change: WheelEdit) -> WheelEdit:
    """The edit, and if its result is not what the build made, what the records must then say."""
    record_member = f"{wheel.dist_info}/{build_record.FILE}"
    sbom_member = f"{wheel.dist_info}/{components.SBOM_FILE}"
    if record_member not in wheel.files and sbom_member not in wheel.files:
        return change
    # The old RECORD is the build's own list of what it made.
    if edit.gives_what_record_lists(wheel, scan, change):
        return change

    # Nothing says where an edited or added file came from, so the SBOM cannot be made true.
    change = replace(change, remove=change.remove | {sbom_member})
    if record_member in change.remove:
        return change
    try:
        record = build_record.of(wheel)
    except BadInput:
        return change  # the audit of the result refuses a record that cannot be read
    if record is None:
        return change
    return seal.with_record(wheel, scan, change, replace(record, modified=True))
