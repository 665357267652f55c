"""Read a file over HTTP, fetching little more than what is asked for."""

from __future__ import annotations

import errno
import io
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote, urlsplit

if TYPE_CHECKING:
    import requests

_TIMEOUT = 30.0
_RETRIES = 4
_LONGEST_WAIT = 20.0
_FIRST_RANGE = 1 << 16
_CONTENT_RANGE = re.compile(r"bytes (?:(\d+)-\d+|\*)/(\d+)")
_REFUSALS = {
    401: "the server wants credentials; for a gated or private Hugging Face model, set HF_TOKEN",
    403: "access is denied; for a gated Hugging Face model, accept its terms and set HF_TOKEN",
    404: "there is no such file",
    429: "the server is limiting requests; try again later",
}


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


Location = Path | RemoteFile


def _session() -> requests.Session:
    import requests
    from urllib3.util import Retry

    class BoundedRetry(Retry):
        def parse_retry_after(self, retry_after: str) -> float:
            return min(super().parse_retry_after(retry_after), _LONGEST_WAIT)

    retry = BoundedRetry(
        _RETRIES, backoff_factor=0.2, status_forcelist=(429, 500, 502, 503, 504), raise_on_status=False
    )
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))
    return session


def _authorization(url: str) -> dict[str, str]:
    """The user's token, for the Hub alone. `requests` drops it on a redirect to another host."""
    from huggingface_hub import constants, get_token

    token = get_token() if urlsplit(url)[:2] == urlsplit(constants.ENDPOINT)[:2] else None
    return {"Authorization": f"Bearer {token}"} if token else {}


class _Stream(io.RawIOBase):
    """Ranges grow as reading goes on. A server without ranges sends one long body, which is read forward."""

    def __init__(self, file: RemoteFile) -> None:
        self._file = file
        self._http = _session()
        self._response: requests.Response | None = None
        self._position = self._body_at = self._body_end = self._consumed = self._size = 0
        self._has_ranges = True
        try:
            self._request(_FIRST_RANGE)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._drop_response()
        self._http.close()
        super().close()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        return self._position

    def read(self, size: int = -1) -> bytes:
        from urllib3.exceptions import HTTPError

        end = self._size if size < 0 else min(self._position + size, self._size)
        parts, failures = [], 0
        while self._position < end:
            is_behind = self._body_at < self._position and self._has_ranges
            if self._response is None or is_behind or not self._body_at <= self._position < self._body_end:
                self._request(max(end - self._position, self._consumed // 4, _FIRST_RANGE))
            assert self._response is not None
            skip = self._position - self._body_at
            try:
                data = self._response.raw.read(min(skip, 1 << 20) or min(end, self._body_end) - self._position)
            except (HTTPError, OSError):
                data = b""
            if not data:
                self._drop_response()
                if (failures := failures + 1) > _RETRIES:
                    raise self._file.error("the connection keeps dropping")
            self._body_at += len(data)
            if not skip:
                parts.append(data)
                self._position += len(data)
                self._consumed += len(data)
        return b"".join(parts)

    def _drop_response(self) -> None:
        if self._response is not None:
            self._response.close()
            self._response = None

    def _request(self, length: int) -> None:
        import requests

        self._drop_response()
        file, first = self._file, self._position
        headers = {"Range": f"bytes={first}-{first + length - 1}", "Accept-Encoding": "identity"}
        try:
            response = self._http.get(
                file.url, headers=headers | _authorization(file.url), stream=True, timeout=_TIMEOUT
            )
        except requests.RequestException as error:
            # The exception's own text may hold a signed address.
            raise file.error(f"the server cannot be reached ({type(error).__name__})") from None
        self._response, status = response, response.status_code
        span = _CONTENT_RANGE.fullmatch(response.headers.get("Content-Range", ""))
        if status in (206, 416) and span and int(span[1] or first) == first:
            self._size = int(span[2])
            self._body_at, self._body_end = first, min(first + length, self._size)
        elif status == 200 and response.headers.get("Content-Length", "").isdigit():
            self._size, self._has_ranges = int(response.headers["Content-Length"]), False
            self._body_at, self._body_end = 0, self._size
        else:
            reason = _REFUSALS.get(status, "the server does not give the file and its size")
            raise file.error(f"HTTP {status}: {reason}", errno.ENOENT if status == 404 else errno.EIO)
        file.confirm(size=self._size, tag=response.headers.get("ETag"))
