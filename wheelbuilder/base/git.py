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
_SETTINGS = {"core.autocrlf": "false", "gc.auto": "0", "maintenance.auto": "false"}


@dataclass(frozen=True)
class Git:
    """git in one folder. The user's credentials, proxy and `insteadOf` settings apply.

    `settings` reach git through its environment, so they may hold a token.
    """

    folder: Path
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    settings: Mapping[str, str] = field(default_factory=dict, repr=False)

    def attempt(self, *args: str | Path, stdin: bytes = b"") -> process.Finished:
        """Run a git command whose failure is an answer."""
        inherited = {name: value for name, value in os.environ.items() if name not in _LOCAL}
        env = {**inherited, "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C", **self.env}
        first = int(env.get("GIT_CONFIG_COUNT") or 0)
        for index, (key, value) in enumerate({**_SETTINGS, **self.settings}.items(), first):
            env |= {f"GIT_CONFIG_KEY_{index}": key, f"GIT_CONFIG_VALUE_{index}": value}
            env["GIT_CONFIG_COUNT"] = str(index + 1)
        return process.run(["git", "-C", self.folder, *args], env=env, stdin=stdin)

    def run(self, *args: str | Path, stdin: bytes = b"") -> process.Finished:
        """Run a git command that must succeed. Raises CouldNotRun with git's own words."""
        command = next(word for word in map(str, args) if not word.startswith("-"))
        return self.attempt(*args, stdin=stdin).require(
            f"run git {command} in {self.folder}",
            "Check the repository's address, your access to it and the network.",
        )
