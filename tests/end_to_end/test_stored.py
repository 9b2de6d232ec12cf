"""What the first release stored still opens, whole."""

import json
import shutil
import tomllib
from pathlib import Path

import pytest

from tests.support import cli
from tests.support.indexes import WAIVED, nightly
from wheelbuilder import pins
from wheelbuilder.kernels import expectations
from wheelbuilder.reports import changes, report
from wheelbuilder.toolchain import lock

STORED = cli.ROOT / "tests/stored/first-release"
FOLDER = "nightly/pytorch-triton-rocm"


def as_json(value):
    return json.loads(json.dumps(value))


@pytest.mark.parametrize("kind", ["audit", "load", "smoke"])
def test_a_report_reads_back_with_every_value(kind):
    path = STORED / f"{kind}.json"
    assert as_json(report.load(path).to_json()) == json.loads(path.read_text())


def test_the_reports_merge_into_a_page(wb):
    paths = [STORED / f"{kind}.json" for kind in ("audit", "load", "smoke")]
    wb("report", *paths, "--out=.").exits(0, "audit passed, load passed, smoke passed")


def test_a_diff_keeps_its_changes():
    stored = json.loads((STORED / "diff.json").read_text())
    read = as_json(changes.from_json(stored, "diff.json").to_json())
    assert (read["ok"], read["old"], read["new"]) == (False, stored["old"], stored["new"])
    for before, after in zip(stored["changes"], read["changes"], strict=True):
        assert before.items() <= after.items()


def test_the_pin_file_its_lock_and_an_expectation_table_open():
    pinned = pins.load(str(STORED / "torch-2.9.toml"))
    assert (pinned.requirement, pinned.route) == ("pytorch-triton-rocm==3.5.1", "prebuilt")
    assert (len(pinned.rocm.sources), len(pinned.triton.prebuilt.sha256)) == (2, 5)
    assert tomllib.loads(lock.load(pinned.lock).dumps()) == tomllib.loads(pinned.lock.read_text())
    table = STORED / "expectations.toml"
    added = len(expectations.load(table).rows) - len(expectations.load().rows)
    assert added == table.read_text().count("[[expect]]")


def test_the_index_keeps_every_entry_through_a_publish(wb):
    shutil.copytree(STORED / "site", "index")
    found = wb("index", "verify", "index", "--json").json["findings"]
    assert {(f["rule"], f["file"][-4:]) for f in found} == {("index-dead-link", ".whl")}

    before = json.loads(Path(f"index/{FOLDER}/catalog.json").read_text())["files"]
    wb("publish", nightly(4), "--channel=nightly", *WAIVED).exits(0)
    after = json.loads(Path(f"index/{FOLDER}/catalog.json").read_text())["files"]
    assert [entry for entry in after if entry in before] == before
    assert 'data-yanked="slow"' in Path(f"index/{FOLDER}/index.html").read_text()
    pruned_name = nightly(1, files={"triton/other.py": ""})
    wb("publish", pruned_name, "--channel=nightly", *WAIVED).exits(1, "other bytes")
