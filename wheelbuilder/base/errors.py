"""Failures that name a cause and a remedy, and map to the exit codes."""

from typing import ClassVar

from wheelbuilder.base import text

# The exit codes of every command.
PASSED = 0
FAILED = 1
BAD_INPUT = 2
COULD_NOT_RUN = 3


class WheelbuilderError(Exception):
    """A failure for a person to read. `output` is what a tool printed, if one was involved."""

    exit_code: ClassVar[int]

    def __init__(self, cause: str, remedy: str, output: str = "") -> None:
        # An error is printed, stored in reports and handed to callers, so it never holds a secret.
        self.cause = text.redact(cause)
        self.remedy = text.redact(remedy)
        self.output = text.redact(output)
        super().__init__(self.cause, self.remedy, self.output)

    def __str__(self) -> str:
        return self.cause


class CheckFailed(WheelbuilderError):
    """The work ran and its subject is wrong. A retry gives the same answer."""

    exit_code = FAILED


class BadInput(WheelbuilderError):
    """Bad usage, or input that cannot be read."""

    exit_code = BAD_INPUT


class CouldNotRun(WheelbuilderError):
    """A tool, the network, a GPU or memory is missing. Worth a retry."""

    exit_code = COULD_NOT_RUN


class NotThere(CouldNotRun):
    """A source answered that it has no such file; another source may have it.

    `file` is the file's name when `download.fetch` raises it, and otherwise empty.
    """

    def __init__(self, cause: str, remedy: str, output: str = "", *, file: str = "") -> None:
        super().__init__(cause, remedy, output)
        self.file = file


class Refused(CouldNotRun):
    """A source denied access. That does not say whether it has the file, and asking again won't."""


def for_http_status(status: int) -> type[CouldNotRun]:
    """The kind of error that a failed request is. Only 404 and 410 show that a file is absent."""
    if status in (404, 410):
        return NotThere
    if status in (401, 403, 407):  # 407 is a proxy's 401
        return Refused
    return CouldNotRun
