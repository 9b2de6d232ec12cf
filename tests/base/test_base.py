"""The plumbing: downloads, the cache, processes, archives and the machine's limits."""

import hashlib
import io
import os
import signal
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import cli, repos
from wheelbuilder.base import archives, console, download, files, machine, process, text
from wheelbuilder.base.cache import Cache
from wheelbuilder.base.errors import BadInput, CheckFailed, CouldNotRun

CONTENT = b"the real thing"
SHA256 = hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def fetch(served, no_waiting):
    (served.folder / "a+b.tar").write_bytes(CONTENT)
    origins = download.mirrored("a+b.tar", [served.url])
    return lambda sha256=SHA256: download.fetch(Cache.default(), "a+b.tar", sha256, origins)


def alive(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and " Z " not in stat.read_text()


def test_a_download_is_retried_then_cached_and_fetched_again_if_damaged(fetch, served):
    served.faults += [503, "cut"]
    assert fetch().read_bytes() == CONTENT
    fetch().write_bytes(b"damaged")
    assert served.requests == ["/a%2Bb.tar"] * 3
    assert fetch().read_bytes() == CONTENT
    assert len(served.requests) == 4


def test_other_bytes_fail_the_check_and_an_outage_is_worth_a_retry(fetch, served):
    with pytest.raises(CheckFailed, match=f"its sha256 is {SHA256}"):
        fetch("0" * 64)
    served.faults += [500] * 3
    with pytest.raises(CouldNotRun, match="HTTP 500"):
        fetch()
    assert not list(Cache.default().root.rglob("a+b.tar"))


def test_a_local_mirror_comes_first(served, monkeypatch):
    repos.write_files("my mirror", {"a": CONTENT})
    monkeypatch.setenv("WHEELBUILDER_MIRRORS", "nowhere, my mirror")
    assert download.fetch(
        Cache.default(), "a", SHA256, download.mirrored("a", [served.url])
    ).exists()
    assert not served.requests


def test_the_proxy_setting_is_used(served, monkeypatch):
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", served.url)
    with pytest.raises(CouldNotRun, match="404"):
        download.fetch(Cache.default(), "a", SHA256, [download.at("http://127.0.0.1:1/a")])
    assert served.requests == ["http://127.0.0.1:1/a"]


def test_an_entry_is_made_once_however_many_ask_and_again_if_damaged():
    made = []

    def make(folder):
        made.append(folder)
        (folder / "result").write_text("right")

    with ThreadPoolExecutor(4) as pool:
        (entry,) = set(pool.map(lambda _: Cache.default().entry("kind", "key", make), range(4)))
    assert len(made) == 1
    (entry / "result").write_text("wrong")
    assert (Cache.default().entry("kind", "key", make) / "result").read_text() == "right"


def test_scratch_folders_of_killed_runs_are_swept_but_not_live_ones():
    store = Cache.default()
    abandoned = store.folder("scratch", "abandoned")
    with store.scratch() as first, store.scratch():
        assert first.exists()
        assert not abandoned.exists()
    assert not first.exists()


def test_a_failed_write_leaves_the_old_file():
    Path("file").write_text("old")
    with pytest.raises(ZeroDivisionError), files.replacing(Path("file")) as partial:
        partial.write_text(f"{1 / 0}")
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("file", "old")]


def test_a_timeout_kills_children_in_other_groups():
    result = process.run(["bash", "-c", "set -m; sleep 60 & echo $!; wait"], timeout=0.5)
    assert result.timed_out
    assert not alive(result.text)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_nothing_outlives_a_killed_wheelbuilder(how):
    script = (
        "from wheelbuilder.base import process; process.stream("
        "['bash', '-c', 'set -m; sleep 60 & echo $!; wait'], lambda pid: print(pid, flush=True),"
        "cleanup=['touch', 'cleaned'])"
    )
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, preexec_fn=restore
    ) as parent:
        pid = int(parent.stdout.readline())
        parent.send_signal(how)
    cli.wait_until(Path("cleaned").exists)
    assert not alive(pid)


