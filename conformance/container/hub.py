"""The Hugging Face Hub, through its own library: addresses, listings, and requests with its token and back-off."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from ..errors import ConformanceError
from .fetching import TIMEOUT, NoReply, Reply, refusal_of, unreachable

if TYPE_CHECKING:
    from httpx2 import Response
    from huggingface_hub import HfUri

HUB_SCHEME = "hf://"

_BY_ERROR_CODE = {
    "RepoNotFound": "there is no such repository; if it is private, set HF_TOKEN",
    "RevisionNotFound": "the repository has no such revision",
    "EntryNotFound": "the repository has no such file or folder",
    "GatedRepo": "the repository is gated; accept its terms and set HF_TOKEN",
}


def parse_address(address: str) -> HfUri:
    """The repository, revision and path that `hf://ORG/REPO[@REVISION][/PATH]` names."""
    from huggingface_hub import parse_hf_uri
    from huggingface_hub.errors import HfUriError

    try:
        uri = parse_hf_uri(address)
    except HfUriError as error:
        raise ConformanceError(f"{address} is not hf://ORG/REPO[@REVISION][/PATH]: {error.msg}") from None
    if not uri.is_repo:
        raise ConformanceError(f"{address} is a bucket; name a repository")
    return uri


def file_url(uri: HfUri, path: str) -> str:
    """`path` is from the root of the repository."""
    from huggingface_hub import hf_hub_url

    return hf_hub_url(uri.id, path, repo_type=uri.type, revision=uri.revision)


def list_files(uri: HfUri) -> list[str]:
    """The paths, from the root of the repository, of the files at any depth in a folder. Raises `NoReply`."""
    from huggingface_hub import HfApi, RepoFile

    with _explaining():
        entries = HfApi().list_repo_tree(
            uri.id, uri.path_in_repo, recursive=True, repo_type=uri.type, revision=uri.revision
        )
        try:
            return [entry.path for entry in entries if isinstance(entry, RepoFile)]
        except (ValueError, KeyError, TypeError):
            raise NoReply("the server does not list files as the Hub does; see to HF_ENDPOINT") from None


@dataclass
class Snapshot:
    """A folder of a repository, from which files are downloaded into the library's cache as they are asked for."""

    address: str
    uri: HfUri
    folder: str
    # From the folder, at any depth.
    names: list[str]
    # The file that the address names, if it names one.
    named_file: str | None
    # The first download settles this, so that a push in between cannot mix two versions.
    commit: str | None = None

    @classmethod
    def at(cls, address: str) -> Snapshot:
        uri = parse_address(address)
        folder, name = uri.path_in_repo, None
        if folder.lower().endswith(".gguf"):
            folder, _, name = folder.rpartition("/")
        try:
            paths = list_files(replace(uri, path_in_repo=folder))
        except NoReply as error:
            raise ConformanceError(f"{address}: {error}") from None
        names = [path.removeprefix(f"{folder}/") for path in paths]
        if name and name not in names:
            raise ConformanceError(f"{address}: {_BY_ERROR_CODE['EntryNotFound']}")
        return cls(address, uri, folder, names, name)

    def fetch(self, name: str) -> Path:
        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import LocalEntryNotFoundError

        path, revision = f"{self.folder}/{name}".lstrip("/"), self.commit or self.uri.revision
        try:
            with _explaining():
                local = Path(hf_hub_download(self.uri.id, path, repo_type=self.uri.type, revision=revision))
        except NoReply as error:
            raise ConformanceError(f"{self.address}: {name}: {error}") from None
        except LocalEntryNotFoundError:
            raise ConformanceError(f"{self.address}: {name}: the server does not give the file") from None
        # The cache has a folder for each commit.
        self.commit = local.parents[path.count("/")].name
        return local


def is_on_hub(url: str) -> bool:
    from huggingface_hub import constants

    return urlsplit(url.lower())[:2] == urlsplit(constants.ENDPOINT.lower())[:2]


@contextmanager
def hub_get(url: str, headers: Mapping[str, str]) -> Iterator[Reply]:
    """For a URL that `is_on_hub`. The client drops the token on a redirect to another scheme, host or port."""
    from huggingface_hub.utils import get_token_to_send, http_stream_backoff  # type: ignore[attr-defined]

    token = get_token_to_send(None)
    headers = {**headers, "Authorization": f"Bearer {token}"} if token else headers
    # The library logs the URL at each retry, so the query goes apart from it.
    bare, _, query = url.partition("?")
    with (
        _explaining(),
        http_stream_backoff("GET", bare, params=query or None, headers=headers, timeout=TIMEOUT) as response,
    ):
        yield Reply(response.status_code, response.headers, _body(response), _refusal(response))


def _body(response: Response) -> Iterator[bytes]:
    from httpx2 import TransportError

    with suppress(TransportError):
        yield from response.iter_raw()


def _refusal(response: Response) -> str:
    status = response.status_code
    if cause := _BY_ERROR_CODE.get(response.headers.get("X-Error-Code", "")):
        return f"HTTP {status}: {cause}"
    advice = "; for a gated or private model, set HF_TOKEN" if status in (401, 403) else ""
    return refusal_of(status) + advice


@contextmanager
def _explaining() -> Iterator[None]:
    """The library's own messages may hold the signed address that the Hub redirected to."""
    from httpx2 import HTTPError, InvalidURL
    from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled

    try:
        yield
    except OfflineModeIsEnabled:
        raise NoReply("HF_HUB_OFFLINE is set; unset it, or name a local copy") from None
    except HfHubHTTPError as error:
        raise NoReply(_refusal(error.response)) from None
    except (HTTPError, InvalidURL) as error:
        raise unreachable(error) from None
