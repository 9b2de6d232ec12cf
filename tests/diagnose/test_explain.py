"""`explain`, on logs written after the kinds of failure that users report."""

import gzip
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import cli
from wheelbuilder.diagnose import explain

NOISE = """\
[12/900] /usr/bin/c++ -Werror -Wno-error=deprecated -c lib/Support/Error.cpp
-- Performing Test HAS_ERROR_H - Failed
WARNING: Retrying after connection broken by 'Connection reset by peer'
/opt/amdgpu/share/libdrm/amdgpu.ids: No such file or directory
Exception ignored in: <function ResourceTracker.__del__ at 0x7f>
Traceback (most recent call last):
ChildProcessError: [Errno 10] No child processes
test_hip_error_709.py::test_no_hip_gpus PASSED
"""
CASES = [
    (
        "libstdcxx-at-link",
        "ld: /opt/rocm/lib/libhsa-runtime64.so: undefined reference to `std::thread::_M_start_thread@GLIBCXX_3.4.22'",
    ),
    (
        "libstdcxx-at-link",
        "ld.lld: error: undefined symbol: operator delete(void*, unsigned long)@CXXABI_1.3.9",
    ),
    (
        "libstdcxx-at-load",
        "ImportError: /lib64/libstdc++.so.6: version `GLIBCXX_3.4.30' not found (required by x.so)",
    ),
    (
        "out-of-memory",
        "FAILED: lib/a.o\nc++ -c a.cpp\nc++: fatal error: Killed signal terminated program cc1plus",
    ),
    ("out-of-memory", "clang++: error: unable to execute command: Killed"),
    ("out-of-memory", "##[error]Process completed with exit code 137."),
    ("disk-full", "OSError: [Errno 28] No space left on device"),
    (
        "executable-stack",
        "OSError: libamdhip64.so: cannot enable executable stack as shared object requires: Invalid argument",
    ),
    (
        "kernel-cache",
        "FileNotFoundError: [Errno 2] No such file or directory: '/tmp/tmpab12/attn_fwd.hsaco'",
    ),
    (
        "assembler-target",
        "<inline asm>:1:25: error: not a valid operand.\n v_cvt_f32_fp8 v0, v1 src0_sel:BYTE_0",
    ),
    ("assembler-target", "clang: error: invalid target ID 'gfx950'"),
    ("cuda-backend", "E0101 compiler.cc: failed to load PTX for target sm_90a"),
    (
        "device-count",
        "    generator = torch.cuda.default_generators[idx]\nIndexError: tuple index out of range",
    ),
    (
        "two-runtimes",
        "RuntimeError: Triton Error [HIP]:  Code: 709, Messsage: context is destroyed",
    ),
    ("duplicate-llvm", ": CommandLine Error: Option 'h' registered more than once!"),
    ("no-gpu", "RuntimeError: 0 active drivers ([]). There should only be one."),
    (
        "wrong-gpu-target",
        "hipErrorNoBinaryForGpu: Unable to find code object for all current devices!",
    ),
    (
        "linker-missing",
        "Exception: ROCm linker /opt/rocm/llvm/bin/ld.lld not found. Set 'TRITON_HIP_LLD_PATH'",
    ),
    (
        "library-missing",
        "ImportError: libtinfo.so.5: cannot open shared object file: No such file or directory",
    ),
    ("header-missing", "driver.c:2:10: fatal error: hip/hip_runtime.h: No such file or directory"),
    (
        "library-damaged",
        "ImportError: libx.so: ELF load command address/offset not properly aligned",
    ),
    ("triton-overwritten", "ImportError: cannot import name 'amd' from 'triton._C.libtriton'"),
    ("hash-mismatch", "ERROR: THESE PACKAGES DO NOT MATCH THE HASHES FROM THE REQUIREMENTS FILE."),
    ("archive-gone", "error: HTTP Error 404: The specified blob does not exist."),
    (
        "download-truncated",
        "EOFError: Compressed file ended before the end-of-stream marker was reached",
    ),
    (
        "infrastructure",
        "fatal: unable to access 'https://example.com/': Could not resolve host: example.com",
    ),
    (
        "requirement-unsatisfied",
        "ERROR: No matching distribution found for pytorch-triton-rocm==3.1.0+cf34004b8a",
    ),
    (
        "wheel-inconsistent",
        "error: Failed to extract archive\n  Caused by: zip64 extended information field was too long",
    ),
    ("commit-missing", "fatal: reference is not a tree: 0add68262ab0"),
    ("kernel-regression", "RuntimeError: PassManager::run failed"),
    (
        "compile-error",
        "FAILED: a.o\n/src/lib/A.cpp:1:14: error: 'x' was not declared in this scope",
    ),
]
RETRY = {
    "out-of-memory",
    "disk-full",
    "kernel-cache",
    "no-gpu",
    "download-truncated",
    "infrastructure",
}


