"""Make the environment in which a wheel is tested."""

import importlib.util
import json
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import Version

from wheelbuilder.base import console, gpus, process
from wheelbuilder.base.errors import BadInput, CouldNotRun
from wheelbuilder.base.pip import PIP
from wheelbuilder.pins.model import RocmPins
from wheelbuilder.pins.versions import rocm_series
from wheelbuilder.sandbox import Sandbox
from wheelbuilder.smoke.workers import Interpreter
from wheelbuilder.toolchain import pythons, recipes
from wheelbuilder.toolchain.install import Toolchain
from wheelbuilder.wheel import layout
from wheelbuilder.wheel.archive import Wheel

_TRITONS = ("triton", "triton-rocm", "pytorch-triton", "pytorch-triton-rocm")
_NOT_FOR_COMPILING = ("torch", "cmake", "lit")
# Any other TRITON_ variable, such as TRITON_INTERPRET, would change what is tested.
_TRITON_SETTINGS = ("TRITON_HIP_LLD_PATH", "TRITON_LIBHIP_PATH", "TRITON_LIBCUDA_PATH")
_DEVICES = (Path("/dev/kfd"), Path("/dev/dri"))


def installed(python: Path, sandbox: Sandbox, scratch: Path) -> Interpreter:
    """An interpreter as it is, with the user's own settings."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("TRITON_", "AMDGCN_", "MLIR_")) or name in _TRITON_SETTINGS
    }
    return Interpreter(python, kept, sandbox, scratch)


def fresh(
    wheel: Wheel, toolchain: Toolchain, sandbox: Sandbox, scratch: Path, base: Path | None = None
) -> Interpreter:
    """A new environment that holds the wheel and those of its requirements that it imports."""
    version = pythons.RUNNING if wheel.name.runs_on(pythons.RUNNING) else wheel.name.pythons[0]
    on_host = sandbox.wanted == "host"
    if base is None and not on_host:  # this machine's Python may not run in the image
        base = toolchain.install(recipes.python(version)).tool("python")
    python = pythons.create(base or pythons.find(version, toolchain), scratch / "env")
    pythons.install(python, [wheel.path])
    _pip_install(python, _requirements(wheel, version))
    made = installed(python, sandbox, scratch)
    env = {k: v for k, v in made.env.items() if not k.startswith("PYTHON")}
    if layout.needs_lld(wheel) and layout.LLD not in wheel.files and _TRITON_SETTINGS[0] not in env:
        console.say("    this Triton runs ld.lld and ships none; using the pinned one")
        env[_TRITON_SETTINGS[0]] = str(toolchain.install(recipes.LLD).tool("ld.lld"))
    return replace(made, env=env) if on_host else _contained(replace(made, env=env), toolchain)


def add_torch(python: Path, rocm: RocmPins, scratch: Path) -> None:
    """Install the pin set's torch, keeping every Triton that it requires out."""
    if importlib.util.find_spec("uv") is None:
        raise CouldNotRun(
            "installing torch needs uv",
            "Install wheelbuilder's `gpu` extra, or give --torch-from PYTHON.",
        )
    (scratch / "tritons.txt").write_text("\n".join(_TRITONS))
    # uv knows the address of torch's index for each ROCm.
    backend = f"--torch-backend=rocm{rocm_series(rocm.version)}"
    argv = [sys.executable, "-m", "uv", "pip", "install", "--python", str(python)]
    argv += ["--excludes=tritons.txt", *([] if rocm.torch_index else [backend]), rocm.torch]
    env = process.environment(**({"UV_INDEX": rocm.torch_index} if rocm.torch_index else {}))
    with console.step(f"Install {rocm.torch} for ROCm {rocm.version}"):
        process.run(argv, cwd=scratch, env=env).require(
            "install torch", "Set rocm.torch_index in the pin file, or give --torch-from PYTHON."
        )


def borrow_packages(interpreter: Interpreter, lender: Path) -> Interpreter:
    """Let an environment import another's packages, behind its own: its Triton stays in front."""
    folders = [path for path in _ask(lender, "sys.path[1:]") if Path(path).is_dir()]
    site = Path(_ask(interpreter.python, "[sysconfig.get_path('purelib')]")[0])
    (site / "borrowed.pth").write_text("\n".join(folders))
    homes = _ask(lender, "[sys.prefix, sys.base_prefix]")
    return replace(interpreter, inputs=(*interpreter.inputs, *map(Path, (*folders, *homes))))


def with_references(interpreter: Interpreter) -> Interpreter:
    """Supply numpy and ml_dtypes where they are missing, without changing the environment."""
    wanted = "[n for n in ('numpy', 'ml_dtypes') if not importlib.util.find_spec(n)]"
    if not (missing := _ask(interpreter.python, wanted)):
        return interpreter
    extra = interpreter.scratch / "references"
    _pip_install(interpreter.python, missing, "--no-deps", f"--target={extra}")
    path = os.pathsep.join(filter(None, (interpreter.env.get("PYTHONPATH"), str(extra))))
    return replace(interpreter, env={**interpreter.env, "PYTHONPATH": path})


def _contained(interpreter: Interpreter, toolchain: Toolchain) -> Interpreter:
    """Only the GPU settings cross into a sandbox. Triton needs a C compiler to launch kernels."""
    passed = (*gpus.VISIBILITY, *_TRITON_SETTINGS, "HSA_OVERRIDE_GFX_VERSION")
    env = {name: value for name, value in interpreter.env.items() if name in passed}
    env["CC"] = str(toolchain.install(recipes.COMPILER).tool("gcc"))
    devices = tuple(device for device in _DEVICES if device.exists())
    return replace(
        interpreter, env=env, inputs=(toolchain.cache.folder("toolchain"),), devices=devices
    )


def _requirements(wheel: Wheel, python: str) -> list[str]:
    # Before 3.4 Triton imports setuptools without requiring it.
    wanted = ["setuptools"] * (Version(wheel.name.version).release[:2] < (3, 4))
    for line in wheel.metadata.get_all("Requires-Dist", []):
        try:
            requirement = Requirement(line)
        except InvalidRequirement as error:
            raise wheel.unreadable(f"its requirement {line!r} is malformed") from error
        applies = not requirement.marker or requirement.marker.evaluate({"python_version": python})
        if applies and requirement.name not in _NOT_FOR_COMPILING:
            wanted.append(f"{requirement.name}{requirement.specifier}")
    return wanted


def _pip_install(python: Path, requirements: Sequence[str], *options: str) -> None:
    if requirements:
        argv = [*PIP, "--python", str(python), "install", "--only-binary=:all:", *options]
        process.run([*argv, *requirements]).require(
            f"install {', '.join(requirements)}", "Check that pip can reach its index."
        )


def _ask(python: Path, expression: str) -> list[str]:
    code = f"import importlib.util, json, sys, sysconfig; print(json.dumps({expression}))"
    result = process.run([python, "-c", code], timeout=60)
    result.require(f"run {python}", "Give a working Python interpreter.", BadInput)
    return list(json.loads(result.text.splitlines()[-1]))
