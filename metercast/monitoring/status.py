"""A worker's read-only status page. One meter's data is shown only on loopback, or to a holder of the token."""

import base64
import hmac
import ipaddress
from collections.abc import Mapping
from contextlib import suppress
from email.message import Message
from http import HTTPStatus
from urllib.parse import urlsplit

import jinja2

from metercast.consumers.worker.worker import Worker
from metercast.monitoring.health import Reply
from metercast.monitoring.meter_view import meter_view
from metercast.monitoring.metrics import Metrics
from metercast.settings import MetricsSettings
from metercast.stream.secrets import secret_of

PAGE = {
    "Content-Type": "text/html; charset=utf-8",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "no-referrer",
}
ASK_FOR_TOKEN = {"Content-Type": "text/plain", "WWW-Authenticate": 'Basic realm="the token, under any user name"'}


class StatusPage:
    def __init__(self, worker: Worker, metrics: Metrics, settings: MetricsSettings) -> None:
        self._worker = worker
        self._metrics = metrics
        self._settings = settings
        templates = jinja2.Environment(
            loader=jinja2.PackageLoader("metercast.monitoring"), autoescape=True, trim_blocks=True
        )
        self._template = templates.get_template("status.html")

    def __call__(self, query: Mapping[str, str], headers: Message) -> Reply:
        worker = self._worker
        meter_id = query.get("meter", "").strip()
        view = None
        if meter_id:
            if refusal := self._refusal(headers):
                return refusal
            view = meter_view(worker.engine, [journal.store for journal in list(worker.journals.values())], meter_id)
        page = self._template.render(
            problem=worker.progress.problem,
            group=worker.kafka.group_id,
            partitions=len(worker.journals),
            meter_id=meter_id,
            view=view,
            **self._metrics.summary(),
        )
        return Reply(HTTPStatus.OK, page.encode(), PAGE)

    def _refusal(self, headers: Message) -> Reply | None:
        if token := secret_of(self._settings.token, self._settings.token_file):
            is_right = hmac.compare_digest(_presented(headers.get("Authorization", "")), token.encode())
            return None if is_right else Reply(HTTPStatus.UNAUTHORIZED, b"this needs the token\n", ASK_FOR_TOKEN)
        # The name counts too, or a web page could point its own at 127.0.0.1 and read the answer.
        with suppress(ValueError):
            if _is_loopback(self._settings.host) and _is_loopback(urlsplit(f"//{headers.get('Host')}").hostname or ""):
                return None
        return Reply(HTTPStatus.FORBIDDEN, b"a meter's data is shown only on loopback, or with metrics.token set\n")


def _is_loopback(host: str) -> bool:
    return host == "localhost" or ipaddress.ip_address(host).is_loopback


def _presented(authorization: str) -> bytes:
    scheme, _, credentials = authorization.partition(" ")
    with suppress(ValueError):
        return base64.b64decode(credentials).partition(b":")[2] if scheme.lower() == "basic" else credentials.encode()
    return b""
