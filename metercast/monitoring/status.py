"""A worker's read-only status page. One meter's data is shown only on loopback, or to a holder of the token."""

import base64
import hmac
import ipaddress
from collections.abc import Mapping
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

PAGE_HEADERS = {
    "Content-Type": "text/html; charset=utf-8",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "no-referrer",
}
TOKEN_HEADERS = {"Content-Type": "text/plain", "WWW-Authenticate": 'Basic realm="the token, under any user name"'}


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
            refusal = self._refusal(headers)
            if refusal is not None:
                return refusal
            journals = list(worker.journals.values())  # The worker's thread may change them meanwhile.
            view = meter_view(worker.engine, [journal.store for journal in journals], meter_id)
        page = self._template.render(
            problem=worker.progress.problem,
            group=worker.kafka.group_id,
            partitions=len(worker.journals),
            meter_id=meter_id,
            view=view,
            **self._metrics.summary(),
        )
        return Reply(HTTPStatus.OK, page.encode(), PAGE_HEADERS)

    def _refusal(self, headers: Message) -> Reply | None:
        """Return the reply to a request that may not see a meter's data, or None if it may."""
        token = secret_of(self._settings.token, self._settings.token_file)
        if token:
            presented = _presented_token(headers.get("Authorization", ""))
            if hmac.compare_digest(presented, token.encode()):
                return None
            return Reply(HTTPStatus.UNAUTHORIZED, b"this needs the token\n", TOKEN_HEADERS)

        # The requested name counts too, or a web page could point its own name at 127.0.0.1 and read the answer.
        if _is_loopback(self._settings.host) and _is_loopback(_requested_host(headers)):
            return None
        return Reply(HTTPStatus.FORBIDDEN, b"a meter's data is shown only on loopback, or with metrics.token set\n")


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False  # It is some other name.


def _requested_host(headers: Message) -> str:
    """Return the Host header without its port, or nothing if it is missing or malformed."""
    try:
        return urlsplit(f"//{headers.get('Host', '')}").hostname or ""
    except ValueError:
        return ""


def _presented_token(authorization: str) -> bytes:
    """Return the password of Basic credentials, or else the credentials themselves. Malformed ones give nothing."""
    scheme, _, credentials = authorization.partition(" ")
    try:
        if scheme.lower() != "basic":
            return credentials.encode()
        _user, _, password = base64.b64decode(credentials).partition(b":")
    except ValueError:
        return b""
    return password
