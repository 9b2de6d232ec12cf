"""`audit`."""

from dataclasses import dataclass

from wheelbuilder import audit as auditing
from wheelbuilder.api import _arguments as arguments
from wheelbuilder.api._arguments import Paths, StrPath, Texts, Waivers
from wheelbuilder.api._result import running
from wheelbuilder.api._wheels import WheelsResult
from wheelbuilder.audit.run import check_waivers
from wheelbuilder.base.console import Progress
from wheelbuilder.records import torch as torch_wheels


@dataclass(frozen=True)
class AuditResult(WheelsResult):
    """A report for each wheel, in the order given."""


def audit(
    wheels: Paths,
    *,
    policy: str | None = None,
    torch: StrPath | None = None,
    max_size_mb: float | None = None,
    exclude: Texts = (),
    waive: Waivers = (),
    progress: Progress | None = None,
) -> AuditResult:
    """Check wheels' symbol versions, linkage, ROCm libraries and archive, without running them."""
    with running(progress):
        paths = arguments.paths("WHEEL", wheels, required=True)
        options = audit_options(policy, torch, max_size_mb, exclude, waive)
        check_waivers(options)  # a mistake in them is no wheel's fault
        return AuditResult.of_each(paths, lambda path: auditing.audit(path, options))


def audit_options(
    policy: str | None,
    torch: StrPath | None,
    max_size_mb: float | None,
    exclude: Texts,
    waive: Waivers,
) -> auditing.Options:
    """The arguments that shape an audit, wherever one is run."""
    return auditing.Options(
        policy=arguments.optional_text("--policy", policy, _policy),
        exclude=arguments.texts("--exclude", exclude),
        max_size_mb=arguments.optional_size("--max-size-mb", max_size_mb),
        waivers=arguments.waivers("--waive", waive),
        torch=None if torch is None else torch_wheels.read(arguments.path("--torch", torch)),
    )


def _policy(given: str) -> str:
    from wheelbuilder.pins import values  # slow to import, and most audits name no policy

    return values.policy(given)
