"""Choose a build's Triton and runtime. Each is known by a key before any work is done."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from wheelbuilder.base import cache, console
from wheelbuilder.base.errors import BadInput
from wheelbuilder.handoff import Runtime, TritonWheel
from wheelbuilder.pins import Pins
from wheelbuilder.pins.model import Bundle, Route
from wheelbuilder.runtime import compiled as compiled_runtime
from wheelbuilder.runtime import installed
from wheelbuilder.sandbox import Sandbox
from wheelbuilder.toolchain.install import Toolchain
from wheelbuilder.triton import compiled as compiled_triton
from wheelbuilder.triton import llvm, prebuilt, source


@dataclass(frozen=True)
class BuildRequest:
    """What `wheelbuilder build` was asked, beyond the pin set."""

    from_source: bool = False
    source: Path | None = None
    llvm: Path | None = None
    rocm: Path | None = None
    jobs: int | None = None
    smoke: bool = True


@dataclass(frozen=True)
class Inputs:
    """`pins` are those of the Triton that is really built: a local tree has its own commit."""

    pins: Pins
    route: Route
    modified: bool
    key: str
    triton: Callable[[], TritonWheel]
    runtime: Callable[[], Runtime]


def choose(
    pins: Pins, python: str, request: BuildRequest, toolchain: Toolchain, sandbox: Sandbox
) -> Inputs:
    """The inputs for one Python. Mistakes in the request show here, before anything is compiled."""
    _check(pins, python, request)
    if pins.route == Route.PREBUILT and not (request.from_source or request.source or request.llvm):
        needs_lld = Version(pins.triton.version).release[:2] < (3, 5)
        runtime_key, runtime = _runtime(pins, request, toolchain, sandbox, needs_lld)
        key = cache.key(prebuilt.locked(pins, python), runtime_key)
        return Inputs(
            pins,
            Route.PREBUILT,
            False,
            key,
            lambda: prebuilt.wheel(pins, python, toolchain.cache),
            runtime,
        )
    pins = replace(pins, triton=replace(pins.triton, prebuilt=None))
    if request.source:
        snapshot = source.local(request.source, toolchain.cache)
        own = replace(
            pins.triton, commit=snapshot.commit, version=snapshot.tree.version, patches=()
        )
        pins = replace(pins, triton=own)
    else:
        snapshot = source.pinned(pins.triton, toolchain.cache)
    compilers = llvm.choose(snapshot.tree, pins, request.llvm)
    build = compiled_triton.Build(
        pins, python, snapshot, compilers, toolchain, sandbox, request.jobs
    )
    runtime_key, runtime = _runtime(pins, request, toolchain, sandbox, snapshot.tree.needs_lld)
    route = Route.LOCAL_SOURCE if request.source else Route.SOURCE
    return Inputs(
        pins, route, snapshot.modified, cache.key(build.key, runtime_key), build.wheel, runtime
    )


def _check(pins: Pins, python: str, request: BuildRequest) -> None:
    if python not in pins.wheel.pythons:
        raise BadInput(
            f"{pins.name} is for Python {', '.join(pins.wheel.pythons)}, not {python}",
            "Choose one of those with --python, or add it to wheel.pythons and run `pins lock`.",
        )
    if pins.rocm.bundle == Bundle.FULL and not request.rocm:
        raise BadInput(
            "--bundle full takes HIP and comgr from an installed ROCm", "Add --rocm PREFIX."
        )
    if pins.rocm.bundle == Bundle.NONE and request.rocm:
        raise BadInput(
            "--rocm has no use when nothing is bundled", "Add --bundle hsa or --bundle full."
        )
    if pins.triton.prebuilt and not pins.triton.usable_prebuilt and not request.source:
        console.say("the prebuilt wheels are not of this commit and its patches; compiling Triton")


def _runtime(
    pins: Pins, request: BuildRequest, toolchain: Toolchain, sandbox: Sandbox, needs_lld: bool
) -> tuple[str, Callable[[], Runtime]]:
    if pins.rocm.bundle == Bundle.NONE:
        return "none", Runtime
    if request.rocm:
        taken = installed.runtime(pins, request.rocm, with_lld=needs_lld)
        return cache.key(taken.inputs, taken.components, taken.findings), lambda: taken
    if needs_lld and not any(waiver.rule == "lld-missing" for waiver in pins.waivers):
        raise BadInput(
            f"Triton {pins.triton.version} links kernels with ld.lld, which must come from ROCm",
            "Add --rocm PREFIX, or use --bundle none.",
        )
    key = compiled_runtime.key(pins, toolchain)
    return key, lambda: compiled_runtime.runtime(pins, toolchain, sandbox, request.jobs)
