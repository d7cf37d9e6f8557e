"""An HTTP server for tests, which logs what it is asked and fails on demand."""

import contextlib
import json
import re
import threading
import time
import traceback
from collections import defaultdict
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    # Send only so many bytes of the body; then hang up or, if `stalls`, fall silent.
    cut_at: int | None = None
    stalls: bool = False

    @staticmethod
    def json(value, status=200, headers=None):
        headers = {"Content-Type": "application/json", **(headers or {})}
        return Reply(status, json.dumps(value).encode(), headers)


class Refusal(Exception):
    def __init__(self, reply):
        self.reply = reply


class Violation(Exception):
    pass


def require(condition, rule):
    if not condition:
        raise Violation(rule)


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: object
    body: bytes
    route: str = ""
    match: re.Match | None = None
    sent: int = 0
    arrived: float = field(default_factory=time.monotonic)

    def json(self, required, optional=frozenset(), media_type="application/json"):
        require(self.headers["Content-Type"] == media_type, f"the body must be {media_type}")
        value = json.loads(self.body)
        require(required <= set(value) <= required | optional, f"the keys {set(value)}")
        return value


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        owner = self.server.owner
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, body)
        reply = owner.answer(request)
        self.send_response(reply.status)
        for name, value in {"Content-Length": len(reply.body), **reply.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            sent = memoryview(reply.body)[: reply.cut_at]
            request.sent = len(sent)
            self.wfile.write(sent)
        if reply.stalls:
            owner.stalled.set()
            owner.released.wait()
        if reply.cut_at is not None:
            self.close_connection = True

    do_GET = do_HEAD = do_POST = do_PUT = serve

    def handle(self):
        # Clients hang up when they have seen enough.
        with contextlib.suppress(OSError):
            super().handle()

    def log_message(self, *arguments):
        pass


class Listener(ThreadingHTTPServer):
    request_queue_size = 64


class Server:
    """Listens at two origins. `routes` are (methods, pattern of the path, function)."""

    def __init__(self, tls=None):
        self.routes = []
        self.log = []
        self.violations = []
        self.faults = defaultdict(list)
        self.stalled = threading.Event()
        self.released = threading.Event()
        self.lock = threading.Lock()
        self.listeners = [Listener(("127.0.0.1", 0), Handler) for _ in range(2)]
        for listener in self.listeners:
            listener.owner = self
            if tls:
                listener.socket = tls.wrap_socket(listener.socket, server_side=True)
            threading.Thread(target=listener.serve_forever, args=[0.01], daemon=True).start()
        scheme = "https" if tls else "http"
        self.origin = f"{scheme}://127.0.0.1:{self.listeners[0].server_port}"
        self.other_origin = f"{scheme}://localhost:{self.listeners[1].server_port}"

    def close(self):
        self.released.set()
        for listener in self.listeners:
            listener.shutdown()
            listener.server_close()

    def fail(self, route, *faults):
        """Each fault takes one request of the route. It is a reply, or a function that is given the
        way to the usual reply, or None to let the request through."""
        self.faults[route] += faults

    def requests(self, route):
        return [request for request in self.log if request.route == route]

    def sent(self, route):
        return sum(request.sent for request in self.requests(route))

    def answer(self, request):
        with self.lock:
            self.log.append(request)
            try:
                require("Transfer-Encoding" not in request.headers, "a body without a length")
                serve = self.route(request)
                fault = self.faults[request.route].pop(0) if self.faults[request.route] else None
                return fault(lambda: serve(request)) if callable(fault) else fault or serve(request)
            except Refusal as refusal:
                return refusal.reply
            except Exception:
                self.violations.append(f"{request.method} {request.path}\n{traceback.format_exc()}")
                return Reply(400)

    def route(self, request):
        for methods, pattern, serve in self.routes:
            request.match = re.fullmatch(pattern, request.path)
            if request.match and request.method in methods.split("|"):
                request.route = serve.__name__
                return serve
        raise Violation("no such route")


def cut(length, stalls=False):
    """The fault of a connection that breaks, or falls silent, in the middle of a reply."""

    def fault(serve):
        reply = serve()
        reply.cut_at, reply.stalls = length, stalls
        return reply

    return fault
