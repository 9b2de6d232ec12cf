"""A workload: a Python program whose Triton kernels are tested along with the catalogue's."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from wheelbuilder.base import cache, files
from wheelbuilder.base.errors import BadInput
from wheelbuilder.base.toml_schema import Table
from wheelbuilder.pins import values
from wheelbuilder.reports.cells import Script

_SHIPPED = Path(__file__).with_name("shipped")
# A script named fla.py would import itself in place of the library.
_FILE_NAMES = {"fla": "linear_attention"}
_MAX_SCRIPT_BYTES = 10_000_000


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

    def as_run(self, read: Iterable[str]) -> Script | None:
        """What a report keeps of a user's script, given the files that it read in its folder."""
        if self.lock:
            return None  # a shipped one is known by its name
        here, folder = Path.cwd(), self.script.parent
        path = self.script.relative_to(here) if self.script.is_relative_to(here) else self.name
        found = (name for name in sorted(read) if name != self.name and (folder / name).is_file())
        reads = {name: files.sha256(folder / name) for name in found}
        return Script(str(path), _origin(self.script), self.sha256, reads)


def changed_file(ran: Script, wanted: Path | None) -> str | None:
    """The first file of a workload that is no longer as it ran, if there is one.

    `wanted` is the script that a pin file names. Without it, only the very file that ran is
    looked at, and only if it is still found from this folder.
    """
    script = wanted or Path(ran.path).absolute()
    if not (wanted or _origin(script) == ran.origin):
        return None
    for name, sha256 in {script.name: ran.sha256, **ran.reads}.items():
        path = script.parent / name
        if path.is_file():
            if files.sha256(path) != sha256:
                return name
        elif path.suffix == ".py":  # data may have been fetched or generated for the run
            return name
    return None


def _origin(script: Path) -> str:
    return cache.key(str(script.resolve()))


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
    blocks = list(_metadata_blocks(source))
    if len(blocks) > 1:
        raise BadInput(f"{script} has {len(blocks)} `# /// script` blocks", "Keep one (PEP 723).")
    if not blocks:
        return ()
    origin = f"the metadata of {script}"
    top = Table.parse(blocks[0], origin)
    # The other keys are for other tools.
    own = Table({key: value for key, value in top.values.items() if key == "dependencies"})
    requirements = own.strings("dependencies", values.requirement)
    own.finish(origin, "Fix its `dependencies` (PEP 723).")
    return requirements


def _metadata_blocks(source: str) -> Iterator[str]:
    """The content of each `# /// script` block. PEP 723's own pattern takes quadratic time."""
    block: list[str] | None = None
    for line in source.split("\n"):
        mark = line.rstrip(" \t")
        if block is None:
            block = [] if mark == "# /// script" else None
        elif mark == "# ///":
            yield "\n".join(block)
            block = None
        elif line == "#" or line.startswith("# "):
            block.append(line[2:])
        else:
            block = None  # one that is never closed is no block
