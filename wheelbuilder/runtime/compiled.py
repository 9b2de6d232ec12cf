"""The runtime compiled from source with its closure, as one cache entry for every Python."""

from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

from wheelbuilder.base import cache, console, files, text
from wheelbuilder.base.errors import BadInput, CheckFailed
from wheelbuilder.elf import closure, rocm
from wheelbuilder.elf import policy as policies
from wheelbuilder.pins import Pins
from wheelbuilder.pins.model import RuntimeSource
from wheelbuilder.runtime import conda, rocr
from wheelbuilder.sandbox import Sandbox
from wheelbuilder.toolchain import recipes
from wheelbuilder.toolchain.install import Environment, Toolchain
from wheelbuilder.wheel.build_record import Input
from wheelbuilder.wheel.components import Component
from wheelbuilder.wheel.parts import Runtime

_ABOUT = "runtime.json"


def key(pins: Pins, toolchain: Toolchain) -> str:
    """A hash of all that decides the result, known without fetching anything."""
    if not pins.rocm.sources:
        raise BadInput(
            f"{pins.path} names no source for the HSA runtime of ROCm {pins.rocm.version}",
            "Add a [[rocm.source]], or use --rocm PREFIX or --bundle none.",
        )
    code = cache.code_key("runtime", "toolchain", "sandbox", "elf")
    tools = toolchain.key(recipes.runtime(pins.rocm.version))
    return cache.key(
        pins.rocm.version, pins.rocm.sources, pins.wheel.policy, pins.wheel.targets, tools, code
    )


def runtime(pins: Pins, toolchain: Toolchain, sandbox: Sandbox, jobs: int | None) -> Runtime:
    """The runtime, compiled unless the cache has it."""

    def make(folder: Path) -> None:
        with console.step("Get the source of ROCR-Runtime"):
            source, archive = rocr.fetch(pins, toolchain.cache)
        tools = toolchain.install(recipes.runtime(pins.rocm.version))
        with toolchain.cache.scratch() as scratch, console.step("Compile libhsa-runtime64"):
            tree = rocr.unpack(archive, files.make_folder(scratch / "source"))
            built = rocr.Build(pins, tree, files.make_folder(scratch / "work"), tools, sandbox).run(
                jobs
            )
            files.copy(built / f"{rocm.HSA}.so", folder / f"{rocm.HSA}.so")
            found = _closure(pins, folder, tools.prefix / "lib")
            helpers = _copy_helpers(found, tools, toolchain, folder, scratch)
            components = [_rocr_component(pins, source, tree), *helpers]
        inputs = [Input("runtime-source", source.file, source.sha256), *tools.inputs]
        about = {"components": list(map(asdict, components)), "inputs": list(map(asdict, inputs))}
        files.write(folder / _ABOUT, files.json_bytes({**about, "builder": sandbox.description}))

    folder = toolchain.cache.entry("runtime", key(pins, toolchain), make)
    about = files.read_json(folder / _ABOUT)
    libraries = _closure(pins, folder)
    names = {library.path.name: library.name for library in libraries}
    components = (Component(**fields) for fields in about["components"])
    return Runtime(
        libraries=libraries,
        components=tuple(
            replace(c, libraries=tuple(map(names.__getitem__, c.libraries))) for c in components
        ),
        inputs=tuple(Input(**fields) for fields in about["inputs"]),
        builder=about["builder"],
    )


def _closure(pins: Pins, *folders: Path) -> tuple[closure.Library, ...]:
    policy = policies.named(pins.wheel.policy, "x86_64")
    found = closure.gather([(f"{rocm.HSA}.so", "the wheel")], folders, policy.arch, policy.provides)
    if missing := [f"{name} (for {who})" for name, who in found.missing]:
        raise CheckFailed(
            f"the toolchain lacks {text.some(missing)}",
            "Run `wheelbuilder pins lock --upgrade`.",
        )
    return found.libraries


def _copy_helpers(
    found: tuple[closure.Library, ...],
    tools: Environment,
    toolchain: Toolchain,
    out: Path,
    scratch: Path,
) -> Iterator[Component]:
    """Copy the closure out of its own packages: the prefix has this cache's path in it."""
    owners = conda.owners(tools.prefix)
    for package in tools.packages:
        own = [lib for lib in found if owners.get(lib.path, {}).get("name") == package.name]
        if not own:
            continue
        record, unpacked = owners[own[0].path], toolchain.unpack(package, scratch / package.name)
        for library in own:
            name = str(library.path.relative_to(tools.prefix.resolve()))
            files.write(out / _asked_as(library), conda.for_system(record, unpacked, name))
        yield replace(conda.component(record, unpacked), libraries=tuple(map(_asked_as, own)))


def _rocr_component(pins: Pins, source: RuntimeSource, tree: Path) -> Component:
    licenses = sorted((*tree.glob("LICENSE*"), *tree.glob("libhsakmt/LICENSE*")))
    texts = {str(path.relative_to(tree)): path.read_text(errors="replace") for path in licenses}
    public = text.without_credentials(source.url) if source.url.startswith("http") else ""
    where = public or f"https://github.com/ROCm/ROCR-Runtime/tree/rocm-{pins.rocm.version}"
    return Component(
        "rocr-runtime", pins.rocm.version, "NCSA", where, source.sha256, (f"{rocm.HSA}.so",), texts
    )


def _asked_as(library: closure.Library) -> str:
    return library.info.soname or library.path.name
