"""What a Triton tree says of the LLVM that it needs."""

import json

import pytest

from wheelbuilder.pins import tree

GSAN = "find_program(TRITON_GSAN_CLANGXX NAMES clang++)"


def inspected(files):
    every = {"setup.py": "", tree.VERSION_FILE: "__version__ = '3.7.1'", **files}
    return tree.inspect(lambda name: every[name].encode() if name in every else None, "the tree")


@pytest.mark.parametrize("has_info", [False, True])
def test_the_archive_of_3_7_1_has_a_build_number_whether_or_not_the_tree_says_so(has_info):
    commit = "1f126a6dea50d185c0781743a667390037ae88bd"
    files = {"cmake/llvm-hash.txt": f"{commit}\n"}
    if has_info:
        files["cmake/llvm-info.json"] = json.dumps({"llvm_hash": commit, "build_number": 1})
    assert [a.file for a in inspected(files).archives] == ["llvm-1f126a6d-almalinux-x64-1.tar.gz"]


@pytest.mark.parametrize(
    ("sums", "file", "sha256"),
    [
        ({"almalinux-x64": "a" * 64}, "amd-codegen-cccccccc-almalinux-x64-2.tar.gz", "a" * 64),
        ({}, "llvm-cccccccc-almalinux-x64-1.tar.gz", "b" * 64),
        (None, "llvm-cccccccc-almalinux-x64-1.tar.gz", "b" * 64),
    ],
)
def test_the_code_generator_is_downloaded_only_if_it_has_a_checksum(sums, file, sha256):
    bootstrap = {"build_number": 1, "sha256sum": {"almalinux-x64": "b" * 64}}
    info = {
        "llvm_hash": "c" * 40,
        "build_number": 2,
        "sha256sum": sums,
        "bootstrap_llvm": bootstrap,
    }
    (archive,) = inspected({"cmake/amd-llvm-info.json": json.dumps(info)}).archives
    assert (archive.file, archive.sha256) == (file, sha256)


@pytest.mark.parametrize(
    ("cmake", "parts"),
    [(GSAN, ("bin/clang++",)), (f"if(TRITON_BUILD_NVIDIA_GSAN_RUNTIME)\n{GSAN}", ())],
)
def test_clang_is_needed_only_where_the_sanitizer_cannot_be_left_out(cmake, parts):
    assert inspected({"third_party/nvidia/CMakeLists.txt": cmake}).llvm_parts == parts
