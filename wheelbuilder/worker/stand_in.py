"""A driver for a GPU that is not there. Tensors live on the CPU, and launches do nothing.

Triton still specialises and compiles each kernel as for a real launch, and still holds it to the
target's shared memory.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch
import triton
from triton.backends.compiler import GPUTarget

_MAX_THREADS = 1024


class StandInDriver:
    """What Triton 3.2 to 3.9, and the libraries on them, ask of `driver.active`."""

    def __init__(self, gpu: dict[str, Any]) -> None:
        self._gpu = gpu
        self.utils = self

    def get_current_target(self) -> GPUTarget:
        """The target to compile for."""
        return GPUTarget(self._gpu["backend"], self._gpu["arch"], self._gpu["wave"])

    def get_current_device(self) -> int:
        """There is one."""
        return 0

    def get_current_stream(self, device: int | None = None) -> int:
        """There is one."""
        return 0

    def get_active_torch_device(self) -> Any:
        """Where a program is to put its tensors."""
        return torch.device("cpu")

    def get_device_interface(self) -> Any:
        """What `triton.testing.do_bench` times with. Every launch takes it a millisecond."""
        event = SimpleNamespace(record=_nothing, elapsed_time=lambda end: 1.0)
        return SimpleNamespace(synchronize=_nothing, Event=lambda **options: event)

    def get_empty_cache_for_benchmark(self) -> Any:
        """What `do_bench` would flush the L2 cache with."""
        return torch.empty(0)

    def clear_cache(self, cache: Any) -> None:
        """There is nothing to flush."""

    def get_benchmarker(self) -> Callable[..., list[float]]:
        """What an autotuner times with."""
        return launch_once

    def launcher_cls(self, source: Any, metadata: Any) -> Callable[..., None]:
        """The function that launches a compiled kernel."""
        return _nothing

    def get_device_properties(self, device: int | None = None) -> dict[str, Any]:
        """The keys of the HIP driver's answer that programs choose their kernels by."""
        return {
            "arch": self._gpu["arch"],
            "warpSize": self._gpu["wave"],
            "max_shared_mem": self._gpu["lds"],
            "multiprocessor_count": self._gpu["compute_units"],
            "max_num_regs": 65536,
            "max_threads_per_sm": 2048,
        }

    def load_binary(self, *arguments: Any) -> tuple[Any, ...]:
        """A module, a function, registers and spills; and from Triton 3.4, the most threads."""
        loaded = (object(), 0, 0, 0)
        major, minor = map(int, triton.__version__.split(".")[:2])
        return loaded if (major, minor) < (3, 4) else (*loaded, _MAX_THREADS)

    def unload_module(self, module: Any) -> None:
        """Nothing was loaded."""


def launch_once(launch: Callable[[], None], **options: Any) -> list[float]:
    """A benchmark in which every config is as fast as any other, so that the first wins."""
    launch()
    return [1.0, 1.0, 1.0]


def _nothing(*arguments: Any, **options: Any) -> None:
    pass
