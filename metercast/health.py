"""The HTTP endpoints: `/metrics`, `/healthz` and `/readyz`."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CONTENT_TYPE_LATEST, disable_created_metrics, generate_latest

from consumers.progress import Progress
from metercast.metrics import Metrics
from metercast.settings import MetricsSettings
from stream.errors import InputError


@contextmanager
def serving(metrics: Metrics, progress: Progress, settings: MetricsSettings) -> Iterator[str]:
    """Yields the server's address."""

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            match self.path.partition("?")[0]:
                case "/metrics":
                    self._reply(HTTPStatus.OK, generate_latest(metrics.registry), CONTENT_TYPE_LATEST)
                case "/healthz":
                    self._reply(HTTPStatus.OK, b"alive\n")
                case "/readyz" if problem := progress.problem:
                    self._reply(HTTPStatus.SERVICE_UNAVAILABLE, f"{problem}\n".encode())
                case "/readyz":
                    self._reply(HTTPStatus.OK, b"ready\n")
                case _:
                    self._reply(HTTPStatus.NOT_FOUND, b"try /metrics, /healthz or /readyz\n")

        def _reply(self, status: HTTPStatus, body: bytes, content_type: str = "text/plain") -> None:
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    disable_created_metrics()
    try:
        server = ThreadingHTTPServer((settings.host, settings.port), Handler)
    except OSError as error:
        where = f"{settings.host}:{settings.port}"
        raise InputError(
            f"cannot serve metrics on {where}: {error.strerror}; set metrics.port or metrics.host"
        ) from None
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    with server:
        try:
            yield f"http://{settings.host}:{server.server_port}"
        finally:
            server.shutdown()
