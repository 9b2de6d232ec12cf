"""Make torch.compile generate the kernels of a GPU, for tensors that are on the CPU.

This leans on Inductor's internals. docs/workloads.md says which torches it is known to suit, and
what still differs from a real GPU.
"""

import importlib
from collections.abc import Callable
from typing import Any

from torch._dynamo import device_interface
from torch._inductor import config
from torch._inductor.runtime import benchmarking, hints, triton_helpers, triton_heuristics


def make_repeatable(*, all_configs: bool) -> None:
    """Compile in this process, where the kernels are seen, and choose none by the clock."""
    config.compile_threads = 1
    config.fx_graph_cache = False
    config.autotune_local_cache = False
    config.dynamic_scale_rblock = False  # it goes by a register count that only a GPU reports
    config.triton.autotune_pointwise = all_configs
    if not all_configs and hasattr(config.test_configs, "max_mm_configs"):
        config.test_configs.max_mm_configs = 1
    tuner = triton_heuristics.CachingAutotuner
    tuner.bench = lambda *arguments, **named: 1.0
    if all_configs:
        return
    construct = tuner.__init__

    def with_first_config(self: Any, *arguments: Any, **named: Any) -> None:
        construct(self, *arguments, **named)
        self.configs = self.configs[:1]

    tuner.__init__ = with_first_config


def on_launch(notice: Callable[[], None]) -> None:
    """On a GPU, Inductor launches with code of its own, and Triton's driver never hears of it."""
    run = triton_heuristics.CachingAutotuner.run

    def noticed(*arguments: Any, **named: Any) -> Any:
        notice()
        return run(*arguments, **named)

    triton_heuristics.CachingAutotuner.run = noticed


def pretend(gpu: dict[str, Any]) -> None:
    """Let Inductor take the CPU for this GPU."""
    config.cpu_backend = "triton"
    config.use_static_cuda_launcher = False
    config.max_autotune_gemm_backends = "TRITON"  # the others would be timed on the CPU
    # Timing launches that do nothing would let chance pick a template's tile.
    benchmarking.benchmarker.benchmark_cpu = _as_fast_as_any

    # Its checks for a Triton that suits the device must answer yes, and leave the driver alone.
    importlib.import_module("triton.backends").backends.setdefault("cpu", _NoBackend)
    triton_helpers.set_driver_to_cpu = triton_helpers.set_driver_to_gpu = lambda: None
    importlib.import_module("torch.utils._triton").has_triton.cache_clear()

    # By these it picks the target, the warps, and HIP's own options.
    described = hints.DeviceProperties(
        type=gpu["backend"],
        index=None,
        multi_processor_count=gpu["compute_units"],
        cc=gpu["arch"],
        major=9,
        regs_per_multiprocessor=65536,
        max_threads_per_multi_processor=2048,
        warp_size=gpu["wave"],
    )
    if "max_threads_per_block" in described._fields:
        described = described._replace(max_threads_per_block=1024)
    hints.DeviceProperties.create = classmethod(lambda cls, device: described)
    triton_heuristics.CachingAutotuner.get_device_interface = lambda _: (
        device_interface.CpuInterface
    )
    _use_gpu_matmul_configs()


def _as_fast_as_any(launch: Callable[[], object], *arguments: Any, **named: Any) -> float:
    launch()
    return 1.0


def _use_gpu_matmul_configs() -> None:
    """Give the matmul templates the tiles that they have on the GPU."""
    try:
        templates = importlib.import_module("torch._inductor.template_heuristics.registry")
        importlib.import_module("torch._inductor.template_heuristics.triton")
    except ImportError:
        return  # before torch 2.9, the CPU's tiles stay
    registry = templates._TEMPLATE_HEURISTIC_REGISTRY
    for key, heuristic in list(registry.items()):
        if "cuda" in key:
            registry[tuple("cpu" if part == "cuda" else part for part in key)] = heuristic


class _NoBackend:
    """An entry in Triton's list of back ends that no target ever selects."""

    class compiler:
        @staticmethod
        def supports_target(target: Any) -> bool:
            return False
