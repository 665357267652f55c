"""Read a file over HTTP, fetching little more than what is asked for."""

from __future__ import annotations

import errno
import io
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from .fetching import NoReply, PlainClient
from .hub import hub_get, is_on_hub
from .spliced import SplicedFile

# How often in a row a body may end early without having given a new byte.
_FRUITLESS_RETRIES = 4
_FIRST_RANGE = 1 << 16
_CONTENT_RANGE = re.compile(r"bytes (?:(?P<first>\d+)-(?P<last>\d+)|\*)/(?P<size>\d+)")


@dataclass(frozen=True)
class RemoteFile:
    """The part of `Path` that readers use. `shown` is the address without credentials or query."""

    url: str = field(repr=False)
    shown: str
    # What the server first said of the file, so that a later change is noticed.
    _identity: dict[str, object] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def from_url(cls, url: str) -> RemoteFile:
        parts = urlsplit(url)
        return cls(url, f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}")

    def __str__(self) -> str:
        return self.shown

    @property
    def name(self) -> str:
        return unquote(urlsplit(self.url).path.rpartition("/")[2])

    def with_name(self, name: str) -> RemoteFile:
        if name == self.name:
            return self
        parts = urlsplit(self.url)
        url = parts._replace(path=f"{parts.path.rpartition('/')[0]}/{quote(name)}").geturl()
        return RemoteFile(url, f"{self.shown.rpartition('/')[0]}/{name}")

    def exists(self) -> bool:
        try:
            self.open("rb").close()
        except FileNotFoundError:
            return False
        return True

    def open(self, mode: str) -> Any:
        return _Stream(self)

    def error(self, message: str, code: int = errno.EIO) -> OSError:
        return OSError(code, message, self.shown)

    def confirm(self, **facts: object) -> None:
        for name, value in facts.items():
            if self._identity.setdefault(name, value) != value:
                raise self.error("the file changed on the server while it was being read")


Location = Path | RemoteFile | SplicedFile


def _version(headers: Mapping[str, str]) -> tuple[str | None, ...]:
    """A strong ETag stands for the bytes, and mirrors that agree on it may differ in date. A weak one does not."""
    tag = headers.get("ETag")
    return (tag,) if tag and not tag.startswith("W/") else (tag, headers.get("Last-Modified"))


class _Stream(io.RawIOBase):
    """Ranges grow as reading goes on. A server without ranges sends one long body, which is read forward."""

    def __init__(self, file: RemoteFile) -> None:
        self._file = file
        self._client, self._reply = ExitStack(), ExitStack()
        self._get = hub_get if is_on_hub(file.url) else self._client.enter_context(closing(PlainClient())).get
        self._body: Iterator[bytes] = iter(())
        # The latest piece of the body, and the offsets in the file at which it and the body end.
        self._chunk = b""
        self._chunk_end = self._body_end = 0
        self._position = self._consumed = self._size = 0
        self._has_ranges = True
        try:
            self._request(_FIRST_RANGE)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._reply.close()
        self._client.close()
        super().close()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        end = self._size if size < 0 else min(self._position + size, self._size)
        parts, failures = [], 0
        while self._position < end:
            start = self._position - (self._chunk_end - len(self._chunk))
            if 0 <= start < len(self._chunk):
                part = self._chunk[start : start + end - self._position]
                parts.append(part)
                self._position += len(part)
                self._consumed += len(part)
                failures = 0
                continue
            self._receive(end - self._position)
            failures += not self._chunk
            if failures > _FRUITLESS_RETRIES:
                raise self._file.error("the connection keeps dropping")
        return b"".join(parts)

    def _receive(self, wanted: int) -> None:
        """Takes the next chunk on the way to the position. It is empty if the connection has dropped."""
        is_on_the_way = self._chunk_end <= self._position < self._body_end
        if not is_on_the_way or (self._has_ranges and self._chunk_end < self._position):
            self._request(max(wanted, self._consumed // 4, _FIRST_RANGE))
        self._chunk = next(self._body, b"")[: self._body_end - self._chunk_end]
        self._chunk_end += len(self._chunk)
        if not self._chunk:
            self._body_end = self._chunk_end
        elif self._chunk_end == self._body_end:
            # Only a body that was read to its end leaves the connection open for the next request.
            next(self._body, None)

    def _request(self, length: int) -> None:
        self._reply.close()
        self._chunk, self._chunk_end, self._body_end = b"", 0, 0
        file, first = self._file, self._position
        headers = {"Range": f"bytes={first}-{first + length - 1}", "Accept-Encoding": "identity"}
        try:
            reply = self._reply.enter_context(self._get(file.url, headers))
        except NoReply as error:
            raise file.error(str(error)) from None
        span = _CONTENT_RANGE.fullmatch(reply.headers.get("Content-Range", ""))
        if reply.status in (206, 416) and span and int(span["first"] or first) == first:
            size, start, end = int(span["size"]), first, max(int(span["last"] or -1) + 1, first)
        elif reply.status == 200 and reply.headers.get("Content-Length", "").isdecimal():
            size = end = int(reply.headers["Content-Length"])
            start, self._has_ranges = 0, False
        else:
            raise file.error(reply.refusal, errno.ENOENT if reply.status == 404 else errno.EIO)
        file.confirm(size=size, version=_version(reply.headers))
        self._size, self._body, self._chunk_end, self._body_end = size, reply.body, start, end
