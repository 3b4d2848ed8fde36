"""The HTTP endpoints: `/metrics`, `/healthz`, `/readyz`, and a worker's status page."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from email.message import Message
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, disable_created_metrics, generate_latest

from metercast.consumers.progress import Progress
from metercast.stream.errors import InputError

SHUTDOWN_POLL_S = 0.05
COMMON_HEADERS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}


class Reply(NamedTuple):
    status: HTTPStatus
    body: bytes
    headers: Mapping[str, str] = {"Content-Type": "text/plain; charset=utf-8"}


Page = Callable[[Mapping[str, str], Message], Reply]  # is given the query and the request's headers


@contextmanager
def serving(
    registry: CollectorRegistry, progress: Progress, host: str, port: int, page: Page | None = None
) -> Iterator[str]:
    """Serve the endpoints from another thread, and yield the server's address."""

    def answer(target: str, headers: Message) -> Reply:
        path, _, query = target.partition("?")
        if path == "/metrics":
            return Reply(HTTPStatus.OK, generate_latest(registry), {"Content-Type": CONTENT_TYPE_LATEST})
        if path == "/healthz":
            return Reply(HTTPStatus.OK, b"alive\n")
        if path == "/readyz":
            return _readiness(progress)
        if path == "/" and page is not None:
            return page(dict(parse_qsl(query)), headers)
        return Reply(HTTPStatus.NOT_FOUND, b"try /metrics, /healthz or /readyz\n")

    disable_created_metrics()
    try:
        server = ThreadingHTTPServer((host, port), partial(_Handler, answer))
    except OSError as error:
        problem = f"cannot serve metrics on {host}:{port}: {error.strerror}"
        raise InputError(f"{problem}; set metrics.port or metrics.host") from None
    threading.Thread(target=server.serve_forever, args=[SHUTDOWN_POLL_S], daemon=True).start()
    with server:
        try:
            yield f"http://{host}:{server.server_port}"
        finally:
            server.shutdown()


def _readiness(progress: Progress) -> Reply:
    problem = progress.problem
    if problem:
        return Reply(HTTPStatus.SERVICE_UNAVAILABLE, f"{problem}\n".encode())
    return Reply(HTTPStatus.OK, b"ready\n")


class _Handler(BaseHTTPRequestHandler):
    timeout = 10  # seconds

    def __init__(self, answer: Callable[[str, Message], Reply], *connection: Any) -> None:
        self._answer = answer
        super().__init__(*connection)  # This handles the request.

    def do_GET(self) -> None:
        reply = self._answer(self.path, self.headers)
        headers = {**COMMON_HEADERS, **reply.headers, "Content-Length": str(len(reply.body))}
        self.send_response(reply.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

    def log_message(self, *_: object) -> None:
        """Keep probes and scrapes out of the log."""
