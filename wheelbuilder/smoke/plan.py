"""What a smoke run is to test, and what it expects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from wheelbuilder.pins import Target
from wheelbuilder.smoke.expectations import Expectations
from wheelbuilder.smoke.worker.catalogue import KERNELS
from wheelbuilder.smoke.workloads import Workload

DEFAULT_SECONDS = 300


@dataclass(frozen=True)
class Plan:
    """`seconds` is how long one kernel may take. `all_configs` is for workloads' autotuners."""

    targets: Sequence[Target]
    expectations: Expectations
    kernels: Sequence[str] = tuple(KERNELS)
    seconds: float = DEFAULT_SECONDS
    workloads: Sequence[Workload] = ()
    all_configs: bool = True
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The variables that workloads get beyond the allowed ones. They may be secret."""
