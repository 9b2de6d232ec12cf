"""Build into an output folder: wheels that passed there, and the reports of the rest apart."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from wheelbuilder.base import cache, console, files
from wheelbuilder.base.cache import Cache
from wheelbuilder.base.errors import CheckFailed
from wheelbuilder.judge import rules
from wheelbuilder.pins import Pins
from wheelbuilder.pipeline.build import Builder, BuiltWheel
from wheelbuilder.records import provenance
from wheelbuilder.records.alias import Alias
from wheelbuilder.reports.findings import Finding
from wheelbuilder.reports.report import Kind, Outcome, Report
from wheelbuilder.reports.store import EvidenceStore
from wheelbuilder.rewrite import assemble

FAILED_FOLDER = "failed"
"""Below the output folder. It gets reports only, never a wheel."""
EARLIER_FOLDER = "earlier"
"""Below the output folder. It gets the wheel that a failed build would have replaced."""


def build_into(builder: Builder, pythons: Sequence[str], out: Path) -> list[BuiltWheel]:
    """Build for each Python, or for the default one, stopping at the first that fails."""
    files.check_can_make(out)
    results: list[BuiltWheel] = []
    for python in dict.fromkeys(pythons or [builder.pins.wheel.default_python]):
        try:
            built = builder.build(python)
        except CheckFailed as failure:
            name = str(assemble.wheel_name(builder.pins, python))
            _keep_failure(out, [_report_of(failure, name)], ())
            raise
        if built.path is None:
            _keep_failure(out, list(built.verdict.reports.values()), built.verdict.findings)
            return [*results, built]
        # One abi3 wheel serves several Pythons.
        if not any(earlier.name == built.name for earlier in results):
            results.append(_deliver(built, built.path, out))
    return results


def write_alias(pins: Pins, out: Path) -> Path:
    """Put the pin set's `triton` alias beside its wheels."""
    alias = Alias(pins.wheel.name, pins.version)
    files.write(out / alias.filename, alias.dumps())
    return out / alias.filename


def _deliver(built: BuiltWheel, wheel: Path, out: Path) -> BuiltWheel:
    """Copy a wheel that passed and its reports. If any cannot be written, nothing changes."""
    with _staging(out, built.name) as stage:
        # A new run is merged with the reports that are there, such as a GPU's for these bytes.
        earlier = EvidenceStore(out, built.name).stored()
        for path in filter(Path.is_file, earlier):
            files.copy(path, stage / path.name)
        store = EvidenceStore(stage, built.name)
        for report in built.verdict.reports.values():
            store.record(report)
        store.write_pages(built.sha256, built.verdict.findings)
        for suffix in (provenance.SUFFIX, provenance.SBOM_SUFFIX, ""):
            files.copy(wheel.with_name(built.name + suffix), stage / (built.name + suffix))
        _switch(stage, out, built.name, earlier)

    if not (out / FAILED_FOLDER).is_symlink():
        EvidenceStore(out / FAILED_FOLDER, built.name).clear()
    with suppress(OSError):  # there is none, or it has another wheel's reports
        (out / FAILED_FOLDER).rmdir()
    return replace(built, path=out / built.name)


@contextmanager
def _staging(out: Path, wheel: str) -> Iterator[Path]:
    """An empty, hidden folder in `out`, from which files move there without needing room."""
    # The name is the same each time, so that the next build removes what a killed one left.
    name = cache.key(str(out.resolve()), wheel)
    stage = out / files.PARTIAL_GLOB.replace("*", name)
    with Cache.default().lock(f"deliver-{name}"):
        files.remove_tree(stage)
        try:
            yield files.make_folder(stage)
        except OSError as error:
            # The user knows a file by the name that it was to get.
            if error.filename and Path(error.filename).parent.name == stage.name:
                error.filename = str(out / Path(error.filename).name)
            raise
        finally:
            files.remove_tree(stage)


def _switch(stage: Path, out: Path, wheel: str, earlier: Sequence[Path]) -> None:
    """Move the staged files into place, so that no wheel ever lies beside another's reports."""
    (out / wheel).unlink(missing_ok=True)
    for path in earlier:
        if not (stage / path.name).exists():
            path.unlink(missing_ok=True)
    for path in list(stage.iterdir()):
        if path.name != wheel:
            path.replace(out / path.name)
    (stage / wheel).replace(out / wheel)


def _keep_failure(out: Path, reports: Sequence[Report], judged: Sequence[Finding]) -> None:
    store = EvidenceStore(_below(out, FAILED_FOLDER), reports[0].wheel)
    store.clear()
    for report in reports:
        store.record(report)
    page, _ = store.write_pages(reports[0].sha256, judged)
    console.say(f"the failed build's report is {page}")
    _withdraw(out / reports[0].wheel, reports, judged)


def _withdraw(wheel: Path, reports: Sequence[Report], judged: Sequence[Finding]) -> None:
    """See that a wheel from an earlier build does not pass for the result of this one."""
    if not wheel.is_file():
        return
    store, sha256 = EvidenceStore.beside(wheel), files.sha256(wheel)
    failed = [r for r in reports if r.sha256 == sha256 and r.verdict == Outcome.FAILED]
    if failed:
        # These very bytes have failed, and their reports must say so wherever they go.
        for report in failed:
            store.record(report)
        store.write_pages(sha256, judged)
        console.say(f"the failure is also recorded beside {wheel}, and `publish` will refuse it")
    elif sha256 != reports[0].sha256:
        folder = _below(wheel.parent, EARLIER_FOLDER)
        EvidenceStore(folder, wheel.name).clear()
        beside = (Path(f"{wheel}{s}") for s in (provenance.SUFFIX, provenance.SBOM_SUFFIX))
        for path in (wheel, *store.stored(), *filter(Path.exists, beside)):
            path.replace(folder / path.name)
        console.say(f"{wheel.name} of an earlier build was moved to {folder}")


def _below(out: Path, name: str) -> Path:
    """A folder in `out`, made if need be. Raises BadInput if it is a link that leads elsewhere."""
    return files.make_folder(files.inside(out, f"{name}/report").parent)


def _report_of(failure: CheckFailed, wheel: str) -> Report:
    finding = rules.BUILD_FAILED.found(wheel, failure.cause, output=failure.output)
    return Report(Kind.BUILD, wheel, None, (replace(finding, remedy=failure.remedy),))
