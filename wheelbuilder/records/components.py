"""Third-party software in a wheel: who it is from, under what licence, and its SBOM."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from packaging.utils import canonicalize_name

from wheelbuilder.records.build_record import BuildRecord
from wheelbuilder.wheel.naming import WheelName

SBOM_FILE = "sboms/wheelbuilder.cdx.json"


@dataclass(frozen=True)
class SourceArchive:
    """One of several archives that hold the same source. `location` is a URL or a package URL."""

    file: str
    sha256: str
    location: str = ""


@dataclass(frozen=True)
class Component:
    """One project. `libraries` are its files' names in the wheel; `texts`, its licence files.

    `archives` are all that it may have been compiled from: a wheel does not say which one was.
    """

    name: str
    version: str
    license: str = ""
    source: str = ""
    sha256: str = ""
    libraries: tuple[str, ...] = ()
    texts: Mapping[str, str] = field(default_factory=dict)
    archives: tuple[SourceArchive, ...] = ()


def license_files(components: Sequence[Component]) -> dict[str, bytes]:
    """The files for `.dist-info/licenses`, with a notice of where each source is."""
    if not components:
        return {}
    texts = {
        f"bundled/{_safe_file_name(component.name)}/{_safe_file_name(name)}": text.encode()
        for component in components
        for name, text in component.texts.items()
    }
    notice = "\n".join(map(_notice, components))
    return {**texts, "bundled/SOURCES.txt": notice.encode()}


def sbom(name: WheelName, record: BuildRecord, components: Sequence[Component]) -> dict[str, Any]:
    """A CycloneDX 1.6 document (PEP 770). It has no time or serial number, so that it repeats."""
    purl = f"pkg:pypi/{canonicalize_name(name.project)}@{quote(name.version)}"
    source = f"{record.repository}#{record.commit}" if record.repository else ""
    triton = Component("triton", record.triton_version, "MIT", source)
    entries = [_entry(component) for component in (triton, *components)]
    wheel = {"type": "library", "bom-ref": purl, "purl": purl}
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "component": {**wheel, "name": name.project, "version": name.version},
            "tools": {"components": [{"type": "application", "name": "wheelbuilder"}]},
        },
        "components": entries,
        "dependencies": [{"ref": purl, "dependsOn": [entry["bom-ref"] for entry in entries]}],
    }


def _entry(component: Component) -> dict[str, Any]:
    purl = f"pkg:generic/{quote(component.name, safe='')}@{quote(component.version, safe='')}"
    entry: dict[str, Any] = {
        "type": "library",
        "name": component.name,
        "version": component.version,
        "purl": purl,
        "bom-ref": purl,
    }
    if component.license:
        # As a name, not an SPDX id: packages spell their licences freely, and an id is validated.
        entry["licenses"] = [{"license": {"name": component.license}}]
    if component.sha256:
        entry["hashes"] = _hashes(component.sha256)
    references = [_source_reference(component.source)] if component.source else []
    for archive in component.archives:
        reference = _source_reference(archive.location or archive.file)
        references.append({**reference, "comment": archive.file, "hashes": _hashes(archive.sha256)})
    if references:
        entry["externalReferences"] = references
    if component.libraries:
        entry["properties"] = [
            {"name": "wheelbuilder:file", "value": library} for library in component.libraries
        ]
    return entry


def _source_reference(location: str) -> dict[str, Any]:
    return {"type": "source-distribution", "url": quote(location, safe=":/#?&=+@%")}


def _hashes(sha256: str) -> list[dict[str, str]]:
    return [{"alg": "SHA-256", "content": sha256}]


def _notice(component: Component) -> str:
    """A component's paragraph in SOURCES.txt."""
    facts = [
        ("files", ", ".join(component.libraries)),
        ("licence", component.license),
        ("source", component.source),
    ]
    for archive in component.archives:
        place = f" from {archive.location}" if archive.location else ""
        facts.append(("archive", f"{archive.file}{place}, sha256 {archive.sha256}"))
    lines = (f"  {label}: {value}\n" for label, value in facts if value)
    return f"{component.name} {component.version}\n{''.join(lines)}"


def _safe_file_name(name: str) -> str:
    """A name from a package's metadata, made unable to hide a file or to leave its folder."""
    return re.sub(r"[^\w.+-]|^\.", "_", name, flags=re.ASCII)
