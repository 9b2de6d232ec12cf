"""Keep one branch and one pull request for a pin set. The user's checkout is left as it is."""

import base64
import os
import re
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path

from wheelbuilder.base import text
from wheelbuilder.base.errors import BadInput, CheckFailed
from wheelbuilder.base.git import Git
from wheelbuilder.bump import summary
from wheelbuilder.bump.github import GitHub, Json
from wheelbuilder.pins.edit import PinFile

BOT = "bot@wheelbuilder.invalid"
"""The address by which the bot tells its own commits from a person's."""

_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "wheelbuilder"), ("EMAIL", BOT))
}
_DELETE = ""  # pushing nothing to a branch deletes it
# An https or ssh URL, or git's short form `user@host:owner/name`.
_REMOTE = re.compile(
    r"(?:\w+://)?(?:[^@/]+@)?(?P<host>[\w.-]+)(?::\d+)?"
    r"[:/](?P<repository>[\w.-]+/[\w.-]+?)(?:\.git)?/?"
)


class PullAction(StrEnum):
    """What was done to a pin set's pull request."""

    OPENED = "opened"
    UPDATED = "updated"
    CLOSED = "closed"
    UNCHANGED = "unchanged"


@dataclass(frozen=True)
class Proposal:
    """The bot's branch for one pin file, against the tip of `base` on `origin`."""

    git: Git
    github: GitHub
    path: Path
    base: str
    base_commit: str

    @classmethod
    def of(cls, path: Path, base: str | None) -> "Proposal":
        """Find the repository that a pin file is in, and fetch its base branch."""
        top = Git(path.resolve().parent).attempt("rev-parse", "--show-toplevel")
        top.require(f"find the git repository of {path}", "Use --pr in a checkout.", BadInput)
        git = Git(Path(top.text), _IDENTITY)
        origin = git.attempt("config", "remote.origin.url")
        origin.require("find the remote named origin", "Add it with `git remote add`.", BadInput)
        github = _github(origin.text)
        git = replace(git, settings=_push_credentials(git, origin.text, github))
        base = base or _default_branch(git)
        commit = _fetch(git, base)
        if not commit:
            raise BadInput(f"origin has no branch {base}", "Name the right one with --base.")
        return cls(git, github, path.resolve(), base, commit)

    @property
    def branch(self) -> str:
        """The branch's name."""
        return f"wheelbuilder/{summary.slug(self.path.stem)}"

    @property
    def file(self) -> PinFile:
        """The pin file as the base branch has it."""
        content = self._content(self.base_commit, self.path)
        if content is None:
            raise BadInput(
                f"{self.path.name} is not on origin's {self.base}", "Commit and push it."
            )
        return PinFile(self.path, content)

    def propose(
        self, changes: Mapping[Path, bytes], title: str, body: str
    ) -> tuple[PullAction, Json | None]:
        """Open, update or close the pull request; return which was done, and the pull request."""
        head = _fetch(self.git, self.branch)
        pull = self.github.find(self.branch)
        if not changes and pull is None:
            return PullAction.UNCHANGED, None
        if head:
            self._refuse_if_edited(head)

        if pull and not changes:  # the base branch has caught up by other means
            pull = self.github.update(pull["number"], state="closed")
            if head:
                self._push(_DELETE, head)
            return PullAction.CLOSED, pull

        # A needless push would start the pull request's checks again.
        is_pushed = head is not None and self._has(head, changes)
        if not is_pushed:
            self._push(self._commit(changes, title), head)
        if pull is None:
            return PullAction.OPENED, self.github.open(self.branch, self.base, title, body)
        old_body = pull.get("body") or ""  # GitHub gives null for an empty one
        if pull.get("title") != title or old_body.strip() != body.strip():
            return PullAction.UPDATED, self.github.update(pull["number"], title=title, body=body)
        action = PullAction.UNCHANGED if is_pushed else PullAction.UPDATED
        return action, pull

    def _has(self, commit: str, changes: Mapping[Path, bytes]) -> bool:
        return all(self._content(commit, path) == content for path, content in changes.items())

    def _refuse_if_edited(self, head: str) -> None:
        """Raise CheckFailed if replacing the branch would lose a person's work."""
        span = f"{self.base_commit}..{head}"
        log = self.git.run("log", "--no-show-signature", "--format=%h %ae %ce", span).text
        theirs = []
        for line in log.splitlines():
            commit, *author_and_committer = line.split()
            # An amended commit keeps the bot as its author.
            if author_and_committer != [BOT, BOT]:
                theirs.append(commit)
        if theirs:
            raise CheckFailed(
                f"{self.branch} has a person's commits ({text.some(theirs)}) and was left alone",
                "Merge or close its pull request and delete the branch; the bot starts afresh.",
            )

    def _commit(self, changes: Mapping[Path, bytes], title: str) -> str:
        """One commit on top of the base. An index of its own keeps the user's untouched."""
        with tempfile.TemporaryDirectory() as scratch:
            git = replace(self.git, env={**self.git.env, "GIT_INDEX_FILE": f"{scratch}/index"})
            git.run("read-tree", self.base_commit)
            for path, content in changes.items():
                blob = git.run("hash-object", "-w", "--stdin", stdin=content).text
                git.run(
                    "update-index", "--add", "--cacheinfo", "100644", blob, self._relative(path)
                )
            tree = git.run("write-tree").text
        return self.git.run(
            "commit-tree", "--no-gpg-sign", "-p", self.base_commit, "-m", title, tree
        ).text

    def _push(self, commit: str, seen: str | None) -> None:
        """The lease fails the push if anybody has pushed since the branch was looked at."""
        ref = f"refs/heads/{self.branch}"
        self.git.run(
            "push",
            "--no-verify",
            f"--force-with-lease={ref}:{seen or ''}",
            "origin",
            f"{commit}:{ref}",
        )

    def _content(self, commit: str, path: Path) -> bytes | None:
        blob = self.git.ask("rev-parse", "-q", "--verify", f"{commit}:{self._relative(path)}")
        return self.git.run("cat-file", "blob", blob).stdout if blob else None

    def _relative(self, path: Path) -> str:
        return os.path.relpath(path.resolve(), self.git.folder)


