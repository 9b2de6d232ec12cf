"""Run git, unaffected by the repository or the hook that wheelbuilder was started from."""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from wheelbuilder.base import machine_faults, process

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
_REMEDY = "Check the repository's address, your access to it and the network."
_COMPLAINT = re.compile(rb"^(error|fatal):", re.MULTILINE)


@dataclass(frozen=True)
class Git:
    """git in one folder. The user's credentials, proxy and `insteadOf` settings apply.

    `settings` reach git through its environment, so they may hold a token.
    """

    folder: Path
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    settings: Mapping[str, str] = field(default_factory=dict, repr=False)

    def attempt(self, *args: str | Path, stdin: bytes = b"") -> process.Finished:
        """Run a git command whose failure the caller reads. One that was cut short raises."""
        # In a partial clone, any command may turn to the remote.
        result = process.run(
            ["git", "-C", self.folder, *args],
            env=self._environment(),
            stdin=stdin,
            waits_for=self._describe(args),
        )
        was_killed = result.code < 0
        if was_killed or machine_faults.named_in(result.stderr.decode(errors="replace")):
            self._require(result, args)
        return result

    def run(self, *args: str | Path, stdin: bytes = b"") -> process.Finished:
        """Run a git command that must succeed. Raises CouldNotRun with git's own words."""
        return self._require(self.attempt(*args, stdin=stdin), args)

    def ask(self, *args: str | Path, also_no: re.Pattern[str] | None = None) -> str | None:
        """What a git command that exits with 1 for "no" prints, or None for no.

        git may also exit with 1 when it cannot read an object. So a failure with a complaint
        raises CouldNotRun, unless the complaint matches `also_no`.
        """
        result = self.attempt(*args)
        plain_no = result.code == 1 and not _COMPLAINT.search(result.stderr)
        worded_no = not result.ok and also_no and also_no.search(result.tail)
        if plain_no or worded_no:
            return None
        return self._require(result, args).text

    def head(self) -> str | None:
        """The commit that is checked out; None unless this very folder is a checkout with one."""
        if not (self.folder / ".git").exists():  # or git would answer for a repository around it
            return None
        head = self.attempt("rev-parse", "--verify", "HEAD")
        return head.text if head.ok else None

    def _require(self, result: process.Finished, args: process.Argv) -> process.Finished:
        return result.require(f"run git {_command(args)} in {self.folder}", _REMEDY)

    def _describe(self, args: process.Argv) -> str:
        remote = self.settings.get("remote.origin.url")
        return f"git {_command(args)} " + (f"of {remote}" if remote else f"in {self.folder}")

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


def blob_hash(content: bytes) -> str:
    """The name that git gives this content. A blobless clone knows it without a download."""
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


def _command(args: process.Argv) -> str:
    return next(word for word in map(str, args) if not word.startswith("-"))
