"""A static index in an S3-compatible bucket, through conditional writes."""

import base64
import hashlib
import mimetypes
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, ParamValidationError

from wheelbuilder.base.errors import BadInput, CouldNotRun

_TAKEN, _RACED, _ABSENT = "PreconditionFailed", "ConditionalRequestConflict", ("NoSuchKey", "404")
_PAGE = "index.html"


@dataclass(frozen=True)
class Bucket:
    """See `Store`. Credentials, region and endpoint come from boto3's usual settings."""

    client: Any
    name: str
    prefix: str

    @classmethod
    def at(cls, url: str) -> "Bucket":
        """The store at `s3://BUCKET/PREFIX`."""
        name, _, prefix = url.removeprefix("s3://").partition("/")
        with _errors(name):
            client = boto3.client("s3", config=Config(retries={"mode": "standard"}))
        return cls(client, name, f"{prefix.strip('/')}/".lstrip("/"))

    def read(self, key: str) -> bytes | None:
        """See `Readable`."""
        found = self.snapshot(key)
        return found[0] if found else None

    def digest(self, key: str) -> tuple[str, int] | None:
        """See `Readable`."""
        if (found := self._call("get_object", key, _ABSENT)) is None:
            return None
        hasher = hashlib.sha256()
        with _errors(self.name):
            for chunk in found["Body"].iter_chunks(1 << 20):
                hasher.update(chunk)
        return hasher.hexdigest(), found["ContentLength"]

    def snapshot(self, key: str) -> tuple[bytes, str] | None:
        """See `Store`."""
        found = self._call("get_object", key, _ABSENT)
        with _errors(self.name):
            return (found["Body"].read(), found["ETag"]) if found else None

    def swap(self, key: str, content: bytes, tag: str | None) -> bool:
        """See `Store`."""
        condition = {"IfMatch": tag} if tag else {"IfNoneMatch": "*"}
        headers = {"ContentType": _media_type(key), "CacheControl": "no-cache"}
        lost = (_TAKEN, _RACED, *_ABSENT)
        return self._call("put_object", key, lost, Body=content, **headers, **condition) is not None

    def create(self, key: str, source: Path, sha256: str) -> str:
        """See `Store`."""
        checksum = base64.b64encode(bytes.fromhex(sha256)).decode()
        fields = {"ChecksumSHA256": checksum, "Metadata": {"sha256": sha256}, "IfNoneMatch": "*"}
        for attempt in range(8):
            if head := self._call("head_object", key, _ABSENT):
                return str(head["Metadata"].get("sha256") or (self.digest(key) or [""])[0])
            with source.open("rb") as body:
                if self._call(
                    "put_object",
                    key,
                    (_TAKEN, _RACED),
                    Body=body,
                    ContentType=_media_type(key),
                    **fields,
                ):
                    return sha256
            time.sleep(0.1 * 2**attempt)
        raise CouldNotRun(f"another upload of {key} is under way", "Try again.")

    def download(self, key: str, destination: Path) -> Path:
        """See `Store`."""
        found = self._call("get_object", key, ())
        with _errors(self.name), destination.open("wb") as out:
            out.writelines(found["Body"].iter_chunks(1 << 20))
        os.utime(destination, (time.time(), found["LastModified"].timestamp()))
        return destination

    def keys(self, folder: str) -> list[str]:
        """See `Store`."""
        below = self.prefix + f"{folder}/".lstrip("/")
        with _errors(self.name):
            pages = self.client.get_paginator("list_objects_v2").paginate(
                Bucket=self.name, Prefix=below
            )
            found = [item["Key"] for page in pages for item in page.get("Contents", [])]
        return [key.removeprefix(self.prefix) for key in found if not key.endswith("/")]

    def delete(self, key: str) -> None:
        """See `Store`."""
        self._call("delete_object", key, _ABSENT)

    def page_keys(self, folder: str) -> tuple[str, ...]:
        """See `Store`. S3's own endpoint has no index documents, so `folder/` is a key too."""
        return f"{folder}/{_PAGE}", f"{folder}/"

    def _call(self, method: str, key: str, harmless: tuple[str, ...], **fields: Any) -> Any:
        with _errors(self.name):
            try:
                return getattr(self.client, method)(
                    Bucket=self.name, Key=self.prefix + key, **fields
                )
            except ClientError as error:
                if error.response["Error"].get("Code") in harmless:
                    return None
                raise


def _media_type(key: str) -> str:
    if key.endswith(("/", ".html")):
        return "text/html; charset=utf-8"
    if key.endswith("/index.json"):
        return "application/vnd.pypi.simple.v1+json"
    return mimetypes.types_map.get(Path(key).suffix, "application/octet-stream")


@contextmanager
def _errors(bucket: str) -> Iterator[None]:
    try:
        yield
    except ClientError as error:
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
        if status == 501:
            raise BadInput(
                f"s3://{bucket}: {error}", "Use a store that has conditional writes."
            ) from error
        kind = CouldNotRun if status >= 500 or status in (408, 429) else BadInput
        raise kind(
            f"s3://{bucket}: {error}", "Check the bucket's name and your rights to it."
        ) from error
    except (ParamValidationError, NoCredentialsError, ValueError) as error:
        raise BadInput(
            f"s3://{bucket}: {error}", "Check the address and the AWS settings."
        ) from error
    except BotoCoreError as error:
        raise CouldNotRun(
            f"s3://{bucket}: {error}", "Check the network and the AWS settings."
        ) from error
