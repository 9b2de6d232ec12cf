"""The load gate."""

import platform

from wheelbuilder.base import console
from wheelbuilder.checks.trial import Checked, Trial
from wheelbuilder.runtime import load
from wheelbuilder.toolchain import recipes


def run(trial: Trial) -> Checked:
    """Load each of the wheel's binaries on the oldest system that its policy promises."""
    plan = trial.plan
    with console.step("Load on the oldest system"):
        return Checked(load.check(trial.wheel, trial.scan, plan.toolchain, plan.pins.wheel.policy))


def depends_on(trial: Trial) -> object:
    """The system that loads it: the locked one, or for any other policy, this machine."""
    if trial.plan.pins.wheel.policy != recipes.SYSROOT_POLICY:
        return platform.libc_ver()
    system = (recipes.OLDEST_SYSTEM, recipes.python(trial.wheel.name.pythons[0]))
    return list(map(trial.plan.toolchain.key, system))
