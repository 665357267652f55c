"""Import a model into a private Ollama server, then run it or copy out the GGUF file that Ollama made.

The server listens on the loopback interface and has a temporary store. Nothing is pulled.
"""

import hashlib
import http.client
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

REFUSED, CRASHED, UNSUPPORTED = 1, 70, 77
NAME = "tested"


def stop(code: int, message: str) -> None:
    print(" ".join(message.split()), file=sys.stderr)
    sys.exit(code)


def call(port: int, path: str, body: bytes | dict[str, object]) -> None:
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("POST", path, body if isinstance(body, bytes) else json.dumps({**body, "stream": False}))
        response = connection.getresponse()
        answer = response.read().decode(errors="replace")
    if response.status >= 300:
        stop(
            UNSUPPORTED if re.search("unsupported architecture|unknown model architecture", answer) else REFUSED, answer
        )


@contextmanager
def server(home: Path) -> Iterator[int]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_MODELS": str(home / "models"), "OLLAMA_NO_CLOUD": "1"}
    environment = os.environ | settings | {"HOME": str(home)}
    with subprocess.Popen(
        ["ollama", "serve"], env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            while process.poll() is None:
                with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.02)
            yield port
        finally:
            process.terminate()


def files_of(source: Path) -> list[Path]:
    """A checkpoint's files, a model's shards, or the one file."""
    if source.is_dir():
        return [path for path in source.iterdir() if path.is_file()]
    shard = re.fullmatch(r"(.*)-\d{5}(-of-\d{5}\.gguf)", source.name)
    pattern = f"{re.escape(shard[1])}-\\d{{5}}{re.escape(shard[2])}" if shard else re.escape(source.name)
    return sorted(path for path in source.parent.iterdir() if re.fullmatch(pattern, path.name))


def main(operation: str, source: str, out: str = "") -> None:
    with tempfile.TemporaryDirectory() as home, server(Path(home)) as port:
        digests = {}
        for path in files_of(Path(source)):
            data = path.read_bytes()
            digests[path.name] = f"sha256:{hashlib.sha256(data).hexdigest()}"
            call(port, f"/api/blobs/{digests[path.name]}", data)
        call(port, "/api/create", {"model": NAME, "files": digests})
        if operation == "run":
            options = {"num_predict": 2, "num_ctx": 128, "num_thread": 1}
            call(port, "/api/generate", {"model": NAME, "prompt": "hello", "raw": True, "options": options})
        elif operation == "convert":
            [manifest] = Path(home).glob(f"models/manifests/*/*/{NAME}/latest")
            layers = json.loads(manifest.read_text())["layers"]
            [digest] = [layer["digest"] for layer in layers if layer["mediaType"].endswith(".model")]
            shutil.copy(Path(home, "models", "blobs", digest.replace(":", "-")), out)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (OSError, http.client.HTTPException) as error:
        stop(CRASHED, f"the server died, or did not start: {error}")
