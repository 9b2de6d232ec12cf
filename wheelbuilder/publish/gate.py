"""What must be true of wheels before they are published."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from wheelbuilder.base import text
from wheelbuilder.pins import Pins
from wheelbuilder.pins.versions import rocm_series
from wheelbuilder.publish.catalog import Entry
from wheelbuilder.reports.findings import Finding, Rule
from wheelbuilder.reports.report import Report
from wheelbuilder.wheel import torch
from wheelbuilder.wheel.naming import WheelName

GATES = ("smoke", "gpu", "matrix")
FAILED = Rule("gate-failed", "error", "Fix the wheel. A failure cannot be waived.")
UNTESTED = {
    "smoke": Rule("gate-smoke", "error", "Run `wheelbuilder smoke` on it, or add --waive smoke."),
    "gpu": Rule(
        "gate-gpu", "error", "Run `wheelbuilder smoke --gpu` on those GPUs, or add --waive gpu."
    ),
}
MATRIX = Rule("gate-matrix", "error", "Build those Pythons too, or add --waive matrix.")
OTHER_PINS = Rule("gate-pins", "error", "Publish it with the pin set that built it.")
TORCH = Rule(
    "gate-torch", "error", "Publish the wheel that this torch requires, or leave out --torch."
)


@dataclass(frozen=True)
class Candidate:
    """A wheel, the merged reports of its exact bytes by kind, and the targets that it is for."""

    path: Path
    entry: Entry
    reports: dict[str, Report]
    targets: tuple[str, ...]

    @property
    def name(self) -> WheelName:
        """Its file name, parsed."""
        return WheelName.parse(self.path.name)


@dataclass(frozen=True)
class Gate:
    """`kernels` is the whole catalogue: a run of some of it does not test a target."""

    kernels: Collection[str]
    waived: Collection[str] = ()
    reason: str = ""

    def judge(self, candidate: Candidate) -> tuple[Entry, list[Finding]]:
        """The wheel's entry with what was tested and waived in it, and the findings."""
        found = [f for f in candidate.reports["audit"].findings if f.severity != "warning"]
        waivers = {f"audit {f.rule}": f.waiver for f in found if f.waiver}
        passed = {}
        for kind in UNTESTED:
            report = candidate.reports.get(kind)
            passed[kind] = tuple(report.passed_targets(self.kernels)) if report else ()
            missing = [target for target in candidate.targets if target not in passed[kind]]
            if report and report.verdict == "failed":
                why = text.some(f.file for f in report.findings if f.severity == "error")
                found.append(FAILED.found(candidate.path.name, f"its {kind} report failed: {why}"))
            elif missing or not passed[kind]:
                targets = " ".join(missing) or "any target"
                message = f"these bytes have no passing {kind} report for {targets}"
                found.append(
                    self._waivable(kind, UNTESTED[kind].found(candidate.path.name, message))
                )
                waivers[kind] = self._note(missing)
        return replace(
            candidate.entry, compiled=passed["smoke"], tested=passed["gpu"], waived=waivers
        ), found

    def matrix(
        self, pins: Pins, new: Sequence[Entry], published: Sequence[Entry]
    ) -> tuple[dict[str, str], list[Finding]]:
        """Whether these are a pin set's wheels, and with the published ones all of its Pythons."""
        found = [
            OTHER_PINS.found(
                entry.filename,
                f"is not of {pins.name} ({pins.requirement}, {pins.triton.commit[:10]})",
            )
            for entry in new
            if not _is_of(pins, entry)
        ]
        names = [
            WheelName.parse(e.filename) for e in _installable(new, published) if _is_of(pins, e)
        ]
        if missing := [p for p in pins.wheel.pythons if not any(name.runs_on(p) for name in names)]:
            found.append(
                self._waivable(
                    "matrix",
                    MATRIX.found(pins.name, f"there is no wheel for Python {', '.join(missing)}"),
                )
            )
        return {"matrix": self._note(missing)} if missing else {}, found

    def _waivable(self, gate: str, finding: Finding) -> Finding:
        waiver = self.reason or f"--waive {gate}"
        return (
            replace(finding, severity="waived", waiver=waiver) if gate in self.waived else finding
        )

    def _note(self, missing: Sequence[str]) -> str:
        return ": ".join(filter(None, (" ".join(missing), self.reason)))


def torch_resolves(
    peer: torch.Torch, new: Sequence[Entry], published: Sequence[Entry]
) -> Iterator[Finding]:
    """Whether an installer would find this torch's Triton in the channel afterwards."""
    python, arch, required = peer.python, peer.name.arch, peer.tritons
    if not required:
        yield TORCH.found(str(peer.name), f"requires no Triton on Python {python}")
    wheels = [(WheelName.parse(entry.filename), entry) for entry in _installable(new, published)]
    for requirement in required:
        fitting = [
            (name, entry)
            for name, entry in wheels
            if torch.satisfies(requirement, name.project, name.version)
            and name.runs_on(python)
            and name.arch == arch
            and _admits(entry, python)
        ]
        if not fitting:
            yield TORCH.found(
                str(peer.name),
                f"requires {requirement} on Python {python}; the channel would have none",
            )
            continue
        _, best = max(fitting, key=lambda pair: pair[0].order)
        if best.rocm and rocm_series(best.rocm) != rocm_series(peer.rocm or ""):
            yield TORCH.found(
                str(peer.name),
                f"is for ROCm {peer.rocm}, and would get {best.filename}, for {best.rocm}",
            )


def _installable(new: Sequence[Entry], published: Sequence[Entry]) -> list[Entry]:
    result = {entry.filename: entry for entry in (*new, *published)}.values()
    return [e for e in result if e.filename.endswith(".whl") and e.yanked is None and not e.pruned]


def _is_of(pins: Pins, entry: Entry) -> bool:
    name = WheelName.parse(entry.filename)
    wanted = (canonicalize_name(pins.wheel.name), pins.version, pins.wheel.build)
    same_rocm = rocm_series(entry.rocm or pins.rocm.version) == rocm_series(pins.rocm.version)
    return (
        (name.project, name.version, name.build) == wanted
        and pins.triton.commit.startswith(entry.commit)
        and same_rocm
    )


def _admits(entry: Entry, python: str) -> bool:
    try:
        return any(
            map(SpecifierSet(entry.requires_python).contains, (f"{python}.0", f"{python}.99"))
        )
    except InvalidSpecifier:
        return True  # installers ignore what they cannot parse
