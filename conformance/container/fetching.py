"""One request for a remote file's bytes."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

TIMEOUT = 30.0

_RETRIES = 4
_LONGEST_WAIT = 20
_CHUNK_BYTES = 1 << 20
_REFUSALS = {
    401: "the server wants credentials",
    403: "access is denied",
    404: "there is no such file",
    429: "the server is limiting requests; try again later",
}


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]
    # It ends early if the connection drops.
    body: Iterator[bytes]
    # What the status means, should it not be the one that was hoped for.
    refusal: str


class NoReply(Exception):
    """The message says why. It holds no address, since an address may be signed."""


def refusal_of(status: int) -> str:
    return f"HTTP {status}: {_REFUSALS.get(status, 'the server does not give the file and its size')}"


def unreachable(error: Exception) -> NoReply:
    return NoReply(f"the server cannot be reached ({type(error).__name__})")


class PlainClient:
    """For any server but the Hub. The Hub's client would heed HF_HUB_OFFLINE here, ignore .netrc and log addresses."""

    def __init__(self) -> None:
        import requests
        from urllib3.util import Retry

        retry = Retry(
            _RETRIES,
            backoff_factor=0.2,
            status_forcelist=(429, 500, 502, 503, 504),
            raise_on_status=False,
            retry_after_max=_LONGEST_WAIT,
        )
        self._session = requests.Session()
        for scheme in ("http://", "https://"):
            self._session.mount(scheme, requests.adapters.HTTPAdapter(max_retries=retry))

    def close(self) -> None:
        self._session.close()

    @contextmanager
    def get(self, url: str, headers: Mapping[str, str]) -> Iterator[Reply]:
        import requests
        from urllib3.exceptions import HTTPError

        def body() -> Iterator[bytes]:
            with suppress(HTTPError, OSError):
                # Unlike `read`, this loses nothing that came before a reset.
                while chunk := response.raw.read1(_CHUNK_BYTES):
                    yield chunk

        try:
            response = self._session.get(url, headers=headers, stream=True, timeout=TIMEOUT)
        except (requests.RequestException, HTTPError) as error:
            raise unreachable(error) from None
        with response:
            yield Reply(response.status_code, response.headers, body(), refusal_of(response.status_code))
