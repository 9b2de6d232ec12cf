"""One wheel's reports as JUnit XML and as a self-contained HTML page."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from wheelbuilder.base import console, files, shipped, text
from wheelbuilder.base.errors import BadInput
from wheelbuilder.reports import cells
from wheelbuilder.reports import report as stored
from wheelbuilder.reports.report import Report

TITLES = {"audit": "Audit", "load": "Oldest system", "smoke": "Compile tier", "gpu": "GPU tier"}


def html(reports: Sequence[Report]) -> bytes:
    """The page for merged reports. It has no script and loads nothing."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([Path(__file__).parent, shipped.STYLE.parent]),
        autoescape=True,
        trim_blocks=True,
        finalize=lambda value: text.printable(value) if type(value) is str else value,
    )
    page = environment.get_template("report.html").render(
        wheel=reports[0].wheel,
        sha256=reports[0].sha256,
        reports={report.kind: report for report in reports},
        titles=TITLES,
        grid=cells.grid,
    )
    return f"{page}\n".encode()


def junit(reports: Sequence[Report]) -> bytes:
    """A suite for each report. What did not run, or is unsupported, is skipped, never passed."""
    root = ElementTree.Element("testsuites", name=_xml(reports[0].wheel))
    for report in reports:
        suite = ElementTree.SubElement(root, "testsuite", name=report.kind)
        properties = ElementTree.SubElement(suite, "properties")
        ElementTree.SubElement(
            properties, "property", name="sha256", value=_xml(report.sha256 or "")
        )
        cases = _cases(report)
        for group, name, status, message in cases:
            case = ElementTree.SubElement(suite, "testcase", classname=_xml(group), name=_xml(name))
            if status:
                ElementTree.SubElement(case, status, message=_xml(message))
        outcomes = [status for _, _, status, _ in cases]
        counts = (len(cases), outcomes.count("failure"), outcomes.count("skipped"))
        suite.attrib |= dict(zip(("tests", "failures", "skipped"), map(str, counts), strict=True))
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def store(folder: Path, *new: Report) -> None:
    """Save reports, and redo the page and the JUnit file from all that are of the same bytes.

    A run of some kernels or targets replaces those cells, and keeps the others.
    """
    for report in new:
        report = _over_earlier(folder, report)
        # A run that never reached a kernel is superseded by one that did.
        fruitless = stored.path_for(folder, replace(report, cells=()))
        if stored.save(folder, report) != fruitless:
            fruitless.unlink(missing_ok=True)
    merged = stored.merge(of_bytes(folder / new[0].wheel, new[0].sha256))
    write_pages(folder, merged)


def write_pages(folder: Path, merged: Sequence[Report]) -> list[Path]:
    """Write `WHEEL.report.html` and `WHEEL.junit.xml`."""
    name = Path(merged[0].wheel).name
    pages = {
        folder / f"{name}.report.html": html(merged),
        folder / f"{name}.junit.xml": junit(merged),
    }
    for path, content in pages.items():
        files.write(path, content)
    return list(pages)


def of_bytes(wheel: Path, sha256: str | None) -> list[Report]:
    """The readable reports beside a wheel that are of exactly these bytes."""
    found = []
    for path in stored.beside(wheel):
        try:
            found.append(stored.load(path))
        except BadInput as error:
            console.warn(f"{error}; ignoring it")
    return [report for report in found if report.sha256 == sha256]


def _over_earlier(folder: Path, report: Report) -> Report:
    path = stored.path_for(folder, report)
    earlier = [
        r
        for r in of_bytes(folder / report.wheel, report.sha256)
        if stored.path_for(folder, r) == path
    ]
    if not (earlier and report.cells and report.sha256):
        return report
    cells_by_place = {cell.place: cell for cell in (*earlier[0].cells, *report.cells)}
    untouched = cells_by_place.keys() - {cell.place for cell in report.cells}
    kept = [finding for finding in earlier[0].findings if finding.file in untouched]
    return replace(report, cells=tuple(cells_by_place.values()), findings=(*kept, *report.findings))


def _cases(report: Report) -> list[tuple[str, str, str, str]]:
    outcomes = {"failed": "failure", "error": "failure", "unsupported": "skipped"}
    outcomes |= dict.fromkeys(("not-run", "waived"), "skipped")
    cases = [(c.column, c.kernel, outcomes.get(c.status, ""), c.note) for c in report.cells]
    places = {cell.place for cell in report.cells}
    cases += [
        (finding.rule, finding.file or report.wheel, outcomes[finding.severity], finding.message)
        for finding in report.findings
        if finding.severity in outcomes and finding.file not in places
    ]
    return cases or [(report.kind, report.wheel, "", "")]


def _xml(value: str) -> str:
    return text.printable(value).replace("\ufffe", "?").replace("\uffff", "?")
