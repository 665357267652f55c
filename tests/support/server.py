"""A file server on the loopback interface that can misbehave."""

import re
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        server = self.server
        server.seen.append((self.path, self.headers.get("Authorization")))
        data = server.files.get(self.path.partition("?")[0].rpartition("/")[2])
        if server.refusals:
            return self.answer(server.refusals.pop(0), {"Retry-After": "0"})
        if server.redirect:
            return self.answer(302, {"Location": f"{server.redirect}{self.path}?signature=hush"})
        if data is None:
            return self.answer(404)
        if not server.ranges:
            return self.answer(200, body=data)
        first, last = map(int, re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"]).groups())
        if first >= len(data):
            return self.answer(416, {"Content-Range": f"bytes */{len(data)}"})
        last = min(last, len(data) - 1)
        return self.answer(206, {"Content-Range": f"bytes {first}-{last}/{len(data)}"}, data[first : last + 1])

    def answer(self, status, headers=None, body=b""):
        server = self.server
        self.send_response(status)
        for name, value in {"Content-Length": len(body), "ETag": next(server.tags, "same"), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        body = body[: next(server.cuts, None)]
        server.sent += len(body)
        with suppress(OSError):
            self.wfile.write(body)


@contextmanager
def serving(files):
    """Set `refusals`, `redirect`, `ranges`, `cuts` (body lengths) or `tags` on the server to make it misbehave."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(
            files=files, seen=[], sent=0, refusals=[], redirect=None, ranges=True, cuts=iter(()), tags=iter(())
        )
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