def _github(origin: str) -> GitHub:
    token = (os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()
    # requests would quote a header that it refuses, token and all.
    if not re.fullmatch(r"[!-~]+", token):
        raise BadInput("--pr needs a token", "Set GITHUB_TOKEN.")
    repository = os.environ.get("GITHUB_REPOSITORY")
    api = os.environ.get("GITHUB_API_URL")
    remote = _REMOTE.fullmatch(origin)
    if remote:
        repository = repository or remote["repository"]
        api = api or _api_of(remote["host"])
    if not (api and repository and re.fullmatch(r"[\w.-]+/[\w.-]+", repository)):
        raise BadInput(
            f"cannot tell which GitHub repository {origin} is",
            "Set GITHUB_REPOSITORY to OWNER/NAME, and GITHUB_API_URL.",
        )
    return GitHub(api.rstrip("/"), repository, token)


def _api_of(host: str) -> str:
    if host == "github.com":
        return "https://api.github.com"
    return f"https://{host}/api/v3"  # GitHub Enterprise Server


def _push_credentials(git: Git, origin: str, github: GitHub) -> dict[str, str]:
    """Let git use the token too, but only with the API's own server and if it has no other."""
    server = github.api.removesuffix("/api/v3").replace("://api.", "://")
    # actions/checkout leaves such a header, and GitHub refuses a request that has two.
    configured = git.attempt("config", "--get-urlmatch", "http.extraheader", server).ok
    if configured or not origin.startswith(f"{server}/"):
        return {}
    secret = base64.b64encode(f"x-access-token:{github.token}".encode()).decode()
    return {f"http.{server}/.extraheader": f"Authorization: basic {secret}"}


def _default_branch(git: Git) -> str:
    match = re.match(
        r"ref: refs/heads/(\S+)", git.run("ls-remote", "--symref", "origin", "HEAD").text
    )
    return match[1] if match else "main"


def _fetch(git: Git, branch: str) -> str | None:
    """The newest commit of a branch on origin, or None if there is no such branch."""
    if not git.run("ls-remote", "origin", f"refs/heads/{branch}").text:
        return None
    options = ["--quiet"]
    # In a shallow clone, the base's own history would look like commits on the bot's branch.
    if git.run("rev-parse", "--is-shallow-repository").text == "true":
        options.append("--unshallow")
    git.run("fetch", *options, "origin", f"refs/heads/{branch}")
    return git.run("rev-parse", "FETCH_HEAD").text
