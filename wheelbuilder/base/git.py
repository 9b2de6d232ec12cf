"""Run git, unaffected by the repository or the hook that wheelbuilder was started from."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from wheelbuilder.base import process

# git sets these for its hooks. Inherited, they would aim our commands at the user's repository.
_REPOSITORY_VARIABLES = (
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
        return process.run(["git", "-C", self.folder, *args], env=self._environment(), stdin=stdin)

    def run(self, *args: str | Path, stdin: bytes = b"") -> process.Finished:
        """Run a git command that must succeed. Raises CouldNotRun with git's own words."""
        command = next(word for word in map(str, args) if not word.startswith("-"))
        return self.attempt(*args, stdin=stdin).require(
            f"run git {command} in {self.folder}",
            "Check the repository's address, your access to it and the network.",
        )

    def _environment(self) -> dict[str, str]:
        env = {
            name: value for name, value in os.environ.items() if name not in _REPOSITORY_VARIABLES
        }
        env["GIT_TERMINAL_PROMPT"] = "0"  # nobody is there to type a password
        env["LC_ALL"] = "C"  # callers read git's messages
        env.update(self.env)
        # The user may pass settings in the same way, so ours are numbered after theirs.
        count = int(env.get("GIT_CONFIG_COUNT") or 0)
        for key, value in {**_SETTINGS, **self.settings}.items():
            env[f"GIT_CONFIG_KEY_{count}"] = key
            env[f"GIT_CONFIG_VALUE_{count}"] = value
            count += 1
        env["GIT_CONFIG_COUNT"] = str(count)
        return env
