"""A web server and an unreliable proxy, on loopback."""

import http.client
import random
import threading
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def answer(self, status, headers=(), body=b""):
        self.send_response_only(status)
        for name, value in {**dict(headers), "Connection": "close"}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)


@contextmanager
def serving(respond, tls=None):
    methods = {f"do_{method}": respond for method in ("GET", "HEAD", "PUT", "POST", "DELETE")}
    with ThreadingHTTPServer(("127.0.0.1", 0), type("Responder", (Handler,), methods)) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def static_files(folder, ranges=True, sizes=True, missing=404):
    def respond(request):
        path = Path(folder, unquote(request.path.partition("?")[0]).lstrip("/"))
        if not path.is_file():
            return request.answer(missing)
        body, status = path.read_bytes(), 200
        if ranges and "Range" in request.headers:
            first, last = map(int, request.headers["Range"].removeprefix("bytes=").split("-"))
            body, status = body[first : last + 1], 206
        headers = {"ETag": str(path.stat().st_mtime_ns), "Content-Length": len(body)}
        request.answer(status, headers if sizes else {}, body)

    return serving(respond)


def read_body(request):
    if request.headers.get("Expect"):
        del request.headers["Expect"]
        request.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    return request.rfile.read(int(request.headers.get("Content-Length", 0)))


def forward(request, upstream):
    body = read_body(request)
    connection = http.client.HTTPConnection(upstream.removeprefix("http://"), timeout=30)
    connection.request(request.command, request.path, body, dict(request.headers))
    with connection.getresponse() as response:
        headers = {name: value for name, value in response.getheaders() if name != "Transfer-Encoding"}
        body = response.read()
    connection.close()
    return response.status, {"Content-Length": len(body), **headers}, body


@contextmanager
def unreliable_proxy(upstream):
    """Spoils about half of the answers, but never three running. Yields its URL and a count of what it did."""
    faults, rng, streak = Counter(), random.Random(0), [0]

    def respond(request):
        status, headers, body = forward(request, upstream)
        kinds = ["drop", "busy", *(["cut", "short"] if status == 206 else [])]
        fault = min(reversed(kinds), key=faults.__getitem__) if streak[0] < 2 and rng.random() < 0.6 else None
        streak[0] = streak[0] + 1 if fault else 0
        faults[fault] += 1
        if fault == "busy":
            request.answer(503, {"Content-Length": 0})
        elif fault != "drop":
            body = body[: len(body) // 2] if fault else body
            request.answer(status, {**headers, "Content-Length": len(body)} if fault == "short" else headers, body)

    with serving(respond) as url:
        yield url, faults