def log(content):
    Path("log").write_bytes(content if isinstance(content, bytes) else content.encode())
    return "log"


@pytest.mark.parametrize(("rule", "lines"), CASES)
def test_each_kind_is_found_among_noise(wb, rule, lines):
    found = (
        wb(
            "explain",
            log(f"{NOISE}{lines}\nninja: build stopped\nerror: No space left on device\n"),
            "--json",
        )
        .exits(0)
        .json
    )
    assert (found["rule"], found["retry"]) == (rule, rule in RETRY)
    assert found["noise"] == ["amdgpu-ids", "resource-tracker"]


def test_every_rule_has_a_case():
    assert {cause.id for cause in explain.causes() if not cause.noise} == {
        rule for rule, _ in CASES
    }


def test_it_says_when_it_does_not_know(wb):
    wb("explain", log(NOISE)).exits(0, "No error was found")
    wb("explain", log(f"{NOISE}KeyError: 'x'\n")).exits(0, "line 9: KeyError", "not known")
    far = "KeyError: 'x'\n" + "fine\n" * 100 + "No space left on device"
    found = wb("explain", log(far), "--json").json
    assert (found["known"], found["line"], found["later"]["rule"]) == (False, 1, "disk-full")
    assert wb("explain", log(" \n"), "--json").json["retry"] is True
    wb("explain", "missing").exits(2, "cannot read")


@pytest.mark.parametrize(
    "save",
    [str.encode, lambda text: text.encode("utf-16"), lambda text: gzip.compress(text.encode())],
)
def test_colour_timestamps_and_encodings(wb, save):
    text = "ok\r\n2026-01-01T00:00:00.123Z \x1b[01;31mfatal \x1b[0merror: Killed \x1b[1msignal terminated https://a:s3cret@example.com\r\n"
    found = wb("explain", log(save(text)), "--json").json
    assert (found["rule"], found["line"]) == ("out-of-memory", 2)
    assert found["text"] == "fatal error: Killed signal terminated https://***@example.com"


@given(st.binary(), st.integers(-40, 40))
def test_an_error_is_found_at_any_block_boundary_of_one_long_line(junk, shift):
    filler = (bytes(byte | 0x80 for byte in junk) + b"x" * explain.BLOCK)[: explain.BLOCK + shift]
    found = explain.explain_file(Path(log(filler + b" No space left on device " + b"y" * 5000)))
    assert (found.first.cause.id, found.first.number) == ("disk-full", 1)


def test_a_gigabyte_stays_under_100_mb():
    long_line, short_lines = (
        b"\xff\x1b[31m" + b"x" * (50 << 20) + b"\n",
        b"[1/2] \x1b[32mCompiling\x1b[0m " + b"a" * 1000 + b"\n",
    )
    with Path("log").open("wb") as out:
        for _ in range(16):
            out.writelines([long_line, short_lines * 15_000])
        out.write(b"c++: fatal error: Killed signal terminated program cc1plus\n")
    try:
        assert Path("log").stat().st_size > 1e9
        ran, peak = cli.peak_memory("explain", "log")
    finally:
        Path("log").unlink()
    ran.exits(0, "line 240017", "out of memory")
    assert peak < 100_000_000
