"""A file server on the loopback interface that can misbehave, and can stand in for the Hugging Face Hub."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

_LISTING = re.compile(r"/api/\w+/[^/]+/[^/]+/tree/[^/]+/?(?P<folder>.*)")
_PAGE = 3
COMMIT = "c0" * 20


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        server, path = self.server, urlsplit(self.path).path
        server.seen.append((self.path, self.headers.get("Authorization")))
        if server.refusals:
            return self.answer(server.refusals.pop(0), server.refusal_headers)
        if listing := _LISTING.fullmatch(path):
            return self.list_files(path, unquote(listing["folder"]))
        if server.redirect:
            return self.answer(302, {"Location": f"{server.redirect}{path}?signature=hush"})
        in_repository = unquote(re.sub(r".*/resolve/[^/]+/", "", path))
        data = server.files.get(in_repository, server.files.get(path.rpartition("/")[2]))
        if data is None:
            return self.answer(404)
        if not server.ranges or "Range" not in self.headers:
            return self.answer(200, body=data)
        first, last = map(int, re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"]).groups())
        if first >= len(data):
            return self.answer(416, {"Content-Range": f"bytes */{len(data)}"})
        last = min(last, len(data) - 1, first + server.longest_range - 1)
        return self.answer(206, {"Content-Range": f"bytes {first}-{last}/{len(data)}"}, data[first : last + 1])

    do_HEAD = do_GET

    def list_files(self, path, folder):
        names = [name for name in self.server.files if name.startswith(f"{folder}/") or not folder]
        if not names:
            return self.answer(404, {"X-Error-Code": "EntryNotFound"})
        entries = [{"type": "directory", "path": "folder.gguf", "oid": "0"}]
        entries += [{"type": "file", "path": name, "size": 0, "oid": "0"} for name in names]
        [start] = map(int, parse_qs(urlsplit(self.path).query).get("cursor", [0]))
        end = start + _PAGE
        link = {"Link": f'<{self.server.url}{path}?cursor={end}>; rel="next"'} if entries[end:] else {}
        return self.answer(200, link, json.dumps(entries[start:end]).encode())

    def answer(self, status, headers=None, body=b""):
        server = self.server
        self.send_response(status)
        versions = {"ETag": next(server.tags, "same"), "Last-Modified": next(server.dates, None)}
        if self.command == "HEAD":
            # The Hub's library keeps a download under these two.
            versions = {"ETag": hashlib.sha256(body).hexdigest(), "X-Repo-Commit": COMMIT}
        for name, value in {"Content-Length": len(body), **versions, **(headers or {})}.items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        body = b"" if self.command == "HEAD" else body[: next(server.cuts, None)]
        server.sent += len(body)
        with suppress(OSError):
            self.wfile.write(body)


@contextmanager
def serving(files):
    """`files` are by name, or by path in a repository. Change the server's attributes to make it misbehave."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(files=files, seen=[], sent=0, redirect=None, ranges=True, longest_range=1 << 40)
        # The statuses of the next answers.
        vars(server).update(refusals=[], refusal_headers={"Retry-After": "0"})
        # For each answer: where its body breaks off, its ETag and its Last-Modified.
        vars(server).update(cuts=iter(()), tags=iter(()), dates=iter(()))
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
