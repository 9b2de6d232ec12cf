"""A workload: a Python program whose Triton kernels are tested along with the catalogue's."""

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from wheelbuilder.base import files
from wheelbuilder.base.errors import BadInput
from wheelbuilder.base.toml_schema import Table
from wheelbuilder.pins import values

_SHIPPED = Path(__file__).with_name("shipped")
# A script named fla.py would import itself in place of the library.
_FILE_NAMES = {"fla": "linear_attention"}
_MAX_SCRIPT_BYTES = 10_000_000
_METADATA = re.compile(r"^# /// script[ \t]*\n((?:#(?: .*)?\n)*?)# ///[ \t]*$", re.MULTILINE)


@dataclass(frozen=True)
class Workload:
    """`name` is a shipped one's, or a script's file name. It starts the name of each cell."""

    name: str
    script: Path
    sha256: str
    requirements: tuple[str, ...]
    """From its PEP 723 metadata."""
    lock: Path | None
    """For a shipped one: exactly the packages that meet those requirements, with their hashes."""
    preloads_inductor: bool
    """Whether Inductor can be imported once for all targets, before the script starts."""


def load_all(given: Iterable[str]) -> tuple[Workload, ...]:
    """The workloads with these shipped names or paths. Raises BadInput."""
    found: dict[str, Workload] = {}
    for workload in map(load, given):
        namesake = found.setdefault(workload.name, workload)
        if namesake.script != workload.script:
            raise BadInput(
                f"{namesake.script} and {workload.script} would give their cells the same names",
                "Rename one of them.",
            )
    return tuple(found.values())


def load(given: str) -> Workload:
    """One workload. Raises BadInput."""
    lock = None
    if given in values.SHIPPED_WORKLOADS:
        script = _SHIPPED / f"{_FILE_NAMES.get(given, given)}.py"
        lock = script.with_suffix(".lock")
    else:
        script = Path(given).expanduser().absolute()
    content = files.read_bytes(script, _MAX_SCRIPT_BYTES)
    # Python itself decodes the script. Its metadata is ASCII in any encoding that Python takes.
    source = content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    return Workload(
        name=Path(given).name,
        script=script,
        sha256=hashlib.sha256(content).hexdigest(),
        requirements=_requirements(source, script),
        lock=lock,
        # Inductor reads its variables as it is imported, so a script that sets them goes first.
        preloads_inductor="torch.compile" in source and "TORCHINDUCTOR_" not in source,
    )


def _requirements(source: str, script: Path) -> tuple[str, ...]:
    blocks = _METADATA.findall(source)
    if len(blocks) > 1:
        raise BadInput(f"{script} has {len(blocks)} `# /// script` blocks", "Keep one (PEP 723).")
    if not blocks:
        return ()
    origin = f"the metadata of {script}"
    top = Table.parse("\n".join(line[2:] for line in blocks[0].splitlines()), origin)
    # The other keys are for other tools.
    own = Table({key: value for key, value in top.values.items() if key == "dependencies"})
    requirements = own.strings("dependencies", values.requirement)
    own.finish(origin, "Fix its `dependencies` (PEP 723).")
    return requirements
