"""The HTTP endpoints: `/metrics`, `/healthz`, `/readyz`, and a worker's status page."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from email.message import Message
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, disable_created_metrics, generate_latest

from metercast.consumers.progress import Progress
from metercast.stream.errors import InputError

ALWAYS = {"X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}


class Reply(NamedTuple):
    status: HTTPStatus
    body: bytes
    headers: Mapping[str, str] = {"Content-Type": "text/plain; charset=utf-8"}


Page = Callable[[Mapping[str, str], Message], Reply]  # is given the query and the request's headers


@contextmanager
def serving(
    registry: CollectorRegistry, progress: Progress, host: str, port: int, page: Page | None = None
) -> Iterator[str]:
    """Yields the server's address."""

    def answer(path: str, query: str, headers: Message) -> Reply:
        match path:
            case "/metrics":
                return Reply(HTTPStatus.OK, generate_latest(registry), {"Content-Type": CONTENT_TYPE_LATEST})
            case "/healthz":
                return Reply(HTTPStatus.OK, b"alive\n")
            case "/readyz" if problem := progress.problem:
                return Reply(HTTPStatus.SERVICE_UNAVAILABLE, f"{problem}\n".encode())
            case "/readyz":
                return Reply(HTTPStatus.OK, b"ready\n")
            case "/" if page:
                return page(dict(parse_qsl(query)), headers)
        return Reply(HTTPStatus.NOT_FOUND, b"try /metrics, /healthz or /readyz\n")

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path, _, query = self.path.partition("?")
            status, body, headers = answer(path, query, self.headers)
            self.send_response(status)
            for name, value in {**ALWAYS, **headers, "Content-Length": str(len(body))}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    disable_created_metrics()
    try:
        server = ThreadingHTTPServer((host, port), Handler)
    except OSError as error:
        problem = f"cannot serve metrics on {host}:{port}: {error.strerror}"
        raise InputError(f"{problem}; set metrics.port or metrics.host") from None
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    with server:
        try:
            yield f"http://{host}:{server.server_port}"
        finally:
            server.shutdown()
