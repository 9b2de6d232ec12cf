"""Run git, unaffected by the repository or the hook that wheelbuilder was started from."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from wheelbuilder.base import process

_LOCAL = (
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_COMMON_DIR",
    "GIT_NAMESPACE",
)
# A checkout must have the same bytes for every user, and nothing may linger in the background.
_SETTINGS = ("core.autocrlf=false", "core.quotePath=false", "gc.auto=0", "maintenance.auto=false")


@dataclass(frozen=True)
class Git:
    """git in one folder. The user's credentials, proxy and `insteadOf` settings apply."""

    folder: Path
    env: Mapping[str, str] = field(default_factory=dict, repr=False)

    def attempt(self, *args: str | Path, stdin: bytes = b"") -> process.Result:
        """Run a git command whose failure is an answer."""
        inherited = {name: value for name, value in os.environ.items() if name not in _LOCAL}
        env = {**inherited, "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C", **self.env}
        settings = [part for setting in _SETTINGS for part in ("-c", setting)]
        return process.run(["git", "-C", self.folder, *settings, *args], env=env, stdin=stdin)

    def run(self, *args: str | Path, stdin: bytes = b"") -> process.Result:
        """Run a git command that must succeed. Raises CouldNotRun with git's own words."""
        command = next(word for word in map(str, args) if word[0] != "-" and "=" not in word)
        return self.attempt(*args, stdin=stdin).require(
            f"run git {command} in {self.folder}",
            "Check the repository's address, your access to it and the network.",
        )