def test_a_stream_ends_with_its_program_and_bounds_its_lines():
    lines = []
    script = "sleep 60 & head -c 5000000 /dev/zero | tr '\\0' x; echo; printf last; exit 7"
    assert process.stream(["sh", "-c", script], lines.append) == 7
    assert lines[1:] == ["last"]
    assert len(lines[0]) <= 2 * process.MAX_LINE_BYTES


@pytest.mark.parametrize("has_filter", [True, False])
@pytest.mark.parametrize(("name", "link"), [("../escaped", ""), ("top/link", "../../escaped")])
def test_an_archive_cannot_write_outside_its_folder(name, link, has_filter, monkeypatch):
    if not has_filter:
        monkeypatch.delattr(tarfile, "data_filter", raising=False)
    with tarfile.open("a.tar", "w") as tar:
        member = tarfile.TarInfo(name)
        member.type, member.linkname = (tarfile.SYMTYPE, link) if link else (tarfile.REGTYPE, "")
        tar.addfile(member, io.BytesIO())
    with pytest.raises(BadInput, match="cannot unpack"):
        archives.unpack(Path("a.tar"), files.make_folder(Path("out")))
    assert not Path("escaped").exists()


@pytest.mark.parametrize("version", [1, 2])
def test_the_tightest_cgroup_above_us_limits_memory_and_cpus(version, tmp_path):
    mounts = {1: "cgroup cgroup rw,cpu,memory", 2: "cgroup2 cgroup2 rw"}
    limits = {
        1: {
            "a/memory.limit_in_bytes": "3000",
            "a/memory.stat": "total_rss 1000\ntotal_cache 900",
            "a/cpu.cfs_quota_us": "50",
            "a/cpu.cfs_period_us": "100",
            "a/b/cpu.cfs_quota_us": "-1",
        },
        2: {
            "a/memory.max": "3000",
            "a/memory.stat": "anon 1000\nfile 900",
            "a/cpu.max": "50 100",
            "a/b/memory.max": "max",
            "a/b/cpu.max": "max 100",
        },
    }
    repos.write_files("groups", limits[version])
    proc = {
        "meminfo": "MemAvailable:   9000 kB\n",
        "self/cgroup": "4:cpu,memory:/a/b\n" if version == 1 else "0::/a/b\n",
        "self/mountinfo": f"1 1 0:1 / {tmp_path}/groups rw - {mounts[version]}\n",
    }
    repos.write_files("proc", proc)
    assert (machine.memory(Path("proc")), machine.cpus(Path("proc"))) == (2000, 1)


def test_affinity_limits_the_cpus():
    code = "from wheelbuilder.base import machine; print(machine.cpus(), machine.workers(1))"
    one = {min(os.sched_getaffinity(0))}
    assert (
        cli.run(sys.executable, "-c", code, preexec_fn=lambda: os.sched_setaffinity(0, one)).out
        == "1 1\n"
    )


@given(st.text())
def test_outside_text_steers_neither_a_terminal_nor_a_runner(value):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GITHUB_ACTIONS", "true")
        shown = console.inert(f"{value}\n ::error::{value}\x1b[2J##[group]")
    assert not any(line.lstrip().startswith("::") for line in shown.split("\n"))
    assert not any(part in shown for part in ("\x1b", "\r", "##["))
    assert "\n" not in text.one_line(value)


def test_credentials_in_addresses_are_hidden():
    shown = text.printable("https://me:s3cret@example.com/a?X-Amz-Signature=s3cret&b=1")
    assert shown == "https://***@example.com/a?***"


@pytest.mark.parametrize("innermost", ["[]", "{}", '["]"]', '{"a": 1}'])
def test_json_may_be_nested_to_the_limit_and_no_further(innermost):
    def nested(levels):
        lists = levels - 2
        return f'{{"a": {"[" * lists}{innermost}{"]" * lists}}}'.encode()

    assert files.parse_json(nested(files.MAX_JSON_DEPTH), "it")
    with pytest.raises(BadInput, match="nested"):
        files.parse_json(nested(files.MAX_JSON_DEPTH + 1), "it")
