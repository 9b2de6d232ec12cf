"""The few pull request calls of GitHub's REST API, with its rules for paging and retrying."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import requests

from wheelbuilder.base import console, web
from wheelbuilder.base.errors import BadInput, CouldNotRun

ATTEMPTS = 5
MAX_WAIT_SECONDS = 900
MAX_PAGES = 100
Json = dict[str, Any]


class _Unanswered(CouldNotRun):
    """A 5xx or no reply: the request may have taken effect or not."""


class _Exists(BadInput):
    """There is a pull request for that branch already."""


@dataclass(frozen=True)
class GitHub:
    """One repository, `owner/name`, at github.com's API or an Enterprise server's."""

    api: str
    repository: str
    token: str = field(repr=False)

    def find(self, branch: str) -> Json | None:
        """The open pull request from a branch of this repository; a fork's does not count."""
        owner = self.repository.partition("/")[0]
        for pull in self._pages({"state": "open", "head": f"{owner}:{branch}", "per_page": "100"}):
            head = pull.get("head") or {}
            source = (head.get("repo") or {}).get("full_name", self.repository)
            if head.get("ref") == branch and source.lower() == self.repository.lower():
                return pull
        return None

    def open(self, branch: str, base: str, title: str, body: str) -> Json:
        """Open a pull request. After a lost reply, look for it before asking again."""
        fields = {"head": branch, "base": base, "title": title, "body": body}
        attempt = 1
        while True:
            try:
                return dict(_json(self._send("POST", self._pulls, json=fields)))
            except (_Unanswered, _Exists) as error:
                if pull := self.find(branch):
                    return pull
                _back_off(error, attempt := attempt + 1)

    def update(self, number: int, **fields: str) -> Json:
        """Change a pull request's title, body or state."""
        return dict(_json(self._repeatable("PATCH", f"{self._pulls}/{number}", json=fields)))

    @property
    def _pulls(self) -> str:
        return f"{self.api}/repos/{self.repository}/pulls"

    def _pages(self, query: dict[str, str]) -> Iterator[Json]:
        reply = self._repeatable("GET", self._pulls, params=query)
        for _ in range(MAX_PAGES):
            yield from _json(reply)
            if not (following := reply.links.get("next", {}).get("url")):
                return
            if not following.startswith(f"{self.api}/"):  # the token goes nowhere else
                raise CouldNotRun(f"the next page is not at {self.api}", "Check GITHUB_API_URL.")
            reply = self._repeatable("GET", following)
        raise CouldNotRun(f"GitHub listed over {MAX_PAGES} pages", "Check GITHUB_API_URL.")

    def _repeatable(self, method: str, url: str, **options: Any) -> requests.Response:
        attempt = 1
        while True:
            try:
                return self._send(method, url, **options)
            except _Unanswered as error:
                _back_off(error, attempt := attempt + 1)

    def _send(self, method: str, url: str, **options: Any) -> requests.Response:
        """One request, waiting out rate limits: a request that they refuse has had no effect."""
        for attempt in range(ATTEMPTS):
            try:
                with web.session() as client:
                    reply = client.request(
                        method, url, auth=self._sign, timeout=web.TIMEOUT, **options
                    )
            except requests.RequestException as error:
                raise _Unanswered(
                    f"GitHub did not answer: {web.describe(error)}", "Try again."
                ) from error
            if (wait := _rate_limit_wait(reply, attempt)) is None:
                return self._accepted(reply)
            if wait > MAX_WAIT_SECONDS or attempt == ATTEMPTS - 1:
                break
            console.say(f"    GitHub's rate limit: waiting {wait:.0f} s")
            time.sleep(wait)
        raise CouldNotRun("GitHub's rate limit is used up", f"Try again in {wait:.0f} s.")

    def _sign(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        # Given as `auth`, the token is not overridden by a netrc file.
        request.headers["Authorization"] = f"Bearer {self.token}"
        request.headers["Accept"] = "application/vnd.github+json"
        request.headers["X-GitHub-Api-Version"] = "2022-11-28"
        return request

    def _accepted(self, reply: requests.Response) -> requests.Response:
        if reply.ok:
            return reply
        cause = (
            f"GitHub answered {reply.status_code}: {reply.text.replace(self.token, '***')[:300]}"
        )
        if reply.status_code >= 500:
            raise _Unanswered(cause, "Try again later.")
        raise (
            _Exists if reply.status_code == 422 and "already exists" in reply.text else BadInput
        )(cause, f"Check that GITHUB_TOKEN may write pull requests in {self.repository}.")


def _rate_limit_wait(reply: requests.Response, attempt: int) -> float | None:
    """Seconds to wait if a primary or secondary rate limit refused the request."""
    if reply.status_code not in (403, 429):
        return None
    after, reset = (reply.headers.get(name, "") for name in ("retry-after", "x-ratelimit-reset"))
    if after.isdecimal():
        return float(after)
    if reply.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(0, int(reset) - time.time()) + 1
    limited = reply.status_code == 429 or "rate limit" in reply.text.lower()
    return 60.0 * 2**attempt if limited else None


def _back_off(error: _Unanswered | _Exists, next_attempt: int) -> None:
    if next_attempt > ATTEMPTS:
        raise CouldNotRun(error.cause, error.remedy) from error
    console.say(f"    {error}; trying again")
    time.sleep(2 ** (next_attempt - 2))


def _json(reply: requests.Response) -> Any:
    try:
        return reply.json()
    except ValueError as error:
        raise CouldNotRun(
            "GitHub's reply is not JSON", "Check GITHUB_API_URL and any proxy."
        ) from error
