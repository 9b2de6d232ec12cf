"""What workloads cost: in a smoke test, in a first build, and in a second diff."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.inputs import triton
from benchmarks.measure import WHEELBUILDER, Row, measure, ratio
from wheelbuilder.base import files

ROOT = Path(__file__).parent.parent
TARGETS = ("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1200")


def inductor(scratch: Path) -> Iterator[Row]:
    """What the workload adds to a smoke test of one kernel, with torch in the cache."""
    smoke: list[str | Path] = [
        *WHEELBUILDER,
        "smoke",
        triton("3.5.1"),
        "--kernel=dot_bf16",
        f"--out={scratch}",
    ]
    measure([*smoke, "--workload=inductor", "--target=gfx942"], 1)  # fills the cache
    smoke += [f"--target={target}" for target in TARGETS]
    loaded, plain = measure([*smoke, "--workload=inductor"], 1), measure(smoke, 1)
    added = loaded.cpu_seconds - plain.cpu_seconds
    detail = f"{added:.1f} CPU-s for {len(TARGETS)} targets"
    yield Row("inductor, CPU-s a target", detail, added / len(TARGETS), "<= 15")


def first_build(scratch: Path) -> Iterator[Row]:
    """The README's first command from a new copy and an empty cache, with and without the gate."""
    times = []
    for name in ("with", "without"):
        copy = scratch / name
        measure(["git", "clone", "--quiet", ROOT, copy], 1)
        if name == "without":
            pins = copy / "pins/torch-2.9.toml"
            files.write(pins, pins.read_bytes().replace(b'["inductor"]', b"[]"))
        empty_cache = ["env", f"--chdir={copy}", f"WHEELBUILDER_CACHE={copy}/.cache"]
        times.append(measure([*empty_cache, "python3", "noxfile.py", "-s", "build_wheel"], 1))
        files.remove_tree(copy)
    yield ratio("first build / without inductor", times[0], times[1], "<= 1.35")


def second_diff(scratch: Path) -> Iterator[Row]:
    """Two diffs against one old wheel, each with a new wheel that has not been compiled."""
    old, new = triton("3.5.1"), triton("3.6.0")
    renamed: list[Path] = []
    for wheel in (old, new, new):
        # A name that no run has used gives bytes that the cache does not know.
        out = scratch / str(len(renamed))
        name = f"--name=triton-{scratch.name.strip('._-')}-{len(renamed)}"
        measure([*WHEELBUILDER, "repair", wheel, "--out", out, name], 1)
        renamed.append(next(out.glob("*.whl")))
    first, second = (
        measure([*WHEELBUILDER, "diff", renamed[0], wheel], 1, exits=(0, 1))
        for wheel in renamed[1:]
    )
    yield ratio("second diff / first", second, first, "<= 0.6")
